// Reads the report that src/format/html.c put in the page.

/**
 * @typedef {{ms: number, rss: number, total: number, charted: number[]}} Point
 * @typedef {{point: number, previous: number}} Key a snapshot at which every stack's value is known
 * @typedef {{showsRss: boolean, trends: string[], charted: number[], keys: Key[], points: Point[]}} Series
 *
 * @typedef {object} Description
 * @property {string} title
 * @property {string} headline
 * @property {boolean} isDiff
 * @property {number} metric
 * @property {{name: string, unit: string}[]} types
 * @property {string[]} notes
 * @property {string[]} strings
 * @property {string[]} labels
 * @property {Series} [series]
 *
 * @typedef {{name: number, file: number, line: number, module: number, inlined: boolean}} Line
 * @typedef {{stack: number, trend: number, perHour: number, history: Float64Array}} Growth
 *
 * @typedef {object} Stacks
 * @property {number} count
 * @property {Line[]} lines
 * @property {Uint16Array | Uint32Array} frames the lines of all stacks, each innermost first
 * @property {Uint16Array | Uint32Array} names the function of each of those frames
 * @property {Uint32Array} starts where each stack's frames start, and where the last one's end
 * @property {(number[] | undefined)[]} stackLabels
 * @property {Float64Array[]} values by type, then by stack
 * @property {Growth[]} growth by rank
 *
 * @typedef {object} Live what a server says of the page that it sends
 * @property {string} type
 * @property {string[]} types
 * @property {string[]} versions the newest first
 * @property {number} everyMs
 * @property {string} trouble why nothing is being recorded
 * @property {string} whyEmpty
 * @property {string} compared
 * @property {string} base
 *
 * @typedef {Description & Stacks & {live: Live | null}} Report
 */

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

/** @param {NumberReader} reader */
function readLocations(reader) {
  /** @type {Line[]} */
  const lines = [];
  const firstLines = new Uint32Array(reader.number() + 1);
  for (let location = 1; location < firstLines.length; location++) {
    const module = reader.number();
    for (let left = reader.number(); left > 0; left--) {
      lines.push({ name: reader.number(), file: reader.number(), line: reader.number(), module, inlined: left > 1 });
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
 * @param {NumberReader} reader
 * @param {number} count
 */
function readValues(reader, count) {
  const values = new Float64Array(count);
  for (let i = 0; i < count; i++) values[i] = reader.signed();
  return values;
}

/**
 * @param {NumberReader} reader
 * @param {number} keys
 */
function readGrowth(reader, keys) {
  return Array.from({ length: reader.number() }, () => {
    const growth = { stack: reader.number(), trend: reader.number(), perHour: reader.signed(), history: new Float64Array(keys) };
    for (let key = 0, value = 0; key < keys; key++) growth.history[key] = value += reader.signed();
    return growth;
  });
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
  const { lines, firstLines } = readLocations(reader);
  const count = reader.number();
  const frameReader = new FrameReader(reader, lines, firstLines);
  const { frames, names } = frameReader;
  const starts = new Uint32Array(count + 1);
  for (let stack = 0; stack < count; stack++) starts[stack + 1] = frameReader.readStack(starts[stack]);
  const stackLabels = Array.from({ length: count }, () => {
    const length = reader.number();
    return length ? Array.from({ length }, () => reader.number()) : undefined;
  });
  const values = description.types.map(() => readValues(reader, count));
  const growth = description.series ? readGrowth(reader, description.series.keys.length) : [];
  return { ...description, count, lines, frames, names, starts, stackLabels, values, growth, live: JSON.parse(textOf('server') || 'null') };
}

/**
 * `file.c:12`, or else the module.
 * @param {Report} report
 * @param {Line} line
 */
export function placeText(report, line) {
  const path = report.strings[line.file && line.line ? line.file : line.module];
  const name = path.slice(path.lastIndexOf('/') + 1);
  return line.file && line.line ? `${name}:${line.line}${line.inlined ? ', inlined' : ''}` : name;
}

/**
 * @param {Report} report
 * @param {number} stack
 * @param {number} most frames
 */
export function stackTitle(report, stack, most) {
  const start = report.starts[stack];
  const names = report.names.subarray(start, Math.min(start + most, report.starts[stack + 1]));
  return Array.from(names, (name) => report.strings[name]).join(' < ');
}
