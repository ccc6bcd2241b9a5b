// Draws the whole page from the report and the state, whenever either changes.
import { runsOf, showChart, showsRss } from './chart.js';
import { readReport } from './data.js';
import { button, byId, element, fill, revealChosen, setText, showChoices } from './dom.js';
import { findingParts } from './findings.js';
import { showFlame } from './flame.js';
import { functionRows } from './functions.js';
import { followServer, showLiveControls } from './live.js';
import { makeView } from './slice.js';
import { stackRows } from './stacks.js';
import { changeState, firstState, readState } from './state.js';
import { treeRows } from './tree.js';
import { amountText, countText, isTime, metricWords, rateText, shortName, spanText } from './words.js';

/** @typedef {import('./slice.js').View} View */

const VIEWS = [
  { name: 'flame', title: 'Flame graph', rowsOf: null,
    guide: 'Under each box is WHAT. The wider a box, the more it accounts for: follow the wide ones down, and click one to zoom.' },
  { name: 'functions', title: 'Functions', rowsOf: functionRows,
    guide: '“Itself” (flat) is what a function accounts for directly; “With callees” (cum) adds the functions that it calls. Click one for its callers.' },
  { name: 'stacks', title: 'Stacks', rowsOf: stackRows,
    guide: "A stack is a chain of calls: each function was called by the next. Its title starts at the program's own code." },
  { name: 'tree', title: 'Tree', rowsOf: treeRows, guide: 'Under each row is WHAT. Click a row to open or close it.' },
];
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const searchBox = /** @type {HTMLInputElement} */ (byId('search'));

/** @param {import('./slice.js').Slice} slice */
function headline(slice) {
  const { report, type, series } = slice;
  const { title } = metricWords(type.name);
  const total = type.values.reduce((sum, value) => sum + value, 0);
  /** @param {number} value */
  const text = (value) => amountText(value, type.unit);
  /** @type {(value: number, ms: number) => string} */
  const spent = (value, ms) => `${title}: ${rateText((value * 1000) / ms, type.unit)}, or ${text(value)} in ${spanText(ms)}`;
  if (report.base) {
    return `${title}: ${amountText(total, type.unit, true)}, from ${text(type.baseTotal)} in ${report.base} to ${text(type.baseTotal + total)} in ${report.compared}.`;
  }
  const runs = series ? runsOf(series) : [];
  const run = runs[runs.length - 1] ?? [];
  const since = runs.length > 1 ? ' since the last restart' : '';
  if (run.length < 2) return `${isTime(type.unit) && report.spanMs ? spent(total, report.spanMs) : `${title}: ${text(total)}`}${since}.`;

  const [first, last] = [run[0], run[run.length - 1]];
  const profiles = `${since} (${countText(run.length, 'profile')}).`;
  if (slice.isCumulative) return spent(last.total - first.total, last.ms - first.ms) + profiles;
  return `${title} went from ${text(first.total)} to ${text(last.total)}${series?.isTimed ? ` in ${spanText(last.ms - first.ms)}` : ''}${profiles}` +
    (showsRss(slice) ? ` RSS went from ${text(first.rss)} to ${text(last.rss)}.` : '');
}

/** @param {View} view */
function summary({ slice, shown }) {
  const { report, type, values, range } = slice;
  const inRange = slice.isAtEnd ? ' at the end of the chosen range' : ' over the chosen range';
  const inSeries = slice.isCumulative ? ' since the recording began' : ' in the last profile';
  const subject = metricWords(type.name).title + (range ? inRange : report.base ? ', the change' : type.series ? inSeries : '');
  if (slice.stacks.length === 0) return `${subject}: no stack has any.`;
  if (shown.length === 0) return `${subject}: the search matches nothing.`;

  const sum = shown.reduce((before, stack) => before + values[stack], 0);
  const empty = shown.filter((stack) => !values[stack]).length;
  return `${subject}: ${slice.text(sum)} in ${countText(shown.length, 'stack')}` +
    (empty ? `, of which ${countText(empty)} had some only earlier.` : '.') +
    (shown === slice.stacks ? '' : ` That is ${slice.share(sum)} of all${slice.isChange ? ' change' : ''}.`) +
    (slice.spanMs ? ` The rate is ${rateText((sum * 1000) / slice.spanMs, type.unit)}.` : '') +
    (slice.isChange ? ' Red grew, and blue shrank.' : '');
}

/**
 * @param {View} view
 * @param {typeof VIEWS[0]} kind
 */
function guide({ slice: { report, type }, tree }, kind) {
  const { title, meaning } = metricWords(type.name);
  const isRecorded = report.notes.some((note) => note.startsWith('Sampling:'));
  const isOfHolders = type.name === 'cause_space' || (type.name.startsWith('inuse_') && !report.lines.some(({ file, module }) => file || module));
  const what = (isOfHolders ? ['what it holds', 'what holds it'] : ['what that function calls', 'what calls that function'])[Number(tree.inverted)];
  return (meaning && `${title} (${type.name}) is ${meaning}${isRecorded ? ', since the recording began' : ''}. `) + kind.guide.replace('WHAT', what);
}

/**
 * A recording's notes were written for its summary. Here there are no error bars, and "Lost" would
 * be taken for memory.
 * @param {string} note
 */
function noteText(note) {
  return note.replace('error bars are at 99 %', 'the amounts are estimates').replace(/^Lost:/, 'Events lost:');
}

/**
 * @param {View} view
 * @param {typeof VIEWS[0]} kind
 */
function showControls({ state, slice, tree, zoomed }, kind) {
  const { report } = slice;
  const isDark = state.theme ? state.theme === 'dark' : prefersDark.matches;
  document.documentElement.dataset.theme = isDark ? 'dark' : 'light';
  /** @type {(text: string, key: string, changes: import('./dom.js').Changes, isOn?: boolean) => HTMLElement} */
  const control = (text, key, changes, isOn) => button(text, changes, {
    id: text.toLowerCase().replaceAll(' ', '-'), title: `Key: ${key}`, 'aria-keyshortcuts': key, ...(isOn === undefined ? {} : { 'aria-pressed': isOn }),
  });
  const other = isDark ? 'Light' : 'Dark';
  fill(byId('theme'), [button(other, () => changeState({ theme: other.toLowerCase() }, 'theme'), { id: 'other-theme', 'aria-keyshortcuts': 't' })]);
  fill(byId('tabs'), VIEWS.map(({ name, title }, i) => control(title, String(i + 1), { view: name, rows: '100' }, name === kind.name)));
  fill(byId('switches'), [
    slice.range !== null && !slice.isCumulative && control('At its end', 'e', { end: state.end ? '' : '1' }, slice.isAtEnd),
    ['flame', 'tree'].includes(kind.name) && control('Invert', 'i', { invert: state.invert ? '' : '1', zoom: '', open: '' }, tree.inverted),
    control('Reset', 'Escape', firstState(state)),
  ]);
  showChoices('metric', report.types.map(({ name }) => [name, metricWords(name).title]), slice.type.name, (metric) => ({ metric }));
  showChoices('label', [['', 'All labels'], ...[...report.labels].sort().map((label) => [label, label])],
    report.labels.includes(state.label) ? state.label : '', (label) => ({ label }));
  if (searchBox.value !== state.search) searchBox.value = state.search;
  fill(byId('zoomed'), zoomed.parent ? [
    element('span', {}, ['Only stacks through ', element('b', {}, [shortName(tree.nameOf(zoomed))])]),
    kind.name !== 'stacks' && button('List them', { view: 'stacks' }, { id: 'list' }),
    button('Show all', { zoom: '' }, { id: 'unzoom' }),
  ] : []);
}

/** @param {View} view */
function draw(view) {
  const { slice, state } = view;
  const { report } = slice;
  const kind = VIEWS.find(({ name }) => name === state.view) ?? VIEWS[0];
  const focused = document.activeElement?.id;

  document.title = `${report.title} · heapsnap`;
  setText('title', report.title);
  setText('headline', report.why?.watch.text.split('\n\n')[0] || report.live?.whyEmpty || headline(slice));
  setText('summary', summary(view));
  setText('guide', guide(view, kind));
  fill(byId('notes'), report.notes.map((note) => element('li', {}, [noteText(note)])));
  showControls(view, kind);
  if (report.live) showLiveControls(report.live, view);
  fill(byId('findings'), findingParts(slice));
  showChart(view);
  byId('flame-view').hidden = kind.rowsOf !== null;
  fill(byId('rows'), kind.rowsOf?.(view) ?? []);
  if (!kind.rowsOf) showFlame(view);
  if (focused) (document.getElementById(focused) ?? byId('views')).focus({ preventScroll: true });
}

/** @param {KeyboardEvent} event */
function onPageKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target instanceof HTMLSelectElement) return;
  const shortcut = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (target === searchBox && key !== 'Escape' && key !== 'Enter') return;
  if (key === 'Escape' && readState().search) changeState({ search: '' });
  else if (target !== searchBox && key === '/') searchBox.select();
  else if (target !== searchBox && shortcut instanceof HTMLElement) shortcut.click();
  else if (target !== searchBox) return;
  event.preventDefault();
  if (target === searchBox) byId('views').focus({ preventScroll: true });
}

/** @param {import('./data.js').Report} report */
function startPage(report) {
  /** @type {View | null} */
  let view = null;
  const render = () => draw((view = makeView(report, readState(), view)));
  for (const type of ['popstate', 'resize']) addEventListener(type, render);
  prefersDark.addEventListener('change', render);
  addEventListener('keydown', onPageKey);
  searchBox.addEventListener('input', () => changeState({ search: searchBox.value, stack: '', open: '' }, 'search'));
  document.querySelector('main')?.removeAttribute('hidden');
  render();
  if (readState().stack || readState().function) revealChosen();
  if (report.live) {
    followServer(report.live, (newer) => {
      report = newer;
      render();
    });
  }
  document.body.dataset.ready = '';
}

setText('headline', 'Loading…');
readReport(document).then(startPage).catch((error) => {
  setText('headline', `This report cannot be shown; it may be damaged, or the browser older than 2023 (${error}).`);
  throw error;
});
