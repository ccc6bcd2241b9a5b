// Reads as much of a pprof file as the stand-ins judge, with none of heapsnap's code.
import { gunzipSync } from 'node:zlib';

/**
 * @typedef {{values: number[], labels: number}} Sample
 * @typedef {{bytes: number, types: string[], samples: Sample[], timeMs: number, durationMs: number}} Profile
 */

class Reader {
  at = 0;

  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  get hasMore() {
    return this.at < this.bytes.length;
  }

  varint() {
    let value = 0n;
    for (let shift = 0n, byte = 128; byte >= 128; shift += 7n) {
      byte = this.bytes.readUInt8(this.at++);
      value |= BigInt(byte & 127) << shift;
    }
    return Number(BigInt.asIntN(64, value));
  }
}

/** @param {Buffer} bytes */
function readMessage(bytes) {
  /** @type {[number, number | Buffer][]} */
  const fields = [];
  for (const reader = new Reader(bytes); reader.hasMore;) {
    const [tag, value] = [reader.varint(), reader.varint()];
    if (tag % 8 !== 0 && tag % 8 !== 2) throw new Error(`wire type ${tag % 8}`);
    fields.push([tag >> 3, tag % 8 ? bytes.subarray(reader.at, (reader.at += value)) : value]);
  }
  /** @param {number} wanted */
  const all = (wanted) => fields.filter(([field]) => field === wanted).map(([, value]) => value);
  return {
    /** @param {number} field */
    parts: (field) => all(field).filter((value) => typeof value !== 'number'),
    /** @param {number} field */
    numbers: (field) => all(field).flatMap((value) => {
      if (typeof value === 'number') return [value];
      const packed = [];
      for (const reader = new Reader(value); reader.hasMore;) packed.push(reader.varint());
      return packed;
    }),
  };
}

/** @type {(gzipped: Buffer) => Profile} */
export function readProfile(gzipped) {
  const bytes = gunzipSync(gzipped);
  const top = readMessage(bytes);
  const strings = top.parts(6).map(String);
  return {
    bytes: bytes.length,
    types: top.parts(1).map((type) => strings[readMessage(type).numbers(1)[0]]),
    samples: top.parts(2).map(readMessage).map((sample) => ({ values: sample.numbers(2), labels: sample.parts(3).length })),
    timeMs: (top.numbers(9)[0] ?? 0) / 1e6,
    durationMs: (top.numbers(10)[0] ?? 0) / 1e6,
  };
}
