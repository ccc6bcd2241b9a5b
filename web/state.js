// What is being looked at. All of it is in the address, and the page is drawn from it alone.
// Stacks and times are named by what they are, so an address holds for newer data too.

const DEFAULTS = {
  view: 'flame',
  metric: '',
  label: '',
  search: '',
  invert: '',
  zoom: '', // the ids of function names, from the root
  range: '', // two times, in ms since 1970
  end: '', // show the values at the end of the range, not their change
  sort: '-flat',
  rows: '100',
  function: '',
  stack: '', // its id, or "none"; or else the first is open
  open: '', // ids of the tree's nodes that were opened, or with a minus closed
  live: '', // "on" or "off"; or else it pauses while something is chosen
  theme: '',
  // What to load from a server.
  type: '',
  last: '',
  from: '',
  to: '',
  version: '',
  base: '',
};

/** @typedef {typeof DEFAULTS} State */

/** @type {(keyof State)[]} */
export const LOAD_KEYS = ['type', 'last', 'from', 'to', 'version', 'base'];

// heapsnap's server is not sent the fragment, so what it must know goes in the query. Any other
// server's query is left alone.
const QUERY_KEYS = document.getElementById('server') ? [...LOAD_KEYS, 'range'] : [];

/** @returns {State} */
export function readState() {
  const fields = [QUERY_KEYS.length ? location.search : '', location.hash].flatMap((part) => [...new URLSearchParams(part.slice(1))]);
  return { ...DEFAULTS, ...Object.fromEntries(fields.filter(([key]) => Object.hasOwn(DEFAULTS, key))) };
}

/**
 * @param {State} state
 * @param {string[]} keys
 */
export function stateText(state, keys) {
  const defaults = new Map(Object.entries(DEFAULTS));
  return String(new URLSearchParams(Object.entries(state).filter(([key, value]) => keys.includes(key) && value !== defaults.get(key))));
}

/**
 * @param {Partial<State>} changes
 * @param {string} series steps that follow each other under one such name are one for the Back button
 */
export function changeState(changes, series = '') {
  const state = { ...readState(), ...changes };
  const address = new URL(location.href);
  if (QUERY_KEYS.length) address.search = stateText(state, QUERY_KEYS);
  address.hash = stateText(state, Object.keys(DEFAULTS).filter((key) => !QUERY_KEYS.includes(key)));
  if (address.href === location.href) return;
  history[series && history.state === series ? 'replaceState' : 'pushState'](series, '', address);
  dispatchEvent(new Event('popstate'));
}

/**
 * The first view of the same data.
 * @param {State} state
 * @returns {State}
 */
export function firstState(state) {
  return { ...DEFAULTS, ...Object.fromEntries(LOAD_KEYS.map((key) => [key, state[key]])), theme: state.theme };
}
