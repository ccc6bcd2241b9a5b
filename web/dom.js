// Makes elements. Text from a profile only ever becomes a text node or an attribute's value.
import { changeState } from './state.js';

/**
 * @typedef {Node | string | false | undefined} Child
 * @typedef {Record<string, string | number | boolean>} Attributes
 * @typedef {Partial<import('./state.js').State>} Changes
 */

export const COLOURS = ['#e5533d', '#f0a030', '#3f8fd8', '#3fae8a', '#9a6fd6', '#d86fa8', '#8fae3f', '#4fb8c8'];

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @template {Element} T
 * @param {T} target
 * @param {Child[]} children
 * @param {Attributes} attributes
 */
export function fill(target, children, attributes = {}) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, String(value));
  target.replaceChildren();
  for (const child of children) if (child) target.append(child);
  return target;
}

/** @type {(tag: string, attributes?: Attributes, children?: Child[]) => HTMLElement} */
export const element = (tag, attributes = {}, children = []) => fill(document.createElement(tag), children, attributes);

/** @type {(tag: string, attributes: Attributes, children?: Child[]) => SVGElement} */
export const shape = (tag, attributes, children = []) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), children, attributes);

/**
 * Text that has not changed is left alone, or a screen reader would say it again.
 * @type {(id: string, text: string) => void}
 */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/**
 * Its id, if it has one, lets it keep the focus when it is made again.
 * @param {string} text
 * @param {Changes | (() => void)} action
 * @param {Attributes} attributes
 */
export function button(text, action, attributes = {}) {
  const made = element('button', { type: 'button', ...attributes }, [text]);
  made.addEventListener('click', () => (typeof action === 'function' ? action() : changeState(action)));
  return made;
}

export function revealChosen() {
  const row = document.querySelector('.chosen');
  const target = row?.querySelector('button') ?? byId('views');
  (row?.nextElementSibling ?? target).scrollIntoView({ block: 'nearest' });
  (row ?? byId('tabs')).scrollIntoView({ block: 'nearest' });
  target.focus({ preventScroll: true });
}

/**
 * A button that leads elsewhere on the page, past any filter that would hide what is there.
 * @type {(text: string, changes: Changes, attributes?: Attributes) => HTMLElement}
 */
export const jump = (text, changes, attributes) => button(text, () => {
  changeState({ search: '', zoom: '', stack: '', function: '', ...changes });
  revealChosen();
}, attributes);

/**
 * A list of one choice is hidden.
 * @param {string} id
 * @param {string[][]} choices values and their texts
 * @param {string} chosen
 * @param {(value: string) => Changes} changesOf
 */
export function showChoices(id, choices, chosen, changesOf) {
  const select = /** @type {HTMLSelectElement} */ (byId(id));
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
  // A list that is open would close.
  if (String(Array.from(select.options, (option) => [option.value, option.textContent])) !== String(all)) {
    fill(select, all.map(([value, text]) => new Option(text, value)));
  }
  if (select.value !== chosen) select.value = chosen;
  select.hidden = all.length < 2;
  select.onchange = () => changeState(changesOf(select.value));
}

/** @type {(colour: string, title: Child, remark?: string) => HTMLElement} */
export const legendEntry = (colour, title, remark = '') =>
  element('li', {}, [element('i', { style: `background: ${colour}` }), title, element('small', {}, [remark])]);

/**
 * The first rows, and the chosen one wherever it ranks.
 * @template T
 * @param {import('./state.js').State} state
 * @param {Node[]} headings
 * @param {T[]} items
 * @param {(item: T, isChosen: boolean) => Child[]} cellsOf
 * @param {T} [chosen]
 * @param {(item: T) => Child[]} [detailsOf] shown under the chosen row
 */
export function table(state, headings, items, cellsOf, chosen, detailsOf) {
  const first = items.slice(0, rowLimit(state));
  const rows = (chosen === undefined || first.includes(chosen) ? first : [...first, chosen]).flatMap((item) => [
    element('tr', { class: item === chosen ? 'row chosen' : 'row' }, cellsOf(item, item === chosen)),
    item === chosen && element('tr', { class: 'details' }, [element('td', { colspan: headings.length }, detailsOf?.(item))]),
  ]);
  return [
    items.length > 0 && element('table', {}, [element('thead', {}, [element('tr', {}, headings)]), element('tbody', {}, rows)]),
    items.length > first.length && button('Show more', () => changeState({ rows: String(2 * first.length) }, 'rows'), { id: 'more', class: 'more' }),
  ];
}

/** @param {import('./state.js').State} state */
export function rowLimit(state) {
  return Math.max(Number(state.rows) || 0, 100);
}

/**
 * @param {import('./slice.js').Slice} slice
 * @param {number} value
 */
export function amountCell(slice, value) {
  const sign = !slice.isChange || value === 0 ? '' : value > 0 ? 'grown' : 'shrunk';
  return element('td', { class: `amount ${sign}`, style: `--share: ${slice.share(Math.abs(value))}` }, [
    `${slice.text(value)} `, element('small', {}, [slice.share(value)]),
  ]);
}

/**
 * @param {MouseEvent} event
 * @param {string[]} lines the first is a heading; none hides the tooltip
 */
export function showTooltip({ clientX, clientY }, lines) {
  const tooltip = fill(byId('tooltip'), lines.map((line, i) => element('div', {}, [i ? line : element('b', {}, [line])])));
  tooltip.hidden = lines.length === 0;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const top = clientY + 18 + height < innerHeight ? clientY + 18 : clientY - height - 8;
  tooltip.style.left = `${Math.max(Math.min(clientX + 14, document.body.offsetWidth - width - 8), 8)}px`;
  tooltip.style.top = `${Math.max(top, 8)}px`;
}
