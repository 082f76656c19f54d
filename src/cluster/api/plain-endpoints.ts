import type { PackedEndpoints } from '../objects.ts';
import { READY, TERMINATING } from '../packed-endpoints.ts';

/** An EndpointSlice's endpoints that need no further check. */
export class PlainEndpoints {
  readonly packed: PackedEndpoints;

  constructor(packed: PackedEndpoints) {
    this.packed = packed;
  }
}

/** Tags: of an endpoint in its slice, of the endpoint's fields, and of theirs. */
const ENDPOINT = 0x12;
const ADDRESS = 0x0a;
const CONDITIONS = 0x12;
const HOSTNAME = 0x1a;
const TARGET = 0x22;
const ZONE = 0x3a;
const IS_READY = 0x08;
const IS_TERMINATING = 0x18;
const TARGET_NAME = 0x1a;

const DOT = 0x2e;
const HYPHEN = 0x2d;
const ZERO = 0x30;
const LONGEST_LABEL = 63;
const LONGEST_NAME = 253;
const LONGEST_ENDPOINT = 8 + 2 * LONGEST_LABEL + LONGEST_NAME;
const IN_NAME = new Uint8Array(256).map((_, octet) => Number(/[a-z0-9.-]/.test(String.fromCharCode(octet))));

/** Holds fewer endpoints than a slice may have. */
const packed = Buffer.allocUnsafeSlow(32 << 10);
let bytes: Buffer = packed;
let size = 0;
/** The field that `step` has found. */
let tag = 0;
let start = 0;

/** Gives the end of the field at `at`, or `NaN` unless it is short and lies before `end`. */
function step(at: number, end: number): number {
  tag = bytes[at] as number;
  start = at + 2;
  let length = bytes[at + 1] as number;
  if ((tag & 7) === 0) return tag < 0x80 && length < 0x80 && start <= end ? start : Number.NaN;
  if (length >= 0x80) length += ((bytes[start++] as number) - 1) << 7;
  return (tag & 0x87) === 2 && length < 0x4000 && start + length <= end ? start + length : Number.NaN;
}

function packAddress(to: number, from: number, end: number): boolean {
  let at = from;
  for (let part = 0; part < 4; part++, at++) {
    const first = at;
    let value = 0;
    for (; at < end && bytes[at] !== DOT; at++) {
      const digit = (bytes[at] as number) - ZERO;
      value = value * 10 + digit;
      if (digit < 0 || digit > 9 || value > 255) return false;
    }
    if (at === first || (at - first > 1 && bytes[first] === ZERO)) return false;
    packed[to + part] = value;
  }
  return at === end + 1;
}

function packName(from: number, end: number, longest: number): boolean {
  if (end - from > longest) return false;
  packed[size++] = end - from;
  for (let at = from; at < end; at++) {
    if (IN_NAME[bytes[at] as number] === 0) return false;
    packed[size++] = bytes[at] as number;
  }
  return true;
}

function isLabel(from: number, end: number): boolean {
  for (let at = from; at < end; at++) if (bytes[at] === DOT) return false;
  return from === end || (bytes[from] !== HYPHEN && bytes[end - 1] !== HYPHEN);
}

function packEndpoint(from: number, end: number): boolean {
  let flags = READY;
  let hasAddress = false;
  let host = 0;
  let hostEnd = 0;
  let pod = 0;
  let podEnd = 0;
  let zone = 0;
  let zoneEnd = 0;
  for (let at = from, seen = 0; at < end; ) {
    at = step(at, end);
    const field = tag;
    // The API server writes fields in order, and one that came twice would replace the first.
    if (Number.isNaN(at) || (field & 7) !== 2 || field <= seen) return false;
    seen = field;
    if (field === ADDRESS) hasAddress = packAddress(size + 1, start, at);
    else if (field === HOSTNAME) {
      host = start;
      hostEnd = at;
    } else if (field === ZONE) {
      zone = start;
      zoneEnd = at;
    } else if (field === CONDITIONS || field === TARGET) {
      for (let inner = start; inner < at; ) {
        inner = step(inner, at);
        if (Number.isNaN(inner) || (tag & 7) !== (field === TARGET ? 2 : 0)) return false;
        const flag = tag === IS_READY ? READY : tag === IS_TERMINATING ? TERMINATING : 0;
        if (tag === TARGET_NAME) {
          pod = start;
          podEnd = inner;
        } else flags = bytes[inner - 1] === 0 ? flags & ~flag : flags | flag;
      }
    }
  }
  packed[size] = flags;
  size += 5;
  return (
    hasAddress &&
    isLabel(host, hostEnd) &&
    packName(host, hostEnd, LONGEST_LABEL) &&
    packName(pod, podEnd, LONGEST_NAME) &&
    packName(zone, zoneEnd, LONGEST_LABEL)
  );
}

/**
 * Packs a slice's endpoints straight from its protobuf, if each has one IPv4 address and plain names, as a
 * controller writes them. Making objects of them first takes a third of a large cluster's start.
 */
export function readPlainEndpoints(slice: Buffer, from: number, end: number): PlainEndpoints | undefined {
  bytes = slice;
  size = 0;
  let isPlain = true;
  for (let at = from; isPlain && at < end; ) {
    at = step(at, end);
    isPlain = !Number.isNaN(at) && (tag & 7) === 2 && size + LONGEST_ENDPOINT < packed.length;
    if (isPlain && tag === ENDPOINT) isPlain = packEndpoint(start, at);
  }
  bytes = packed;
  return isPlain ? new PlainEndpoints(packed.toString('latin1', 0, size) as PackedEndpoints) : undefined;
}
