// Reads the report that src/format/html.c put in the page.
import { shortName } from './words.js';

/**
 * @typedef {{ms: number, rss: number, total: number, charted: number[], isRestart?: boolean}} Point
 * @typedef {{point: number, previous: number}} Key a profile at which every stack's value is known
 * @typedef {{isTimed: boolean, countsOn: boolean, charted: number[], keys: Key[], points: Point[]}} Series
 *   it counts on if each profile has everything since its recording began
 * @typedef {{rank: number, stack: number, trend: number, perHour: number, history: Float64Array}} Growth
 *
 * @typedef {object} Metric
 * @property {string} name
 * @property {string} unit
 * @property {number} baseTotal
 * @property {Series} [series]
 * @property {Float64Array} values by stack
 * @property {() => Growth[]} growth by rank
 *
 * @typedef {object} Description
 * @property {string} title
 * @property {string} compared the sides of a diff, or empty
 * @property {string} base
 * @property {number} spanMs how long the values were gathered for, or 0
 * @property {number} metric
 * @property {Metric[]} types
 * @property {string[]} trends
 * @property {string[]} notes
 * @property {string[]} strings
 * @property {string[]} labels
 *
 * @typedef {{name: number, file: number, line: number, module: number, inlined: boolean, hash: number}} Line
 *
 * @typedef {object} Stacks
 * @property {number} count
 * @property {Line[]} lines
 * @property {Uint16Array | Uint32Array} frames the lines of all stacks, each innermost first
 * @property {Uint16Array | Uint32Array} names the function of each of those frames
 * @property {Uint32Array} starts where each stack's frames start, and where the last one's end
 * @property {Uint32Array} owns where each stack's first frame of the program's own code is
 * @property {(number[] | undefined)[]} stackLabels
 *
 * @typedef {object} Live what a server says of the page that it sends
 * @property {string} type
 * @property {string[]} types
 * @property {string[]} versions the newest first
 * @property {number} [ageMs] of the newest profile
 * @property {number} costMs the CPU time that the page took
 * @property {number} everyMs
 * @property {string} trouble why nothing is being recorded or stored
 * @property {string} whyEmpty
 *
 * @typedef {{function: string, file: string | null, line: number | null, inferred: boolean}} Site
 * @typedef {{kind: string, bytes: number, growth_bytes_per_s: number, site: Site | null} &
 *   Record<'what' | 'holder' | 'advice' | 'evidence', string | null>} Finding
 *
 * @typedef {object} Why
 * @property {{text: string, watchedMs: number, growth: number[]}} watch the growth is at even steps
 * @property {{findings: Finding[], total_bytes: number, unexplained_bytes: number, warnings: string[]}} answer
 *
 * @typedef {Description & Stacks & {live: Live | null, why: Why | null}} Report
 */

const GATE_MODULE = 'memfd:heapsnap-gate';
export const GATE_NAME = "[heapsnap's own gate]";

/**
 * @param {string} text
 * @param {number} hash of what went before
 */
export function hashOf(text, hash = 0x811c9dc5) {
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
}

class NumberReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  number() {
    return this.bytes[this.at] < 0x80 ? this.bytes[this.at++] : this.longNumber();
  }

  longNumber() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 0x7f) * scale;
      if (!(byte & 0x80)) return value;
    }
  }

  signed() {
    const first = this.bytes[this.at++];
    const size = ((first >> 1) & 0x3f) + (first & 0x80 ? this.number() * 64 : 0);
    return first & 1 ? -size : size;
  }
}

/** @param {string} base64 */
async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream('gzip'));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * @param {NumberReader} reader
 * @param {string[]} strings
 */
function readLocations(reader, strings) {
  const gate = strings.push(GATE_NAME) - 1;
  /** @type {Line[]} */
  const lines = [];
  const firstLines = new Uint32Array(reader.number() + 1);
  for (let location = 1; location < firstLines.length; location++) {
    const module = reader.number();
    for (let left = reader.number(); left > 0; left--) {
      const [name, file, line] = [reader.number(), reader.number(), reader.number()];
      const hash = hashOf(strings[name], hashOf(strings[file], hashOf(strings[module]) + line));
      lines.push({ name: strings[name].startsWith(GATE_MODULE) ? gate : name, file, line, module, inlined: left > 1, hash });
    }
    firstLines[location] = lines.length;
  }
  return { lines, firstLines };
}

/** A frame is its place among the known callers of the frame before, or a zero and a new caller. */
class FrameReader {
  /**
   * @param {NumberReader} reader
   * @param {Line[]} lines
   * @param {Uint32Array} firstLines by location
   */
  constructor(reader, lines, firstLines) {
    this.reader = reader;
    this.firstLines = firstLines;
    this.lineNames = Uint32Array.from(lines, (line) => line.name);
    const largest = this.lineNames.reduce((most, name) => Math.max(most, name), lines.length);
    const Indexes = largest < 2 ** 16 ? Uint16Array : Uint32Array;
    this.frames = new Indexes(reader.number());
    this.names = new Indexes(this.frames.length);

    let callers = 0;
    this.firstCallers = firstLines.map(() => {
      const first = callers;
      callers += reader.number();
      return first;
    });
    this.nextCallers = this.firstCallers.slice();
    this.callers = new Uint32Array(callers);
  }

  /**
   * Returns where the next stack starts.
   * @param {number} at
   */
  readStack(at) {
    const { reader, firstLines, lineNames, frames, names, firstCallers, nextCallers, callers } = this;
    for (let left = reader.number(), location = -1; left > 0; left--) {
      const place = reader.number();
      if (place) location = callers[firstCallers[location + 1] + place - 1];
      else location = callers[nextCallers[location + 1]++] = reader.number();
      for (let line = firstLines[location], end = firstLines[location + 1]; line < end; line++) {
        frames[at] = line;
        names[at++] = lineNames[line];
      }
    }
    return at;
  }
}

/**
 * Passes over the stacks' histories, and returns a function that reads them once they are wanted.
 * @param {NumberReader} outer
 * @param {number} keys
 */
function deferGrowth(outer, keys) {
  const length = outer.number();
  const reader = new NumberReader(outer.bytes.subarray(outer.at, (outer.at += length)));
  /** @type {Growth[] | undefined} */
  let all;
  const read = () => {
    const count = reader.number();
    const histories = new Float64Array(count * keys);
    return Array.from({ length: count }, (_, rank) => {
      const [stack, trend, perHour] = [reader.number(), reader.number(), reader.signed()];
      const history = histories.subarray(rank * keys, (rank + 1) * keys);
      for (let key = 0, value = 0; key < keys; key++) history[key] = value += reader.signed();
      return { rank, stack, trend, perHour, history };
    });
  };
  return () => (all ??= read());
}

/**
 * @param {Document} page
 * @returns {Promise<Report>}
 */
export async function readReport(page) {
  /** @param {string} id */
  const textOf = (id) => page.getElementById(id)?.textContent ?? '';
  /** @type {Description} */
  const description = JSON.parse(textOf('description'));
  const reader = new NumberReader(await unpack(textOf('numbers')));
  const { lines, firstLines } = readLocations(reader, description.strings);
  const count = reader.number();
  const frameReader = new FrameReader(reader, lines, firstLines);
  const { frames, names } = frameReader;
  const starts = new Uint32Array(count + 1);
  for (let stack = 0; stack < count; stack++) starts[stack + 1] = frameReader.readStack(starts[stack]);
  const stackLabels = Array.from({ length: count }, () => {
    const length = reader.number();
    return length ? Array.from({ length }, () => reader.number()) : undefined;
  });
  const owns = starts.map((start, stack) => (stack < count ? start + reader.number() : start));
  for (const type of description.types) {
    type.values = new Float64Array(count).map(() => reader.signed());
    type.growth = type.series ? deferGrowth(reader, type.series.keys.length) : () => [];
  }
  const [live, why] = ['server', 'why'].map((id) => JSON.parse(textOf(id) || 'null'));
  return { ...description, count, lines, frames, names, starts, owns, stackLabels, live, why };
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf('/') + 1);
}

/**
 * `file.c:12`, or else the module.
 * @param {Report} report
 * @param {Line} line
 */
export function placeText({ strings }, { file, line, module, inlined }) {
  return file && line ? `${baseName(strings[file])}:${line}${inlined ? ', inlined' : ''}` : baseName(strings[module]);
}

/**
 * It starts at the program's own code.
 * @param {Report} report
 * @param {number} stack
 * @param {number} most frames
 */
export function stackTitle({ names, starts, owns, strings }, stack, most) {
  const shown = names.subarray(owns[stack], Math.min(owns[stack] + most, starts[stack + 1]));
  return Array.from(shown, (name) => shortName(strings[name]).replace(/(?<=[^\s:.])\([^()]+\)( const)?$/, '')).join(' ← ');
}

/**
 * The line at which its title starts.
 * @param {Report} report
 * @param {number} stack
 */
export function stackPlace(report, stack) {
  return placeText(report, report.lines[report.frames[report.owns[stack]]]);
}

/**
 * The same for that stack in any report. It is two hashes, since one would not tell 100,000 apart.
 * @param {Report} report
 * @param {number} stack
 */
export function stackId({ lines, frames, starts, labels, stackLabels }, stack) {
  let one = hashOf(stackLabels[stack]?.map((label) => labels[label]).join() ?? '');
  let other = one;
  for (let at = starts[stack]; at < starts[stack + 1]; at++) {
    const { hash } = lines[frames[at]];
    one = Math.imul(one ^ hash, 0x01000193);
    other = Math.imul((other >>> 15) + (other << 17) + hash, 0x9e3779b1);
  }
  return (one >>> 0).toString(36) + (other >>> 0).toString(36);
}
