// What `heapsnap serve` adds to the page: the choice of what to load, and newer data as it comes.
// The choice lives in the URL's query, and src/serve/http/page.c answers it.
import { dateText } from './amounts.js';
import { readReport } from './data.js';
import { byId } from './dom.js';
import { readState } from './state.js';

const WINDOWS = [['', 'All that is stored'], ['5m', 'Last 5 minutes'], ['1h', 'Last hour'], ['6h', 'Last 6 hours'],
  ['1d', 'Last day'], ['7d', 'Last 7 days']];
const LEAST_REST_MS = 2000;
const REST_FACTOR = 20; // so that an open page takes a twentieth of a core from the server
const PAUSE_CHECK_MS = 500;

/** @param {Record<string, string>} changes an empty value takes the field away */
function loadWith(changes) {
  const fields = { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes };
  const { view, search, invert, theme } = readState();
  /** @param {Record<string, string>} entries */
  const joined = (entries) => new URLSearchParams(Object.entries(entries).filter(([, value]) => value));
  location.assign(`${location.pathname}?${joined(fields)}#${joined({ view, search, invert, theme })}`);
}

/**
 * @param {string} id
 * @param {string[][]} choices values and their texts
 * @param {string} chosen
 */
function fillChoices(id, choices, chosen) {
  const select = /** @type {HTMLSelectElement} */ (byId(id));
  const all = choices.some(([value]) => value === chosen) ? choices : [...choices, [chosen, chosen]];
  if (select === document.activeElement) return;
  select.replaceChildren(...all.map(([value, text]) => new Option(text, value, false, value === chosen)));
  select.hidden = all.length < 2;
}

/** @param {import('./data.js').Live} live */
function showChoices(live) {
  const query = new URLSearchParams(location.search);
  const [from, to] = [query.get('from'), query.get('to')].map((ms) => (ms ? dateText(Number(ms)) : '…'));
  const isZoomed = query.has('from') || query.has('to');
  const versions = live.versions.length > 1 ? live.versions : [];
  fillChoices('live-type', live.types.map((type) => [type, type]), live.type);
  fillChoices('live-window', isZoomed ? [...WINDOWS, ['zoomed', `${from} to ${to}`]] : WINDOWS,
    isZoomed ? 'zoomed' : query.get('last') ?? '');
  fillChoices('live-version', [['', live.base ? 'The newest version' : 'All versions'], ...versions.map((name) => [name, name])],
    query.get('version') ?? '');
  fillChoices('live-base', [['', 'Compare with…'], ...versions.map((name) => [name, `against ${name}`])], query.get('base') ?? '');
  byId('live-window').hidden = query.has('base');
}

// These parts of the state are numbers that hold only for the data in hand.
function isBeingStudied() {
  const { range, zoom, stack } = readState();
  return Boolean(range || zoom || stack || document.querySelector('#chart:active, #stacks-view:hover, #stacks-view:focus-within'));
}

export class LiveView {
  /**
   * @param {import('./data.js').Live} live
   * @param {(report: import('./data.js').Report) => void} replace
   */
  constructor(live, replace) {
    this.live = live;
    this.replace = replace;
    this.loadedMs = Date.now();
    this.failure = '';
    this.isFixed = new URLSearchParams(location.search).has('to');
    /** @type {number[]} */
    this.rangeMs = [];

    /** @type {(id: string, changesOf: (value: string) => Record<string, string>) => void} */
    const onChoice = (id, changesOf) => byId(id).addEventListener('change', () =>
      loadWith(changesOf(/** @type {HTMLSelectElement} */ (byId(id)).value)));
    onChoice('live-type', (type) => ({ type }));
    onChoice('live-window', (last) => ({ last, from: '', to: '' }));
    onChoice('live-version', (version) => ({ version }));
    onChoice('live-base', (base) => ({ base }));
    byId('live-zoom').addEventListener('click', () =>
      loadWith({ from: String(this.rangeMs[0]), to: String(this.rangeMs[1]), last: '' }));
    byId('live').hidden = false;
    showChoices(live);
    if (!this.isFixed) this.restAfter(performance.now());
  }

  /** @param {number} tookMs */
  restAfter(tookMs) {
    setTimeout(() => this.refresh(), Math.max(Math.min(this.live.everyMs, 60e3), LEAST_REST_MS, Math.min(tookMs * REST_FACTOR, 60e3)));
  }

  async refresh() {
    if (document.hidden || isBeingStudied()) {
      this.showStatus();
      setTimeout(() => this.refresh(), PAUSE_CHECK_MS);
      return;
    }
    const before = performance.now();
    try {
      // Not a relative address: one with a password in it cannot be fetched.
      const response = await fetch(location.origin + location.pathname + location.search);
      const text = await response.text();
      if (!response.ok) throw new Error(text);
      const report = await readReport(new DOMParser().parseFromString(text, 'text/html'));
      this.failure = '';
      if (report.live && !isBeingStudied()) {
        this.live = report.live;
        this.loadedMs = Date.now();
        showChoices(report.live);
        this.replace(report);
      }
    } catch (error) {
      this.failure = error instanceof Error ? error.message : String(error);
    }
    this.showStatus();
    this.restAfter(performance.now() - before);
  }

  showStatus() {
    const asOf = `as of ${dateText(this.loadedMs).slice(11)} UTC`;
    const status = byId('live-status');
    status.classList.toggle('grown', Boolean(this.failure || this.live.trouble));
    if (this.failure) status.textContent = `heapsnap does not answer (${this.failure}); this is ${asOf}`;
    else if (this.live.trouble) status.textContent = `Not recording: ${this.live.trouble}`;
    else if (this.isFixed) status.textContent = 'A time in the past';
    else status.textContent = isBeingStudied() ? `Held while you look, ${asOf}` : `Live, ${asOf}`;
  }

  /** @param {import('./sums.js').Slice} slice */
  show({ report: { series }, range }) {
    this.rangeMs = series && range ? range.map((key) => series.points[series.keys[key].point].ms) : [];
    byId('live-zoom').hidden = !range;
    this.showStatus();
  }
}
