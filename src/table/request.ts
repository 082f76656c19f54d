import {
  Flag,
  HEADER_SIZE,
  MAX_LABEL_SIZE,
  MAX_NAME_SIZE,
  OPT_SIZE,
  OptionCode,
  RecordType,
} from '../wire/constants.ts';
import type { Message } from '../wire/message.ts';
import { type LowerName, nameFromWire } from '../wire/name.ts';
import { lowerCaseOctets, viewOf } from './octets.ts';

/** Beside the header's own RD, AD and CD, in bits that those leave free. */
export const DNSSEC_OK = 0x1;
export const WANTS_NSID = 0x2;
const KEY_FLAGS = Flag.RD | Flag.AD | Flag.CD;
const QR_AND_OPCODE = 0xf8;

/**
 * What the table and the renderer need of a query, read in one pass without allocating. One object
 * is reused for every query.
 */
export class Request {
  bytes: Buffer = Buffer.alloc(0);
  view: DataView = viewOf(this.bytes);
  start = 0;
  size = 0;
  /** The question in wire form with its name in lower case. With `bits`, it is the table's key. */
  readonly key: DataView = new DataView(new ArrayBuffer(MAX_NAME_SIZE + 4));
  readonly #keyOctets = Buffer.from(this.key.buffer);
  questionSize = 0;
  bits = 0;
  hash = 0;
  hasEdns = false;
  hasOptions = false;
  udpSize = 0;

  /** False unless the message is a plain query: one question, and nothing else but an EDNS version 0 record. */
  scan(bytes: Buffer, start: number, end: number): boolean {
    if (end - start <= HEADER_SIZE || ((bytes[start + 2] as number) & QR_AND_OPCODE) !== 0) return false;
    const additional = uint16(bytes, start + 10);
    if (uint16(bytes, start + 4) !== 1 || additional > 1) return false;
    if ((uint16(bytes, start + 6) | uint16(bytes, start + 8)) !== 0) return false;
    if (!this.#scanQuestion(bytes, start, end)) return false;
    return additional === 0 || this.#scanOpt(bytes, start + HEADER_SIZE + this.questionSize, end);
  }

  /** For a query that `scan` turned down but that decodes and has one question. */
  adopt(bytes: Buffer, start: number, end: number, { edns }: Message): void {
    // Going on would answer the query before this one, which may be another client's.
    if (!this.#scanQuestion(bytes, start, end)) throw new Error('a query that decodes has no plain question');
    if (!edns) return;
    this.hasEdns = true;
    this.hasOptions = edns.options.length > 0;
    this.udpSize = edns.udpSize;
    if (edns.dnssecOk) this.bits |= DNSSEC_OK;
    if (edns.options.some(({ code }) => code === OptionCode.NSID)) this.bits |= WANTS_NSID;
  }

  get id(): number {
    return uint16(this.bytes, this.start);
  }

  get type(): number {
    return this.key.getUint16(this.questionSize - 4);
  }

  get class(): number {
    return this.key.getUint16(this.questionSize - 2);
  }

  name(): LowerName {
    return nameFromWire(this.#keyOctets) as LowerName;
  }

  #scanQuestion(bytes: Buffer, start: number, end: number): boolean {
    const question = start + HEADER_SIZE;
    const limit = Math.min(end - 4, question + MAX_NAME_SIZE);
    let at = question;
    for (let size = -1; size !== 0; ) {
      size = bytes[at] as number;
      at += size + 1;
      if (!(size <= MAX_LABEL_SIZE && at <= limit)) return false;
    }
    if (bytes !== this.bytes) {
      this.bytes = bytes;
      this.view = viewOf(bytes);
    }
    const { key, view } = this;
    const nameSize = at - question;
    const typeAndClass = view.getInt32(at, true);
    let hash = typeAndClass;
    // No label is long enough for its length to look like a capital. The last word may run into the type.
    for (let word = 0; word < nameSize; word += 4) {
      const octets = lowerCaseOctets(view.getInt32(question + word, true));
      key.setInt32(word, octets, true);
      hash = Math.imul(((hash << 13) | (hash >>> 19)) ^ octets, 0x9e3779b1);
    }
    key.setInt32(nameSize, typeAndClass, true);
    this.start = start;
    this.size = end - start;
    this.questionSize = nameSize + 4;
    this.hash = hash;
    this.bits = uint16(bytes, start + 2) & KEY_FLAGS;
    this.hasEdns = false;
    this.hasOptions = false;
    this.udpSize = 0;
    return true;
  }

  #scanOpt(bytes: Buffer, opt: number, end: number): boolean {
    if (opt + OPT_SIZE > end || bytes[opt] !== 0 || uint16(bytes, opt + 1) !== RecordType.OPT) return false;
    const optionsEnd = opt + OPT_SIZE + uint16(bytes, opt + 9);
    if (bytes[opt + 6] !== 0 || optionsEnd > end) return false;
    this.hasEdns = true;
    this.hasOptions = optionsEnd > opt + OPT_SIZE;
    this.udpSize = uint16(bytes, opt + 3);
    if ((bytes[opt + 7] as number) >= 0x80) this.bits |= DNSSEC_OK;
    let at = opt + OPT_SIZE;
    for (; at + 4 <= optionsEnd; at += 4 + uint16(bytes, at + 2)) {
      if (uint16(bytes, at) === OptionCode.NSID) this.bits |= WANTS_NSID;
    }
    return at === optionsEnd;
  }
}

function uint16(bytes: Uint8Array, at: number): number {
  return ((bytes[at] as number) << 8) | (bytes[at + 1] as number);
}
