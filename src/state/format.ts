import { crc32 } from 'node:zlib';
import { decodeFrame, FrameSplitter } from '../base/json-frames.ts';
import type { Entry } from '../base/saved-state.ts';

/**
 * A state file is a header, the frames that were written with it, and the frames appended since. A frame holds
 * entries, and a later entry replaces an earlier one. An append counts only once the header says so, and the
 * header lies within one page, which a dying process writes whole or not at all.
 */

export const FORMAT_VERSION = 1;
export const HEADER_SIZE = 512;
const MAGIC = 'truename-state';

export interface Header {
  /** A hash. */
  readonly origin: string;
  /** Where the appended frames begin, and where the last one ends. */
  readonly appendedAt: number;
  readonly size: number;
  readonly note: unknown;
}

/** One line: the magic word, the version, a CRC-32 of the frames and then of the JSON, and the JSON. */
export function encodeHeader(header: Header, checksumOfFrames: number): Buffer {
  const json = JSON.stringify(header);
  const line = `${MAGIC} ${FORMAT_VERSION} ${crc32(json, checksumOfFrames)} ${json}`;
  return Buffer.from(`${line.padEnd(HEADER_SIZE - 1)}\n`);
}

/** @throws Error that says in a few words what is wrong. */
export function checkedHeader(file: Buffer): Header {
  const line = file.toString('latin1', 0, HEADER_SIZE).trimEnd();
  const [, version, checksum, json = ''] = new RegExp(`^${MAGIC} (\\d+) (\\d+) (\\{.*\\})$`).exec(line) ?? [];
  const [, claimed = FORMAT_VERSION] = new RegExp(`^${MAGIC} (\\d{1,9})\\s`).exec(line) ?? [];
  if (Number(claimed) !== FORMAT_VERSION) throw new Error(`it has the unknown format version ${claimed}`);
  const size = Number(/"size":(\d+)/.exec(json)?.[1]);
  const isWhole = version && size <= file.length;
  if (!isWhole || crc32(json, crc32(file.subarray(HEADER_SIZE, size))) !== Number(checksum))
    throw new Error('it is torn or damaged');
  return JSON.parse(json);
}

/** Newest first, so that only the keys of appended entries have to be remembered. */
export function* entriesOf<V>(file: Buffer, { appendedAt, size }: Header): Generator<Entry<V>> {
  const framesIn = (start: number, end: number): Buffer[] => [
    ...new FrameSplitter().bodiesIn(file.subarray(start, end)),
  ];
  const replaced = new Set<string>();
  for (const frame of framesIn(appendedAt, size).reverse()) {
    for (const [key, value] of decodeFrame<Entry<V | null>>(frame)) {
      if (!replaced.has(key) && value !== null) yield [key, value];
      replaced.add(key);
    }
  }
  for (const frame of framesIn(HEADER_SIZE, appendedAt)) {
    for (const [key, value] of decodeFrame<Entry<V | null>>(frame))
      if (!replaced.has(key) && value !== null) yield [key, value];
  }
}
