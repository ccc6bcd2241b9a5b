// What is being looked at. It lives in the URL's fragment, so that it can be linked to.

const DEFAULTS = {
  view: 'flame',
  metric: '',
  label: '',
  search: '',
  invert: '',
  zoom: '', // the numbers of function names, from the root
  range: '', // two of the series' keys
  end: '', // show the values at the end of the range, not their change
  sort: '-flat',
  function: '',
  stack: '',
  theme: '',
};

/** @typedef {typeof DEFAULTS} State */

/** @returns {State} */
export function readState() {
  return { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

/**
 * @param {Partial<State>} changes
 * @param {boolean} isSmall whether the Back button should pass over it
 */
export function changeState(changes, isSmall = false) {
  const defaults = new Map(Object.entries(DEFAULTS));
  const entries = Object.entries({ ...readState(), ...changes });
  const fragment = `#${new URLSearchParams(entries.filter(([key, value]) => value !== defaults.get(key)))}`;
  if (fragment === (location.hash || '#')) return;
  if (isSmall) history.replaceState(null, '', fragment);
  else history.pushState(null, '', fragment);
  dispatchEvent(new Event('viewchange'));
}
