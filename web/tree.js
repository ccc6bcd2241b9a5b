// The tree of calls, or of holders, as rows that open and close.
import { CallTree } from './calls.js';
import { hashOf } from './data.js';
import { amountCell, button, element, rowLimit, table } from './dom.js';
import { changeState } from './state.js';
import { shortName } from './words.js';

const OPEN_SHARE = 0.2;
const CHAIN_INDENT = 0.4; // of a fork's, since stacks are deep and screens are narrow

/**
 * What is large starts open; in a search, what leads to a match.
 * @param {import('./slice.js').View} view
 * @param {CallTree} tree
 */
function openRows({ state, matches }, tree) {
  const chosen = new Set(state.open.split('.'));
  const rows = [];
  const waiting = [{ node: tree.root, id: '', level: -1, isFound: false }];
  for (let row; rows.length <= rowLimit(state) && (row = waiting.pop());) {
    const { node, id, level, isFound } = row;
    const children = tree.childrenOf(node);
    const startsOpen = matches ? !isFound : node.size >= tree.root.size * OPEN_SHARE;
    const isOpen = !node.parent || chosen.has(id) || (startsOpen && !chosen.has(`-${id}`));
    if (node.parent) rows.push({ ...row, isOpen, isLeaf: children.length === 0 });
    for (const child of isOpen ? children.slice(0, rowLimit(state) + 1).reverse() : []) {
      waiting.push({
        node: child, id: hashOf(`${id} ${tree.nameOf(child)}`).toString(36),
        level: level + (children.length > 1 || !node.parent ? 1 : CHAIN_INDENT), isFound: isFound || Boolean(matches?.[child.name]),
      });
    }
  }
  return rows;
}

/** @param {import('./slice.js').View} view */
export function treeRows(view) {
  const { slice, state, matches } = view;
  const tree = view.shown === slice.stacks ? view.tree : new CallTree(slice, view.shown, view.tree.inverted);
  const headings = [element('th', {}, ['Name']), element('th', { class: 'amount' }, ['With all under it'])];
  return table(state, headings, openRows(view, tree), ({ node, id, level, isOpen, isLeaf }) => {
    const name = tree.nameOf(node);
    const open = [...state.open.split('.').filter((each) => each && each.replace('-', '') !== id), isOpen ? `-${id}` : id].join('.');
    const label = isLeaf
      ? element('span', { class: 'leaf', title: name }, [shortName(name)])
      : button(shortName(name), () => changeState({ open }, 'open'), { id: `node-${id}`, class: 'plain', title: name, 'aria-expanded': isOpen });
    return [
      element('td', { class: matches?.[node.name] ? 'branch match' : 'branch', style: `--level: ${level}` }, [label, ' ', element('small', {}, [tree.placesOf(node)])]),
      amountCell(slice, node.net),
    ];
  });
}
