// Numbers, times, metrics and names as people read them.

const SIZE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
const NS_PER_UNIT = new Map([['nanoseconds', 1], ['microseconds', 1e3], ['milliseconds', 1e6], ['seconds', 1e9]]);
const LONG_NAME = 60;

// A title, and what it counts.
const METRICS = new Map([
  ['inuse_space', ['Memory in use', 'the bytes that have been allocated and not freed']],
  ['inuse_objects', ['Blocks in use', 'the blocks that have been allocated and not freed']],
  ['alloc_space', ['Memory allocated', 'all the bytes that have been allocated, whether freed or not']],
  ['alloc_objects', ['Blocks allocated', 'all the blocks that have been allocated, whether freed or not']],
  ['cpu', ['CPU time', 'the time that threads have spent running']],
  ['samples', ['Samples', 'how often each stack has been seen']],
  ['faults', ['Page faults', 'every page fault']],
  ['fault_space', ['Memory faulted in', '4 KiB for every page fault']],
  ['touched_pages', ['Pages touched', 'each page that was touched, once']],
  ['touched_space', ['Memory touched', '4 KiB for each page that was touched, once']],
  ['threads', ['Threads', 'the threads that are at each place']],
  ['new_space', ['New memory', 'what was allocated during the watch and not freed, estimated from samples']],
  ['cause_space', ['Memory by cause', 'each finding, under the path that holds it']],
  ['site_space', ['Memory by site', 'each finding, under the stack that is known or thought to have made it']],
]);

/** @param {string} metric */
export function metricWords(metric) {
  const [title, meaning] = METRICS.get(metric) ?? [metric, ''];
  return { title, meaning };
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function countText(count, noun = '') {
  return count.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ',') + (noun && ` ${noun}${count === 1 ? '' : 's'}`);
}

/** @param {string[]} parts */
export function joinParts(parts) {
  return parts.filter(Boolean).join(' · ');
}

/** @param {string} unit */
export function isTime(unit) {
  return NS_PER_UNIT.has(unit);
}

/**
 * @param {number} size not negative
 * @param {string} unit
 */
function magnitudeText(size, unit) {
  if (unit === 'bytes') {
    let power = 0;
    for (; size >= 1023.5 && power + 1 < SIZE_UNITS.length; power++) size /= 1024;
    return `${size.toFixed(power > 0 && size < 99.95 ? 1 : 0)} ${SIZE_UNITS[power]}`;
  }
  if (!isTime(unit)) return countText(size);
  const ms = (size * (NS_PER_UNIT.get(unit) ?? 0)) / 1e6;
  return ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/**
 * @param {number} value
 * @param {string} unit
 * @param {boolean} isChange whether a positive value gets its sign too
 */
export function amountText(value, unit, isChange = false) {
  const sign = value < 0 ? '-' : value > 0 && isChange ? '+' : '';
  return sign + magnitudeText(Math.abs(value), unit);
}

/**
 * @param {number} value
 * @param {number} whole
 */
export function shareText(value, whole) {
  return `${((100 * value) / (whole || 1)).toFixed(1)}%`;
}

/**
 * @param {number} perSecond
 * @param {string} unit
 * @param {boolean} isBare for an axis, whose title says the rest
 */
export function rateText(perSecond, unit, isBare = false) {
  if (isTime(unit)) return shareText(perSecond * (NS_PER_UNIT.get(unit) ?? 0), 1e9) + (isBare ? '' : ' of a core');
  return (Math.abs(perSecond) < 10 && unit !== 'bytes' ? perSecond.toFixed(1) : amountText(perSecond, unit)) + (isBare ? '' : ' a second');
}

/** @param {number} ms */
export function spanText(ms) {
  if (ms < 120e3) return `${Number((ms / 1e3).toFixed(ms < 10e3 ? 1 : 0))} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  return ms < 172800e3 ? `${(ms / 3600e3).toFixed(1)} hours` : `${(ms / 86400e3).toFixed(1)} days`;
}

/**
 * In UTC, as daemons' logs mostly are.
 * @param {number} ms since 1970
 */
export function dateText(ms) {
  return new Date(Math.min(ms, 253402300799e3) || 0).toISOString().slice(0, 19).replace('T', ' ');
}

/**
 * A long name loses its template arguments and its return type, then its parameters, then its middle.
 * @param {string} name
 */
export function shortName(name) {
  if (name.length <= LONG_NAME) return name;
  let short = '';
  let depth = 0;
  for (const part of name.split(/(operator(?:<=>|<<?=?|>>?=?|->)|->|[<>])/)) {
    if (part === '<' && (depth || short)) short += depth++ ? '' : '<…>';
    else if (part === '>' && depth) depth--;
    else if (!depth) short += part;
  }
  short = short.replaceAll('__cxx11::', '').replace(/^(?:[^\s(]+ ){1,4}(?<!operator )(?=[^\s(]+\()/, '');
  if (short.length > LONG_NAME) short = short.replace(/(?<=[^\s:.])\([^()]{8,}\)/g, '(…)');
  return short.length > 2 * LONG_NAME ? `${short.slice(0, LONG_NAME)}…${short.slice(-LONG_NAME)}` : short;
}
