import type { Random } from '../base/random.ts';
import {
  Flag,
  HEADER_SIZE,
  MAX_MESSAGE_SIZE,
  MAX_NAME_SIZE,
  MIN_UDP_SIZE,
  OPT_SIZE,
  Rcode,
  RecordType,
} from '../wire/constants.ts';
import { RECORD_FIELDS_SIZE } from '../wire/writer.ts';
import { EXPIRES_AT, Half, IMAGE_HEADER_SIZE, type ImageMemory, RUN_HALVES, Word } from './image.ts';
import { copyOctets, viewOf } from './octets.ts';
import { DNSSEC_OK, type Request } from './request.ts';

/** What fits in one IPv4 datagram. */
const MAX_UDP_PAYLOAD = 65_507;
/** `cut` reads this much of the first record that does not fit. */
const MAX_RECORD_HEAD = MAX_NAME_SIZE + RECORD_FIELDS_SIZE;
/** Beyond this, Buffer's native copy is worth its call. */
const SHORT_COPY = 256;

/** Makes one client's reply from an image: its ID, letter case, TTLs, address order, size and OPT record. */
export class Renderer {
  /** These describe the latest reply, as `Exchange` defines them. */
  bufferSize = 0;
  replySize = 0;
  truncated = false;
  readonly #random: Random;
  #output: Buffer = Buffer.alloc(0);
  #view = viewOf(this.#output);

  constructor(random: Random) {
    this.#random = random;
  }

  /** Writes at `to` in `output`, which has room for the largest message, and returns the length. */
  render(
    memory: ImageMemory,
    image: number,
    request: Request,
    overTcp: boolean,
    serial: number,
    now: number,
    output: Buffer,
    to: number,
  ): number {
    if (output !== this.#output) {
      this.#output = output;
      this.#view = viewOf(output);
    }
    const out = this.#view;
    const { view, halves, words } = memory;
    const half = image >>> 1;
    const message = image + (words[(image >>> 2) + Word.MESSAGE] as number);
    const messageSize = halves[half + Half.MESSAGE_SIZE] as number;
    const recordsStart = HEADER_SIZE + request.questionSize;
    const ednsSize = Math.max(
      Math.min(request.udpSize, halves[half + Half.MAX_UDP_SIZE] as number),
      MIN_UDP_SIZE,
    );
    this.bufferSize = overTcp ? MAX_MESSAGE_SIZE : ednsSize;
    this.replySize = words[(image >>> 2) + Word.UNCOMPRESSED_SIZE] as number;
    const limit = overTcp ? MAX_MESSAGE_SIZE : Math.min(ednsSize, MAX_UDP_PAYLOAD);
    // What cannot be sent is not touched, so a truncated reply costs no more than a small one.
    const needed = Math.min(messageSize, limit + MAX_RECORD_HEAD);
    this.#patch(memory, image, message, needed, serial, now);
    if (needed <= SHORT_COPY) copyOctets(view, message, out, to, needed);
    else memory.bytes.copy(output, to, message, message + needed);
    copyOctets(request.view, request.start + HEADER_SIZE, out, to + HEADER_SIZE, request.questionSize);
    out.setUint16(to, request.id);

    let optionsSize = halves[half + Half.OPTIONS_SIZE] as number;
    if (recordsStart + OPT_SIZE + optionsSize > limit) optionsSize = 0;
    const room = request.hasEdns ? limit - OPT_SIZE - optionsSize : limit;
    let size = messageSize;
    if (size > room) size = cut(out, to, recordsStart, halves[half + Half.ESSENTIAL_SIZE] as number, room);
    this.truncated = ((output[to + 2] as number) & (Flag.TC >>> 8)) !== 0;

    const extendedRcode = halves[half + Half.EXTENDED_RCODE] as number;
    if (!request.hasEdns) {
      if (extendedRcode !== 0) output[to + 3] = ((output[to + 3] as number) & 0xf0) | Rcode.SERVFAIL;
      return size;
    }
    const opt = to + size;
    output[opt] = 0;
    out.setUint16(opt + 1, RecordType.OPT);
    out.setUint16(opt + 3, ednsSize);
    out.setUint16(opt + 5, extendedRcode << 8);
    out.setUint16(opt + 7, request.bits & DNSSEC_OK ? 0x8000 : 0);
    out.setUint16(opt + 9, optionsSize);
    copyOctets(view, message + messageSize, out, opt + OPT_SIZE, optionsSize);
    out.setUint16(to + 10, out.getUint16(to + 10) + 1);
    return size + OPT_SIZE + optionsSize;
  }

  /** Brings the first `size` octets of the image's own message up to date. No patch depends on an earlier one. */
  #patch(
    memory: ImageMemory,
    image: number,
    message: number,
    size: number,
    serial: number,
    now: number,
  ): void {
    const { view, halves } = memory;
    const half = image >>> 1;
    const serialOffset = halves[half + Half.SERIAL_OFFSET] as number;
    if (serialOffset !== 0) view.setUint32(message + serialOffset, serial);

    const ttls = half + IMAGE_HEADER_SIZE / 2 + 4 * (halves[half + Half.VERSION_COUNT] as number);
    const ttlsEnd = ttls + (halves[half + Half.TTL_COUNT] as number);
    if (ttls < ttlsEnd) {
      const ttl = Math.max(
        Math.ceil(((memory.doubles[(image >>> 3) + EXPIRES_AT] as number) - now) / 1000),
        0,
      );
      for (let note = ttls; note < ttlsEnd && (halves[note] as number) < size; note++) {
        view.setUint32(message + (halves[note] as number), ttl);
      }
    }
    const runsEnd = ttlsEnd + RUN_HALVES * (halves[half + Half.RUN_COUNT] as number);
    for (let note = ttlsEnd; note < runsEnd && (halves[note] as number) < size; note += RUN_HALVES) {
      const stride = halves[note + 1] as number;
      let at = halves[note] as number;
      // Each place that is sent draws from all the addresses that are left, sent or not.
      for (let left = halves[note + 2] as number; left > 1 && at < size; left--, at += stride) {
        swap(
          view,
          message + at,
          message + at + this.#random.below(left) * stride,
          halves[note + 3] as number,
        );
      }
    }
  }
}

/**
 * Shortens a message to `room` and returns its new size. The additional section goes whole and
 * without notice; if that is not enough, as many records stay as fit and TC is set (RFC 2181 §9).
 */
function cut(out: DataView, to: number, recordsStart: number, essentialSize: number, room: number): number {
  out.setUint16(to + 10, 0);
  if (essentialSize <= room) return essentialSize;
  let size = recordsStart;
  let kept = 0;
  for (let end = endOfRecord(out, to + size) - to; end <= room; end = endOfRecord(out, to + size) - to) {
    size = end;
    kept++;
  }
  const answer = Math.min(kept, out.getUint16(to + 6));
  out.setUint16(to + 2, out.getUint16(to + 2) | Flag.TC);
  out.setUint16(to + 6, answer);
  out.setUint16(to + 8, kept - answer);
  return size;
}

function endOfRecord(message: DataView, start: number): number {
  let at = start;
  while (message.getUint8(at) !== 0 && message.getUint8(at) < 0xc0) at += message.getUint8(at) + 1;
  at += (message.getUint8(at) === 0 ? 1 : 2) + RECORD_FIELDS_SIZE;
  return at + message.getUint16(at - 2);
}

/** `length` is a multiple of four. */
function swap(message: DataView, one: number, other: number, length: number): void {
  for (let at = 0; at < length; at += 4) {
    const word = message.getInt32(one + at);
    message.setInt32(one + at, message.getInt32(other + at));
    message.setInt32(other + at, word);
  }
}
