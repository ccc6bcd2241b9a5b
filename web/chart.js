// A series as stacked areas under a line for RSS. Dragging over it chooses a range.
import { amountText, dateText } from './amounts.js';
import { stackTitle } from './data.js';
import { byId, element, link, shape, showTooltip } from './dom.js';
import { growthTexts } from './stacks.js';
import { changeState } from './state.js';

const AREA_COLOURS = ['#e5533d', '#f0a030', '#3f8fd8', '#3fae8a', '#9a6fd6', '#d86fa8', '#8fae3f', '#4fb8c8'];
const PLOT = { left: 66, right: 2, top: 8, bottom: 22 };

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

export class ChartView {
  /**
   * @param {import('./data.js').Report} report
   * @param {import('./data.js').Series} series
   */
  constructor(report, series) {
    this.report = report;
    this.series = series;
    this.unit = report.types[report.metric].unit;
    this.svg = byId('chart');
    this.marker = shape('rect', { class: 'range', y: PLOT.top });
    this.width = 0;
    /** @type {[number, number] | null} */
    this.range = null;
    /** @type {number | null} */
    this.dragStart = null;

    this.showLegend();
    this.svg.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      this.svg.setPointerCapture(event.pointerId);
      this.dragStart = this.keyAt(event);
    });
    this.svg.addEventListener('pointermove', (event) => {
      showTooltip(event, this.describe(this.series.keys[this.keyAt(event)].point));
      if (this.dragStart !== null) this.mark([this.dragStart, this.keyAt(event)]);
    });
    this.svg.addEventListener('pointerup', (event) => {
      if (this.dragStart !== null) this.choose(this.dragStart, this.keyAt(event));
      this.dragStart = null;
    });
    this.svg.addEventListener('pointercancel', () => {
      this.dragStart = null;
      this.mark(this.range);
    });
    this.svg.addEventListener('pointerleave', (event) => showTooltip(event, []));
    this.svg.addEventListener('keydown', (event) => this.onKey(event));
  }

  /**
   * @param {import('./data.js').Report} report
   * @param {import('./data.js').Series} series
   */
  replace(report, series) {
    this.report = report;
    this.series = series;
    this.width = 0;
    this.showLegend();
  }

  /** @param {number} ms */
  xOf(ms) {
    const { points } = this.series;
    const share = (ms - points[0].ms) / Math.max(points[points.length - 1].ms - points[0].ms, 1);
    return PLOT.left + share * (this.width - PLOT.left - PLOT.right);
  }

  /** @param {number} key */
  timeOf(key) {
    return this.series.points[this.series.keys[key].point].ms;
  }

  /** @param {MouseEvent} event */
  keyAt(event) {
    const x = event.clientX - this.svg.getBoundingClientRect().left;
    const distances = this.series.keys.map((_, key) => Math.abs(this.xOf(this.timeOf(key)) - x));
    return distances.indexOf(Math.min(...distances));
  }

  /** @param {number} index */
  describe(index) {
    const { report, series, unit } = this;
    const point = series.points[index];
    return [
      `${dateText(point.ms)} UTC`,
      `${report.types[report.metric].name} ${amountText(point.total, unit)}${point.rss ? `, RSS ${amountText(point.rss, 'bytes')}` : ''}`,
      ...series.charted.map((rank, place) =>
        `#${rank + 1} ${stackTitle(report, report.growth[rank].stack, 2)}: ${amountText(point.charted[place], unit)}`),
    ];
  }

  /**
   * @param {number} one
   * @param {number} other
   * @param {boolean} isSmall
   */
  choose(one, other, isSmall = false) {
    changeState({ range: one === other ? '' : `${Math.min(one, other)}-${Math.max(one, other)}`, metric: '' }, isSmall);
    this.mark(this.range);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const step = event.key === 'ArrowLeft' ? -1 : event.key === 'ArrowRight' ? 1 : 0;
    if (event.altKey || (!step && event.key !== 'Enter')) return;
    event.preventDefault();
    const last = this.series.keys.length - 1;
    const [from, to] = this.range ?? [0, last];
    if (event.shiftKey) this.choose(Math.min(Math.max(from + step, 0), to - 1), to, true);
    else this.choose(from, Math.min(Math.max(to + step, from + 1), last), true);
  }

  /** @param {[number, number] | null} range */
  mark(range) {
    const [one, other] = (range ?? [0, 0]).map((key) => this.xOf(this.timeOf(key)));
    this.marker.setAttribute('x', String(Math.min(one, other)));
    this.marker.setAttribute('width', String(Math.abs(other - one)));
  }

  showLegend() {
    const { report, series } = this;
    /** @type {(colour: string, title: Node | string, remark?: string) => HTMLElement} */
    const entry = (colour, title, remark = '') => {
      const swatch = element('i');
      swatch.style.background = colour;
      return element('li', {}, [swatch, title, element('small', {}, [remark])]);
    };
    const entries = series.charted.map((rank, place) => {
      const { stack } = report.growth[rank];
      const title = link(`#${rank + 1} ${stackTitle(report, stack, 4)}`, `legend ${rank}`, () =>
        changeState({ view: 'stacks', stack: String(stack), range: '', metric: '', search: '' }));
      return entry(AREA_COLOURS[place], title, growthTexts(report, report.growth[rank]).join(' · '));
    });
    if (report.growth.length > entries.length) entries.push(entry('var(--rest)', 'All other stacks'));
    if (series.showsRss) entries.push(entry('var(--ink)', 'RSS'));
    byId('legend').replaceChildren(...entries);
  }

  /** @param {number} floor */
  timeLabels(floor) {
    const { points } = this.series;
    const span = points[points.length - 1].ms - points[0].ms;
    const steps = Math.max(Math.floor(this.width / 170), 1);
    return Array.from({ length: steps + 1 }, (_, i) => {
      const ms = points[0].ms + (span * i) / steps;
      const text = span < 86400e3 ? dateText(ms).slice(11) : dateText(ms).slice(5, 16);
      const anchor = i === 0 ? 'start' : i === steps ? 'end' : 'middle';
      return shape('text', { x: this.xOf(ms), y: floor + 16, 'text-anchor': anchor }, [i ? text : `${text} UTC`]);
    });
  }

  draw() {
    const { points, charted, showsRss } = this.series;
    const floor = this.svg.clientHeight - PLOT.bottom;
    const peak = points.reduce((most, point) => Math.max(most, point.total, showsRss ? point.rss : 0), 1);
    const step = axisStep(peak, this.unit);
    const steps = Math.ceil(peak / step);
    /** @param {number} value */
    const yOf = (value) => floor - (Math.max(value, 0) / (steps * step)) * (floor - PLOT.top);
    /** @param {(point: import('./data.js').Point) => number} valueOf */
    const trace = (valueOf) => points.map((point) => `${this.xOf(point.ms).toFixed(1)},${yOf(valueOf(point)).toFixed(1)}`).join(' ');
    /** @type {(outline: string, fill: string) => Node} */
    const area = (outline, fill) => shape('polygon', { points: `${PLOT.left},${floor} ${outline} ${this.width - PLOT.right},${floor}`, fill });

    const grid = Array.from({ length: steps + 1 }, (_, i) => [
      shape('line', { class: 'grid', x1: PLOT.left, x2: this.width, y1: yOf(i * step), y2: yOf(i * step) }),
      shape('text', { x: PLOT.left - 8, y: yOf(i * step) + 4, 'text-anchor': 'end' }, [amountText(i * step, this.unit)]),
    ]);
    // Each area reaches from the floor, and is drawn over the taller ones.
    const areas = charted.map((_, place) =>
      area(trace((point) => point.charted.slice(0, place + 1).reduce((sum, value) => sum + value)), AREA_COLOURS[place]));
    this.marker.setAttribute('height', String(floor - PLOT.top));
    this.svg.replaceChildren(
      ...grid.flat(),
      ...this.timeLabels(floor),
      area(trace((point) => point.total), 'var(--rest)'),
      ...areas.reverse(),
      shape('polyline', { class: 'rss', points: showsRss ? trace((point) => point.rss) : '' }),
      this.marker,
    );
  }

  /** @param {import('./sums.js').Slice} slice */
  show({ range }) {
    if (this.width !== this.svg.clientWidth) {
      this.width = this.svg.clientWidth;
      this.draw();
    }
    this.range = range;
    this.mark(range);
    byId('chart-status').textContent = range
      ? `${dateText(this.timeOf(range[0]))} to ${dateText(this.timeOf(range[1]))} UTC. Click the chart to clear the range.`
      : 'Drag over the chart to see what grew in that time.';
  }
}
