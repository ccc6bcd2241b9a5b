// Chooses a value for each stack from the state, and adds the values up by function.
import { amountText } from './amounts.js';

/**
 * @typedef {import('./data.js').Report} Report
 * @typedef {import('./state.js').State} State
 *
 * @typedef {object} Slice
 * @property {Report} report
 * @property {number} metric
 * @property {[number, number] | null} range
 * @property {boolean} isAtEnd of the range
 * @property {boolean} isChange
 * @property {Float64Array} values by stack
 * @property {number[]} stacks those that are not zero
 * @property {number} net
 * @property {number} whole the sum without signs, which shares refer to
 * @property {(value: number) => string} text
 * @property {(stack: number) => boolean} hasLabel
 */

/**
 * @param {Report} report
 * @param {string} text
 * @returns {[number, number] | null}
 */
function parseRange(report, text) {
  const [, from, to] = (/^(\d+)-(\d+)$/.exec(text) ?? []).map(Number);
  return from < to && to < (report.series?.keys.length ?? 0) ? [from, to] : null;
}

/**
 * Each recording counts from zero, so no step is taken from one to another.
 * @param {Report} report
 * @param {[number, number]} range
 */
function growthIn(report, [from, to]) {
  const values = new Float64Array(report.count);
  const keys = report.series?.keys ?? [];
  for (const { stack, history } of report.growth) {
    for (let key = from + 1; key <= to; key++) {
      const previous = keys[key].previous;
      if (previous >= from) values[stack] += history[key] - history[previous];
    }
  }
  return values;
}

/**
 * @param {Report} report
 * @param {number} key
 */
function valuesAt(report, key) {
  const values = new Float64Array(report.count);
  for (const { stack, history } of report.growth) values[stack] = history[key];
  return values;
}

/**
 * @param {Report} report
 * @param {State} state
 * @returns {Slice}
 */
export function makeSlice(report, state) {
  const range = parseRange(report, state.range);
  const named = report.types.findIndex((type) => type.name === state.metric);
  const metric = range || named < 0 ? report.metric : named;
  const isAtEnd = range !== null && state.end !== '';
  const values = !range ? report.values[metric] : isAtEnd ? valuesAt(report, range[1]) : growthIn(report, range);
  const label = report.labels.indexOf(state.label);
  /** @param {number} stack */
  const hasLabel = (stack) => label < 0 || Boolean(report.stackLabels[stack]?.includes(label));

  const stacks = [];
  let net = 0;
  let whole = 0;
  for (let stack = 0; stack < report.count; stack++) {
    if (values[stack] === 0 || !hasLabel(stack)) continue;
    stacks.push(stack);
    net += values[stack];
    whole += Math.abs(values[stack]);
  }
  const isChange = (range ? !isAtEnd : report.isDiff) || net !== whole;
  /** @param {number} value */
  const text = (value) => amountText(value, report.types[metric].unit, isChange);
  return { report, metric, range, isAtEnd, isChange, values, stacks, net, whole, text, hasLabel };
}

/**
 * @param {Slice} slice
 * @param {number} value
 */
export function signClass(slice, value) {
  return !slice.isChange || value === 0 ? '' : value > 0 ? 'grown' : 'shrunk';
}

/**
 * A flag for each string, or null without a search. It may be plain text or a regular expression.
 * @param {Report} report
 * @param {string} search
 */
export function findMatches(report, search) {
  if (!search) return null;
  const plain = search.toLowerCase();
  /** @type {RegExp | null} */
  let pattern;
  try {
    pattern = new RegExp(search, 'i');
  } catch {
    pattern = null;
  }
  return Uint8Array.from(report.strings, (text) => Number(text.toLowerCase().includes(plain) || Boolean(pattern?.test(text))));
}

/**
 * @param {Report} report
 * @param {number} stack
 * @param {Uint8Array} matches
 */
export function stackMatches({ names, starts }, stack, matches) {
  for (let at = starts[stack]; at < starts[stack + 1]; at++) {
    if (matches[names[at]]) return true;
  }
  return false;
}

/**
 * A function counts once in a stack, however often it recurs. Its line is its costliest.
 * @param {Slice} slice
 */
export function sumByFunction({ report, stacks, values }) {
  const { names, frames, starts, lines, strings } = report;
  const flat = new Float64Array(strings.length);
  const cum = new Float64Array(strings.length);
  const lastSeen = new Int32Array(strings.length).fill(-1);
  const lineSizes = new Float64Array(lines.length);
  for (const stack of stacks) {
    const value = values[stack];
    flat[names[starts[stack]]] += value;
    for (let at = starts[stack]; at < starts[stack + 1]; at++) {
      if (lastSeen[names[at]] === stack) continue;
      lastSeen[names[at]] = stack;
      cum[names[at]] += value;
      lineSizes[frames[at]] += Math.abs(value);
    }
  }

  /** @type {Map<number, number>} */
  const costliest = new Map();
  lines.forEach(({ name }, line) => {
    if (lineSizes[line] > (lineSizes[costliest.get(name) ?? -1] ?? 0)) costliest.set(name, line);
  });
  return Array.from(costliest, ([name, line]) => ({ name, flat: flat[name], cum: cum[name], line: lines[line] }))
    .filter((row) => row.flat || row.cum);
}

/**
 * A function's callers and callees by name, and its own lines by number.
 * @param {Slice} slice
 * @param {number} name
 */
export function sumAround({ report, stacks, values }, name) {
  const { names, frames, starts } = report;
  /** @type {Map<number, {value: number, lastSeen: number}>[]} */
  const [callers, callees, lines] = [new Map(), new Map(), new Map()];
  /** @type {(sums: typeof callers, key: number, stack: number) => void} */
  const add = (sums, key, stack) => {
    const sum = sums.get(key) ?? { value: 0, lastSeen: -1 };
    if (sum.lastSeen !== stack) sums.set(key, { value: sum.value + values[stack], lastSeen: stack });
  };
  for (const stack of stacks) {
    for (let at = starts[stack]; at < starts[stack + 1]; at++) {
      if (names[at] !== name) continue;
      add(lines, frames[at], stack);
      if (at > starts[stack]) add(callees, names[at - 1], stack);
      if (at + 1 < starts[stack + 1]) add(callers, names[at + 1], stack);
    }
  }
  const [byCaller, byCallee, byLine] = [callers, callees, lines].map((sums) =>
    Array.from(sums, ([key, { value }]) => ({ key, value })).sort((a, b) => Math.abs(b.value) - Math.abs(a.value)));
  return { callers: byCaller, callees: byCallee, lines: byLine };
}
