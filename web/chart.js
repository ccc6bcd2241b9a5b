// A series as stacked areas under a line for RSS, with a gap between recordings. What only ever
// counts up is drawn as its rate. Dragging over the chart chooses a range.
import { stackId, stackPlace, stackTitle } from './data.js';
import { COLOURS, byId, fill, jump, legendEntry, setText, shape, showTooltip } from './dom.js';
import { keyTime, nearestKey, stepsIn, sumSteps } from './slice.js';
import { growthText } from './stacks.js';
import { changeState } from './state.js';
import { amountText, dateText, isTime, joinParts, metricWords, rateText } from './words.js';

/**
 * @typedef {import('./slice.js').Slice} Slice
 * @typedef {import('./data.js').Series} Series
 * @typedef {import('./data.js').Point} Point
 */

const PLOT = { left: 66, right: 2, top: 16, bottom: 22 };

/**
 * A round step, of which three to six reach the peak.
 * @param {number} peak
 * @param {string} unit
 */
function axisStep(peak, unit) {
  const least = Math.max(peak / 6, 1);
  if (unit === 'bytes') return 2 ** Math.ceil(Math.log2(least));
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * The points of each recording.
 * @param {Series} series
 */
export function runsOf({ points }) {
  const starts = [...points.keys()].filter((i) => !i || points[i].isRestart);
  return starts.map((start, run) => points.slice(start, starts[run + 1]));
}

/**
 * A rate holds from one profile to the next.
 * @param {Point[]} run
 */
function ratesOf(run) {
  return run.slice(1).flatMap((point, i) => {
    /** @type {(now: number, before: number) => number} */
    const rate = (now, before) => ((now - before) * 1000) / Math.max(point.ms - run[i].ms, 1);
    const rates = { rss: 0, total: rate(point.total, run[i].total), charted: point.charted.map((now, place) => rate(now, run[i].charted[place])) };
    return [{ ...rates, ms: run[i].ms }, { ...rates, ms: point.ms }];
  });
}

/** @type {(slice: Slice) => boolean} */
export const showsRss = ({ series, type, isCumulative }) =>
  type.unit === 'bytes' && !isCumulative && Boolean(series?.points.every(({ rss }) => rss));

/** @type {(series: Series, ms: number) => string} */
const momentText = ({ isTimed, points }, ms) =>
  (isTimed ? `${dateText(ms)} UTC` : `profile ${points.findIndex((point) => point.ms >= ms) + 1}`);

/**
 * @param {Slice} slice
 * @param {Series} series
 */
function legendEntries(slice, series) {
  const { report, type, isCumulative } = slice;
  const steps = stepsIn(series, [0, series.keys.length - 1]);
  const entries = series.charted.map((rank, place) => {
    const growth = type.growth()[rank];
    const { stack, history } = growth;
    const title = (isCumulative ? '' : `#${rank + 1} `) + stackTitle(report, stack, 2);
    const changes = { view: 'stacks', stack: stackId(report, stack), range: '', label: '' };
    const amount = isCumulative
      ? `${rateText((1000 * sumSteps(steps, (key) => history[key])) / sumSteps(steps, (key) => keyTime(series, key)) || 0, type.unit)} on average`
      : `${amountText(history[history.length - 1], type.unit)} · ${growthText(slice, growth)}`;
    return legendEntry(COLOURS[place], jump(title, changes, { id: `legend-${place}`, class: 'plain' }), joinParts([amount, stackPlace(report, stack)]));
  });
  return [
    ...entries,
    type.growth().length > entries.length && legendEntry('var(--rest)', 'All other stacks'),
    showsRss(slice) && legendEntry('var(--ink)', 'RSS: all that the process has in RAM'),
  ];
}

/**
 * @param {Slice} slice
 * @param {Series} series
 * @param {Point[][]} runs
 * @param {(ms: number) => number} xOf
 */
function chartShapes(slice, series, runs, xOf) {
  const { clientWidth: width, clientHeight: height } = byId('chart');
  const { points } = series;
  const { unit } = slice.type;
  const floor = height - PLOT.bottom;
  const hasRss = showsRss(slice);
  const peak = runs.flat().reduce((most, point) => Math.max(most, point.total, hasRss ? point.rss : 0), 1);
  const step = axisStep(peak, unit);
  const steps = Math.ceil(peak / step);
  /** @param {number} value */
  const yOf = (value) => floor - (Math.max(value, 0) / (steps * step)) * (floor - PLOT.top);
  /** @type {(x: number, y: number, anchor: string, text: string) => Node} */
  const label = (x, y, anchor, text) => shape('text', { x, y, 'text-anchor': anchor }, [text]);

  const grid = Array.from({ length: steps + 1 }, (_, i) => [
    shape('line', { class: 'grid', x1: PLOT.left, x2: width, y1: yOf(i * step), y2: yOf(i * step) }),
    label(PLOT.left - 8, yOf(i * step) + 4, 'end', slice.isCumulative ? rateText(i * step, unit, true) : amountText(i * step, unit)),
  ]);
  const span = points[points.length - 1].ms - points[0].ms;
  const ticks = Math.max(Math.floor(Math.min(width / 170, span / 1000)), 1);
  const times = Array.from({ length: series.isTimed ? ticks + 1 : 0 }, (_, i) => {
    const ms = points[0].ms + (span * i) / ticks;
    const text = span < 86400e3 ? dateText(ms).slice(11) : dateText(ms).slice(5, 16);
    return label(xOf(ms), floor + 16, i === 0 ? 'start' : i === ticks ? 'end' : 'middle', i ? text : `${text} UTC`);
  });
  // Each area reaches from the floor, and is drawn over the taller ones.
  const areas = runs.filter((run) => run.length).flatMap((run) => {
    /** @param {(point: Point) => number} valueOf */
    const trace = (valueOf) => run.map((point) => `${xOf(point.ms).toFixed(1)},${yOf(valueOf(point)).toFixed(1)}`).join(' ');
    /** @type {(outline: string, colour: string) => Node} */
    const area = (outline, colour) => shape('polygon', { points: `${xOf(run[0].ms)},${floor} ${outline} ${xOf(run[run.length - 1].ms)},${floor}`, fill: colour });
    return [
      area(trace(({ total }) => total), 'var(--rest)'),
      ...series.charted.map((_, place) => area(trace(({ charted }) => charted.slice(0, place + 1).reduce((sum, value) => sum + value)), COLOURS[place])).reverse(),
      hasRss && shape('polyline', { class: 'line', points: trace(({ rss }) => rss) }),
    ];
  });
  const restarts = points.filter(({ isRestart }) => isRestart).map(({ ms }) => xOf(ms)).flatMap((x, i, all) => [
    shape('line', { class: 'restart', x1: x, x2: x, y1: PLOT.top - 2, y2: floor }),
    !(all[i + 1] - x < 50) && label(x, PLOT.top - 6, 'end', 'restart'),
  ]);
  return [...grid.flat(), ...times, ...areas, ...restarts, shape('rect', { id: 'range', y: PLOT.top, height: floor - PLOT.top })];
}

/**
 * @param {import('./slice.js').View} view
 * @param {Series} series
 */
function chartStatus({ slice: { range, isCumulative }, state }, series) {
  const invitation = `Drag over the chart to see ${isCumulative ? 'only' : 'what grew in'} that time.`;
  if (!range) return state.range ? `There are no profiles of the range in the address. ${invitation}` : invitation;
  const times = range.map((key) => keyTime(series, key));
  const remark = times.join('-') === state.range ? '' : ', the nearest profiles to the range in the address';
  return `${times.map((ms) => momentText(series, ms)).join(' to ')}${remark}. Click the chart to clear the range.`;
}

/** @param {import('./slice.js').View} view */
export function showChart(view) {
  const { slice } = view;
  const { report, series, type, range, isCumulative } = slice;
  byId('trend').hidden = !series;
  if (!series) return;
  const svg = byId('chart');
  const { points, keys } = series;
  const runs = isCumulative ? runsOf(series).map(ratesOf) : runsOf(series);
  const scale = (svg.clientWidth - PLOT.left - PLOT.right) / Math.max(points[points.length - 1].ms - points[0].ms, 1);
  /** @param {number} ms */
  const xOf = (ms) => PLOT.left + (ms - points[0].ms) * scale;
  /** @param {MouseEvent} event */
  const keyAt = ({ clientX }) => nearestKey(series, points[0].ms + (clientX - svg.getBoundingClientRect().left - PLOT.left) / scale);
  /** @param {number[]} ends */
  const mark = (ends) => {
    const [one, other] = ends.map((key) => xOf(keyTime(series, key)));
    fill(byId('range'), [], { x: Math.min(one, other), width: Math.abs(other - one) });
  };
  /** @type {(one: number, other: number, name?: string) => void} */
  const choose = (one, other, name) =>
    changeState({ range: one === other ? '' : [Math.min(one, other), Math.max(one, other)].map((key) => keyTime(series, key)).join('-') }, name);
  /** @param {number} ms */
  const describe = (ms) => {
    const point = runs.flat().find((each) => each.ms === ms);
    /** @param {number} value */
    const text = (value) => (isCumulative ? rateText(value, type.unit) : amountText(value, type.unit));
    return !point ? [] : [
      momentText(series, ms),
      `${text(point.total)} in all${point.rss ? `; RSS ${amountText(point.rss, 'bytes')}` : ''}`,
      ...series.charted.map((rank, place) => `${stackTitle(report, type.growth()[rank].stack, 1)}: ${text(point.charted[place])}`),
    ];
  };

  setText('chart-title', metricWords(type.name).title + (!isCumulative ? ' over time' : isTime(type.unit) ? ', as a share of one core' : ' each second'));
  setText('chart-status', chartStatus(view, series));
  fill(byId('legend'), legendEntries(slice, series));
  fill(svg, chartShapes(slice, series, runs, xOf));
  mark(range ?? [0, 0]);

  // Where a drag began is kept as a time, since newer data may come meanwhile.
  const dragged = () => nearestKey(series, Number(svg.dataset.drag));
  svg.onpointerdown = (event) => {
    if (event.button !== 0) return;
    svg.setPointerCapture(event.pointerId);
    svg.dataset.drag = String(keyTime(series, keyAt(event)));
  };
  svg.onpointermove = (event) => {
    showTooltip(event, describe(keyTime(series, keyAt(event))));
    if (svg.hasPointerCapture(event.pointerId)) mark([dragged(), keyAt(event)]);
  };
  svg.onpointerup = (event) => svg.hasPointerCapture(event.pointerId) && choose(dragged(), keyAt(event));
  svg.onpointercancel = () => mark(range ?? [0, 0]);
  svg.onpointerleave = (event) => showTooltip(event, []);
  svg.onkeydown = (event) => {
    const step = event.key === 'ArrowLeft' ? -1 : event.key === 'ArrowRight' ? 1 : 0;
    if (event.altKey || (!step && event.key !== 'Enter')) return;
    event.preventDefault();
    const [from, to] = range ?? [0, keys.length - 1];
    if (event.shiftKey) choose(Math.min(Math.max(from + step, 0), to - 1), to, 'range');
    else choose(from, Math.min(Math.max(to + step, from + 1), keys.length - 1), 'range');
  };
}
