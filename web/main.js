// Ties the controls to the state, and the state to the views.
import { countText, shareText } from './amounts.js';
import { ChartView } from './chart.js';
import { readReport } from './data.js';
import { byId, element } from './dom.js';
import { FlameView } from './flame.js';
import { showFunctions } from './functions.js';
import { LiveView } from './live.js';
import { showStacks } from './stacks.js';
import { changeState, readState } from './state.js';
import { findMatches, makeSlice, stackMatches } from './sums.js';

const VIEWS = ['flame', 'functions', 'stacks'];
const prefersDark = matchMedia('(prefers-color-scheme: dark)');

/** @param {string} id */
function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

function toggleTheme() {
  changeState({ theme: document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark' }, true);
}

function toggleInversion() {
  changeState({ invert: readState().invert ? '' : '1', zoom: '' });
}

function toggleEnd() {
  changeState({ end: readState().end ? '' : '1', zoom: '' });
}

function resetView() {
  changeState({ zoom: '', search: '', range: '', end: '', label: '', function: '', stack: '' });
}

/** @param {KeyboardEvent} event */
function onPageKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
    if (event.key === 'Escape' || event.key === 'Enter') event.target.blur();
    return;
  }
  const actions = new Map([['/', () => field('search').select()], ['i', toggleInversion], ['e', toggleEnd], ['t', toggleTheme], ['Escape', resetView]]);
  VIEWS.forEach((view, i) => actions.set(String(i + 1), () => changeState({ view })));
  const action = actions.get(event.key);
  if (!action) return;
  event.preventDefault();
  action();
}

/** @param {import('./data.js').Report} report */
function showHeading(report) {
  const { live } = report;
  document.title = `${report.title} · heapsnap`;
  byId('title').textContent = report.title;
  byId('headline').textContent = live?.whyEmpty || (live?.compared ? `${report.headline}: ${live.compared}, against ${live.base}` : report.headline);
  byId('notes').replaceChildren(...report.notes.map((note) => element('li', {}, [note])));
  // A list that is open would close.
  if (document.activeElement !== byId('metric')) byId('metric').replaceChildren(...report.types.map(({ name }) => new Option(name, name)));
  if (document.activeElement !== byId('label')) {
    byId('label').replaceChildren(new Option('All labels', ''), ...[...report.labels].sort().map((label) => new Option(label, label)));
  }
  byId('label').hidden = report.labels.length === 0;
}

function setUpControls() {
  byId('metric').addEventListener('change', () => changeState({ metric: field('metric').value, range: '' }));
  byId('label').addEventListener('change', () => changeState({ label: field('label').value }));
  byId('search').addEventListener('input', () => changeState({ search: field('search').value }, true));
  byId('invert').addEventListener('click', toggleInversion);
  byId('at-end').addEventListener('click', toggleEnd);
  byId('reset').addEventListener('click', resetView);
  byId('theme').addEventListener('click', toggleTheme);
  for (const view of VIEWS) {
    document.querySelector(`[data-view=${view}]`)?.addEventListener('click', () => changeState({ view }));
  }
  addEventListener('keydown', onPageKey);
}

/**
 * @param {import('./sums.js').Slice} slice
 * @param {import('./state.js').State} state
 */
function showControls(slice, state) {
  const isDark = state.theme ? state.theme === 'dark' : prefersDark.matches;
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
  byId('theme').textContent = isDark ? 'Light' : 'Dark';
  for (const view of VIEWS) {
    document.querySelector(`[data-view=${view}]`)?.setAttribute('aria-pressed', String(view === state.view));
    byId(`${view}-view`).hidden = view !== state.view;
  }
  field('metric').value = slice.report.types[slice.metric].name;
  field('label').value = slice.report.labels.includes(state.label) ? state.label : '';
  field('search').value = state.search;
  byId('at-end').hidden = !slice.range;
  byId('at-end').setAttribute('aria-pressed', String(slice.isAtEnd));
  field('invert').disabled = state.view !== 'flame';
  byId('invert').setAttribute('aria-pressed', String(state.invert !== ''));
}

/**
 * @param {import('./sums.js').Slice} slice
 * @param {Uint8Array | null} matches
 */
function summaryText(slice, matches) {
  const { report, stacks, values } = slice;
  const metric = report.types[slice.metric].name;
  const inRange = slice.isAtEnd ? ' at the end of the chosen range' : ' over the chosen range';
  const when = slice.range ? inRange : report.isDiff ? ' since the base' : report.series ? ' in the last snapshot' : '';
  if (stacks.length === 0) return `No stack has any ${slice.isChange ? 'change in ' : ''}${metric}${when}.`;

  const count = `${countText(stacks.length)} ${stacks.length === 1 ? 'stack' : 'stacks'}`;
  const total = `${metric}${when}: ${slice.text(slice.net)} in ${count}.${slice.isChange ? ' Red grew, and blue shrank.' : ''}`;
  if (!matches) return total;
  const found = stacks.filter((stack) => stackMatches(report, stack, matches));
  const sum = found.reduce((before, stack) => before + values[stack], 0);
  return `${total} ${found.length ? `The search matches ${slice.text(sum)} (${shareText(sum, slice.whole)}).` : 'The search matches nothing.'}`;
}

/** @param {import('./data.js').Report} report */
function startPage(report) {
  setUpControls();
  const flame = new FlameView();
  /** @type {ChartView | null} */
  let chart = null;
  /** @type {{key: string, slice: import('./sums.js').Slice} | null} */
  let last = null;

  const render = () => {
    const state = readState();
    if (!VIEWS.includes(state.view)) state.view = VIEWS[0];
    const key = JSON.stringify([state.metric, state.label, state.range, state.end]);
    if (last?.key !== key) last = { key, slice: makeSlice(report, state) };
    const { slice } = last;
    const matches = findMatches(report, state.search);
    const focused = document.activeElement?.getAttribute('data-key');

    showControls(slice, state);
    byId('summary').textContent = summaryText(slice, matches);
    if (!byId('trend').hidden) chart?.show(slice);
    live?.show(slice);
    if (state.view === 'flame') flame.show(slice, state, matches);
    else (state.view === 'functions' ? showFunctions : showStacks)(slice, state, matches);

    const again = focused && document.querySelector(`[data-key="${CSS.escape(focused)}"]`);
    if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  };
  /** @param {import('./data.js').Report} newer */
  const replace = (newer) => {
    report = newer;
    last = null;
    showHeading(report);
    const series = report.series && report.series.keys.length > 1 ? report.series : null;
    byId('trend').hidden = !series;
    if (series && chart) chart.replace(report, series);
    else if (series) chart = new ChartView(report, series);
    render();
  };
  const live = report.live && new LiveView(report.live, replace);
  for (const type of ['viewchange', 'hashchange', 'resize']) addEventListener(type, render);
  prefersDark.addEventListener('change', render);
  replace(report);
  document.body.dataset.ready = '';
}

byId('headline').textContent = 'Loading…';
readReport(document).then(startPage).catch((error) => {
  byId('headline').textContent = `This report cannot be shown; it may be damaged, or the browser older than 2023 (${error}).`;
  throw error;
});
