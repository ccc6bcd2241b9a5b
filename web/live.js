// What `heapsnap serve` adds to the page: the choice of what to load, and newer data as it comes.
// src/serve/http/page.c answers the address's query.
import { readReport } from './data.js';
import { button, byId, fill, setText, showChoices } from './dom.js';
import { keyTime } from './slice.js';
import { LOAD_KEYS, readState, stateText } from './state.js';
import { dateText, spanText } from './words.js';

/**
 * @typedef {import('./data.js').Live} Live
 * @typedef {import('./state.js').State} State
 */

const WINDOWS = [['', 'All that is stored'], ['5m', 'Last 5 minutes'], ['1h', 'Last hour'], ['6h', 'Last 6 hours'],
  ['1d', 'Last day'], ['7d', 'Last 7 days']];
const REST_FACTOR = 20; // so that an open page takes a twentieth of a core from the server
const TICK_MS = 250;
const LATE_MS = 5e3; // an answer or a profile that is this late gets a warning
const GIVE_UP_MS = 125e3; // just after the server would

/** @type {(live: Live) => number} */
const refreshMs = ({ everyMs, costMs }) => 1e3 * Math.ceil(Math.min(Math.max(everyMs, costMs * REST_FACTOR, 2e3), 60e3) / 1e3);

/** @type {(live: Live, state: State) => boolean} */
const isPast = ({ versions }, { to, version }) => to !== '' || (version !== '' && version !== versions[0]);

/** @type {(state: State) => boolean} */
const isPaused = ({ live, range, zoom, stack }) => (live ? live === 'off' : Boolean(range || zoom || (stack && stack !== 'none')));

/**
 * @param {Live} live
 * @param {import('./slice.js').View} view
 */
export function showLiveControls(live, { state, slice: { series, range } }) {
  const anew = { range: '', zoom: '', stack: '' };
  const zoomed = state.from || state.to ? [state.from, state.to].map((ms) => (ms ? dateText(Number(ms)) : '…')).join(' to ') : '';
  const shown = state.version || (state.base ? live.versions[0] : '');
  /** @type {(other: string, title: string) => string[][]} */
  const versionsBut = (other, title) => live.versions.filter((name) => live.versions.length > 1 && name !== other).map((name) => [name, title + name]);
  byId('live').hidden = false;
  showChoices('live-type', live.types.map((type) => [type, type]), state.type || live.type, (type) => ({ ...anew, type, metric: '' }));
  showChoices('live-window', state.base ? [] : WINDOWS, zoomed || state.last, (last) => ({ range: '', last, from: '', to: '' }));
  showChoices('live-version', [...(state.base ? [] : [['', 'All versions']]), ...versionsBut(state.base, 'Version ')], shown, (version) => ({ ...anew, version }));
  showChoices('live-base', [['', state.base ? 'No comparison' : 'Compare with…'], ...versionsBut(shown || live.versions[0], 'Against version ')],
    state.base, (base) => ({ ...anew, base }));

  const [from, to] = series && range ? range.map((key) => String(keyTime(series, key))) : [];
  fill(byId('live-buttons'), [
    from && button('Zoom to the range', { from, to, last: '', range: '', end: '' }, { id: 'live-zoom', title: 'Load more profiles from that time' }),
    !isPast(live, state) && button(isPaused(state) ? 'Resume' : 'Pause', { live: isPaused(state) ? 'on' : 'off' }, { id: 'live-pause' }),
  ]);
}

/**
 * Loads what the state asks for, and newer data while that is not paused.
 * @param {Live} live
 * @param {(report: import('./data.js').Report) => void} show
 */
export function followServer(live, show) {
  const choice = () => stateText(readState(), LOAD_KEYS);
  let loaded = { choice: choice(), at: Date.now() };
  let asked = { ...loaded, request: new AbortController(), isOpen: false };
  let failure = '';

  const load = async () => {
    asked.request.abort();
    asked = { choice: choice(), at: Date.now(), request: new AbortController(), isOpen: true };
    const own = asked;
    try {
      // Not a relative address: one with a password in it cannot be fetched.
      const response = await fetch(location.origin + location.pathname + location.search, { signal: own.request.signal });
      const text = await response.text();
      if (!response.ok) throw new Error(text.trim());
      const report = await readReport(new DOMParser().parseFromString(text, 'text/html'));
      if (own !== asked) return;
      failure = '';
      // A button that is made anew in the middle of a click would lose it.
      const isInUse = isPaused(readState()) || document.querySelector('body :active') !== null;
      if (report.live && (own.choice !== loaded.choice || !isInUse)) {
        live = report.live;
        loaded = { choice: own.choice, at: Date.now() };
        show(report);
      }
    } catch (error) {
      if (own === asked) failure = error instanceof Error ? error.message : String(error);
    } finally {
      own.isOpen = false;
    }
  };

  const tick = () => {
    const state = readState();
    const isCurrent = choice() === loaded.choice;
    const wantsNewer = !isCurrent || !(isPaused(state) || isPast(live, state) || document.hidden);
    const waitedMs = Date.now() - asked.at;
    if (choice() !== asked.choice || (wantsNewer && waitedMs >= (asked.isOpen ? GIVE_UP_MS : refreshMs(live)))) load();

    const isSilent = failure !== '' || (asked.isOpen && Date.now() - asked.at > LATE_MS + 4 * live.costMs);
    const isStale = (live.ageMs ?? 0) > 2 * (live.everyMs + LATE_MS);
    const warning = isSilent
      ? `heapsnap does not answer${failure && ` (${failure})`}. ${isCurrent ? '' : 'This is still your earlier choice. '}${wantsNewer ? 'The page keeps trying.' : ''}`
      : live.trouble || (isStale ? `No new profile is being stored, though one is due every ${spanText(live.everyMs)}.` : '');
    const mode = isPaused(state) ? 'Paused while you look' : warning ? 'Not up to date' : `Live: it refreshes every ${spanText(refreshMs(live))}`;
    const age = live.ageMs === undefined ? '' : ` The data is ${spanText(1e3 * Math.round(Math.max(live.ageMs + Date.now() - loaded.at, 0) / 1e3))} old.`;
    setText('live-warning', warning);
    setText('live-status', !isCurrent && !isSilent ? 'Loading…' : isCurrent && isPast(live, state) ? 'This is the past, so it does not refresh.' : `${mode}.${age}`);
  };
  setInterval(tick, TICK_MS);
  addEventListener('popstate', tick);
  tick();
}
