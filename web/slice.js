// Works out from the state what there is to show: a value for each stack, and the stacks that pass
// the filters. Every part of the page takes its numbers from here.
import { CallTree } from './calls.js';
import { baseName } from './data.js';
import { amountText, isTime, shareText } from './words.js';

/**
 * @typedef {import('./data.js').Report} Report
 * @typedef {import('./data.js').Series} Series
 * @typedef {import('./state.js').State} State
 * @typedef {ReturnType<typeof makeSlice>} Slice
 *
 * @typedef {object} View
 * @property {State} state
 * @property {Slice} slice
 * @property {CallTree} tree of the whole slice
 * @property {import('./calls.js').CallNode} zoomed
 * @property {Uint8Array | null} matches by name: whether the search finds it
 * @property {number[]} shown the stacks that pass the zoom and the search
 */

const COUNTS_UP = /^(alloc_.*|faults|fault_space|cpu|samples)$/;

/** @type {(series: Series, key: number) => number} */
export const keyTime = (series, key) => series.points[series.keys[key].point].ms;

/** @type {(series: Series, ms: number) => number} */
export function nearestKey(series, ms) {
  const distances = series.keys.map((_, key) => Math.abs(keyTime(series, key) - ms));
  return distances.indexOf(Math.min(...distances));
}

/**
 * The pairs of keys that a range is made of. Each recording counts from zero, so no step is taken
 * from one to another.
 * @type {(series: Series, range: number[]) => number[][]}
 */
export const stepsIn = (series, [from, to]) =>
  series.keys.map(({ previous }, key) => [previous, key]).filter(([previous, key]) => previous >= from && key <= to);

/** @type {(steps: number[][], valueAt: (key: number) => number) => number} */
export const sumSteps = (steps, valueAt) => steps.reduce((sum, [previous, key]) => sum + valueAt(key) - valueAt(previous), 0);

/**
 * @param {Report} report
 * @param {State} state
 */
function makeSlice(report, state) {
  const type = report.types.find(({ name }) => name === state.metric) ?? report.types[report.metric];
  const series = type.series && type.series.keys.length > 1 ? type.series : null;
  const isCumulative = COUNTS_UP.test(type.name) && Boolean(series?.countsOn && series.isTimed);
  const [from, to] = series ? state.range.split('-').map((ms) => nearestKey(series, Number(ms))) : [];
  const range = from >= 0 && from < to ? [from, to] : null;
  const isAtEnd = range !== null && state.end !== '' && !isCumulative;

  let { values } = type;
  let spanMs = isTime(type.unit) ? report.spanMs : 0;
  if (series && range) {
    const steps = stepsIn(series, range);
    values = new Float64Array(report.count);
    for (const { stack, history } of type.growth()) values[stack] = isAtEnd ? history[to] : sumSteps(steps, (key) => history[key]);
    spanMs = isCumulative ? sumSteps(steps, (key) => keyTime(series, key)) : 0;
  }

  // Over a whole series, stacks rank by their growth, and those that are empty now still count.
  const growth = series && !range && !report.base && !isCumulative ? new Map(type.growth().map((each) => [each.stack, each])) : null;
  const label = report.labels.indexOf(state.label);
  const stacks = [...(growth ?? values).keys()].filter((stack) =>
    (growth || values[stack]) && (label < 0 || report.stackLabels[stack]?.includes(label)));
  const net = stacks.reduce((sum, stack) => sum + values[stack], 0);
  const whole = stacks.reduce((sum, stack) => sum + Math.abs(values[stack]), 0);
  const isChange = (range ? !isAtEnd && !isCumulative : report.base !== '') || net !== whole;
  return {
    report, type, series, range, isAtEnd, isCumulative, isChange, spanMs, values, growth, stacks, net, whole,
    /** @param {number} value */
    text: (value) => amountText(value, type.unit, isChange),
    /** @param {number} value */
    share: (value) => shareText(value, whole),
  };
}

/**
 * A flag for each line. In quotes the search is a function's whole name. Else it is text in a name,
 * a file or a module; or if that finds nothing, a regular expression.
 * @param {Report} report
 * @param {string} search
 */
function findLines({ lines, strings }, search) {
  /** @param {(text: string) => boolean} test */
  const linesWith = (test) => {
    const found = strings.map(test);
    return lines.map(({ name, file, line, module }) => found[name] || found[file] || found[module] ||
      (/:\d+$/.test(search) && `${baseName(strings[file])}:${line}` === search));
  };
  if (/^".+"$/.test(search)) return lines.map(({ name }) => strings[name] === search.slice(1, -1));
  const plain = search.toLowerCase();
  const found = linesWith((text) => (text.startsWith('/') && !plain.includes('/') ? baseName(text) : text).toLowerCase().includes(plain));
  if (found.includes(true) || !/[|^$*+?[\\]/.test(search)) return found;
  try {
    const pattern = new RegExp(search, 'i');
    return linesWith((text) => text !== '' && pattern.test(text));
  } catch {
    return found;
  }
}

/**
 * @param {Report} report
 * @param {State} state
 * @param {View | null} before whose sums are used again if they still hold
 * @returns {View}
 */
export function makeView(report, state, before) {
  /** @param {(keyof State)[]} keys */
  const unchanged = (keys) => (before?.slice.report === report && keys.every((key) => before.state[key] === state[key]) ? before : null);
  const slice = unchanged(['metric', 'label', 'range', 'end'])?.slice ?? makeSlice(report, state);
  const tree = unchanged(['metric', 'label', 'range', 'end', 'invert'])?.tree ?? new CallTree(slice, slice.stacks, state.invert !== '');
  const zoomed = tree.find(state.zoom);
  let shown = zoomed.parent ? slice.stacks.filter((stack) => tree.passes(stack, zoomed)) : slice.stacks;
  if (!state.search.trim()) return { state, slice, tree, zoomed, matches: null, shown };

  const found = findLines(report, state.search.trim());
  const matches = new Uint8Array(report.strings.length);
  report.lines.forEach(({ name }, line) => (matches[name] |= Number(found[line])));
  shown = shown.filter((stack) => {
    for (let at = report.starts[stack]; at < report.starts[stack + 1]; at++) if (found[report.frames[at]]) return true;
    return false;
  });
  return { state, slice, tree, zoomed, matches, shown };
}
