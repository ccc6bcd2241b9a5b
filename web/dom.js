// Makes elements. Text from a profile only ever becomes a text node or an attribute's value.
import { countText } from './amounts.js';

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {Element} T
 * @param {T} target
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function fill(target, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, String(value));
  for (const child of children) target.append(child);
  return target;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, children = []) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function shape(tag, attributes, children = []) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/**
 * A button that looks like text. Its key lets it keep the focus when it is made again.
 * @param {string} text
 * @param {string} key
 * @param {() => void} act
 */
export function link(text, key, act) {
  const button = element('button', { type: 'button', class: 'plain', title: text, 'data-key': key }, [text]);
  button.addEventListener('click', act);
  return button;
}

const FIRST_ROWS = 100;

/**
 * Fills `list` with the first rows, and returns a button that adds more.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {(item: T) => HTMLElement} makeRow
 */
export function addRows(list, items, makeRow) {
  const button = element('button', { type: 'button', class: 'more' });
  const addMore = () => {
    const shown = list.childElementCount;
    for (const item of items.slice(shown, Math.max(2 * shown, FIRST_ROWS))) list.append(makeRow(item));
    const left = items.length - list.childElementCount;
    button.textContent = `Show more (${countText(left)} left)`;
    button.hidden = left === 0;
  };
  button.addEventListener('click', addMore);
  addMore();
  return button;
}

/**
 * @param {MouseEvent} event
 * @param {string[]} lines the first is a heading; none hides the tooltip
 */
export function showTooltip(event, lines) {
  const tooltip = byId('tooltip');
  tooltip.hidden = lines.length === 0;
  tooltip.replaceChildren(...lines.map((line, i) => element('div', {}, [i ? line : element('b', {}, [line])])));
  const left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 24);
  const fitsBelow = event.clientY + 18 + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - tooltip.offsetHeight - 8}px`;
}
