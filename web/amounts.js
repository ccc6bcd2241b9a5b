// Numbers and times as people read them.

const SIZE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
const NS_PER_UNIT = new Map([['nanoseconds', 1], ['microseconds', 1e3], ['milliseconds', 1e6], ['seconds', 1e9]]);

/** @param {number} count */
export function countText(count) {
  return count.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ',');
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
  const ms = (size * (NS_PER_UNIT.get(unit) ?? 0)) / 1e6;
  if (ms === 0) return countText(size);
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
 * In UTC, as daemons' logs mostly are.
 * @param {number} ms since 1970
 */
export function dateText(ms) {
  return new Date(ms).toISOString().slice(0, 19).replace('T', ' ');
}
