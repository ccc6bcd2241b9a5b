// Whole stacks: by size, or for a whole series by how steadily they grow.
import { amountText, shareText } from './amounts.js';
import { placeText, stackTitle } from './data.js';
import { addRows, byId, element } from './dom.js';
import { signClass, stackMatches } from './sums.js';

const TITLE_FRAMES = 8;

/**
 * The rate, or for a stack that has stopped growing its last value; and the trend.
 * @param {import('./data.js').Report} report
 * @param {import('./data.js').Growth} growth
 */
export function growthTexts(report, growth) {
  const { unit } = report.types[report.metric];
  const last = amountText(growth.history[growth.history.length - 1], unit);
  return [growth.perHour ? `${amountText(growth.perHour, unit, true)} an hour` : last, report.series?.trends[growth.trend] ?? ''];
}

/**
 * @param {import('./data.js').Report} report
 * @param {number} stack
 */
function frameTable(report, stack) {
  const frames = report.frames.subarray(report.starts[stack], report.starts[stack + 1]);
  return element('table', {}, Array.from(frames, (frame) => {
    const line = report.lines[frame];
    const name = report.strings[line.name];
    return element('tr', {}, [
      element('td', { title: name }, [name]),
      element('td', { class: 'faint', title: report.strings[line.file] }, [placeText(report, line)]),
    ]);
  }));
}

/**
 * @param {import('./sums.js').Slice} slice
 * @param {import('./state.js').State} state
 * @param {Uint8Array | null} matches
 */
export function showStacks(slice, state, matches) {
  const { report, values } = slice;
  const byGrowth = report.growth.length > 0 && !slice.range && !report.isDiff && slice.metric === report.metric;
  const ranked = byGrowth
    ? report.growth.map((growth) => growth.stack)
    : [...slice.stacks].sort((a, b) => Math.abs(values[b]) - Math.abs(values[a]));
  const ranks = [...ranked.keys()].filter((rank) =>
    slice.hasLabel(ranked[rank]) && (!matches || stackMatches(report, ranked[rank], matches)));

  const list = element('div');
  const more = addRows(list, ranks, (rank) => {
    const stack = ranked[rank];
    const [amount, remark] = byGrowth
      ? growthTexts(report, report.growth[rank])
      : [slice.text(values[stack]), shareText(values[stack], slice.whole)];
    const labels = (report.stackLabels[stack] ?? []).map((label) => ` · ${report.labels[label]}`);
    const row = element('details', {}, [element('summary', {}, [
      element('b', { class: signClass(slice, values[stack]) }, [`#${rank + 1}  ${amount}`]),
      element('span', { class: 'faint' }, [remark, ...labels]),
      stackTitle(report, stack, TITLE_FRAMES),
    ])]);
    row.addEventListener('toggle', () => row.append(frameTable(report, stack)), { once: true });
    row.toggleAttribute('open', state.stack ? state.stack === String(stack) : rank === ranks[0]);
    return row;
  });
  byId('stacks-view').replaceChildren(list, more);
}
