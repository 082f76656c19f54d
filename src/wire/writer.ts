import type { ByteString } from '../base/bytes.ts';
import { HEADER_SIZE, MAX_MESSAGE_SIZE, MAX_NAME_SIZE, RecordType } from './constants.ts';
import { DATA_LAYOUTS } from './data-layout.ts';
import type { Edns, EdnsOption, Question, ResourceRecord } from './message.ts';
import type { Name } from './name.ts';
import { nameData } from './records.ts';

/** Type, class, TTL and data length. */
export const RECORD_FIELDS_SIZE = 10;

/** A pointer has 14 bits. */
const MAX_POINTER_TARGET = 0x3fff;
/** At least twice the number of labels that a pointer can reach, so a probe always ends. */
const SUFFIX_SLOTS = 1 << 14;

/**
 * Puts one message at a time into a buffer of its own, compressing names. Compression keeps letter
 * case, and pointers only lead backwards, so a message can be cut after any record.
 */
export class MessageWriter {
  /** With room for one record past the limit, which is written and then taken back. */
  readonly bytes: Buffer = Buffer.allocUnsafeSlow(2 * MAX_MESSAGE_SIZE + 2 * MAX_NAME_SIZE);
  length = HEADER_SIZE;
  /** What the length would be without compression. */
  uncompressedLength = HEADER_SIZE;
  /** Where the data of the latest record starts. */
  dataStart = 0;

  /** An open-addressed set of the name suffixes written so far: message number << 14 | offset. */
  readonly #suffixes = new Int32Array(SUFFIX_SLOTS);
  #messageNumber = 1;
  #questionName: Name | undefined;
  #questionNameSize = 0;
  /** The question's suffixes are indexed only once another name needs them; most replies have none. */
  #questionIndexed = false;
  readonly #labelStarts = new Int32Array(MAX_NAME_SIZE);
  readonly #suffixHashes = new Int32Array(MAX_NAME_SIZE);

  begin(): void {
    this.length = HEADER_SIZE;
    this.uncompressedLength = HEADER_SIZE;
    this.#questionName = undefined;
    this.#questionIndexed = false;
    if (++this.#messageNumber === 1 << 17) {
      this.#suffixes.fill(0);
      this.#messageNumber = 1;
    }
  }

  /** `word` holds the flags, the opcode and the low bits of the rcode. */
  header(
    id: number,
    word: number,
    questions: number,
    answer: number,
    authority: number,
    additional: number,
  ): void {
    this.#putUint16(0, id);
    this.#putUint16(2, word);
    this.#putUint16(4, questions);
    this.#putUint16(6, answer);
    this.#putUint16(8, authority);
    this.#putUint16(10, additional);
  }

  question(question: Question): void {
    if (this.length === HEADER_SIZE) {
      this.#spellName(question.name);
      this.#questionName = question.name;
      this.#questionNameSize = this.length - HEADER_SIZE;
    } else {
      this.#name(question.name);
    }
    this.#uint16(question.type);
    this.#uint16(question.class);
  }

  /** Writes nothing and returns false if the record would end past `limit`; add no named record after that. */
  record(record: ResourceRecord, limit: number): boolean {
    const { length, uncompressedLength } = this;
    if (record.data.length > MAX_MESSAGE_SIZE) return false;
    this.#name(record.name);
    this.#uint16(record.type);
    this.#uint16(record.class);
    this.#uint16(record.ttl >>> 16);
    this.#uint16(record.ttl);
    this.#uint16(0);
    this.dataStart = this.length;
    this.#data(record);
    this.#putUint16(this.dataStart - 2, this.length - this.dataStart);
    if (this.length <= limit) return true;
    this.length = length;
    this.uncompressedLength = uncompressedLength;
    return false;
  }

  opt(edns: Edns, rcode: number): void {
    this.#octets('\0', 0, 1);
    this.#uint16(RecordType.OPT);
    this.#uint16(edns.udpSize);
    this.#uint16(((rcode >>> 4) << 8) | edns.version);
    this.#uint16(edns.dnssecOk ? 0x8000 : 0);
    this.#uint16(optionsSize(edns.options));
    this.options(edns.options);
  }

  options(options: readonly EdnsOption[]): void {
    for (const { code, data } of options) {
      this.#uint16(code);
      this.#uint16(data.length);
      this.#octets(data, 0, data.length);
    }
  }

  #data({ type, data }: ResourceRecord): void {
    const layout = type === RecordType.A ? undefined : DATA_LAYOUTS.get(type);
    let at = 0;
    if (layout?.compressible) {
      for (const field of layout.fields) {
        const end = typeof field === 'number' ? at + field : endOfName(data, at);
        // Data that breaks its type's layout goes out as it is.
        if (!(end <= data.length)) break;
        const start = this.length;
        this.#octets(data, at, end);
        if (field === 'name') this.#compress(start);
        at = end;
      }
    }
    this.#octets(data, at, data.length);
  }

  #name(name: Name): void {
    if (name === this.#questionName && this.#questionNameSize > 1) {
      this.#uint16(0xc000 | HEADER_SIZE);
      this.uncompressedLength += this.#questionNameSize - 2;
      return;
    }
    const start = this.length;
    this.#spellName(name);
    this.#compress(start);
  }

  #spellName(name: Name): void {
    if (name.length === 1 || name.includes('\\')) {
      const data = nameData(name);
      this.#octets(data, 0, data.length);
      return;
    }
    const { bytes } = this;
    let labelStart = this.length;
    for (let index = 0, at = labelStart + 1; index < name.length; index++, at++) {
      const code = name.charCodeAt(index);
      if (code === 0x2e) {
        bytes[labelStart] = at - labelStart - 1;
        labelStart = at;
      } else {
        bytes[at] = code;
      }
    }
    bytes[labelStart] = 0;
    this.#grow(name.length + 1);
  }

  /** Replaces the longest known suffix of the name just written at `start` with a pointer. */
  #compress(start: number): void {
    if (!this.#questionIndexed && this.#questionName !== undefined) {
      this.#questionIndexed = true;
      this.#findOrIndexSuffixes(HEADER_SIZE);
    }
    this.#findOrIndexSuffixes(start);
  }

  #findOrIndexSuffixes(start: number): void {
    const { bytes } = this;
    let labels = 0;
    let end = start;
    for (; bytes[end] !== 0; end += (bytes[end] as number) + 1) this.#labelStarts[labels++] = end;
    for (let label = labels - 1, hash = 0; label >= 0; label--) {
      const labelStart = this.#labelStarts[label] as number;
      while (end > labelStart) hash = Math.imul(hash ^ (bytes[--end] as number), 0x01000193);
      this.#suffixHashes[label] = hash >>> 18;
    }
    for (let label = 0; label < labels; label++) {
      const at = this.#labelStarts[label] as number;
      let slot = this.#suffixHashes[label] as number;
      for (
        ;
        (this.#suffixes[slot] as number) >>> 14 === this.#messageNumber;
        slot = (slot + 1) % SUFFIX_SLOTS
      ) {
        const earlier = (this.#suffixes[slot] as number) & MAX_POINTER_TARGET;
        if (earlier < start && this.#sameName(earlier, at)) {
          this.#putUint16(at, 0xc000 | earlier);
          this.length = at + 2;
          return;
        }
      }
      if (at <= MAX_POINTER_TARGET) this.#suffixes[slot] = (this.#messageNumber << 14) | at;
    }
  }

  /** Compares a name that may be compressed with one that is not. */
  #sameName(compressed: number, plain: number): boolean {
    const { bytes } = this;
    for (let left = compressed, right = plain; ; ) {
      const head = bytes[left] as number;
      if (head >= 0xc0) {
        left = ((head & 0x3f) << 8) | (bytes[left + 1] as number);
        continue;
      }
      for (let count = head + 1; count > 0; count--) if (bytes[left++] !== bytes[right++]) return false;
      if (head === 0) return true;
    }
  }

  #octets(data: string, start: number, end: number): void {
    const { bytes } = this;
    for (let from = start, to = this.length; from < end; from++, to++) bytes[to] = data.charCodeAt(from);
    this.#grow(end - start);
  }

  #uint16(value: number): void {
    this.#putUint16(this.length, value);
    this.#grow(2);
  }

  #putUint16(at: number, value: number): void {
    this.bytes[at] = value >>> 8;
    this.bytes[at + 1] = value;
  }

  #grow(count: number): void {
    this.length += count;
    this.uncompressedLength += count;
  }
}

export function optionsSize(options: readonly EdnsOption[]): number {
  let size = 0;
  for (const option of options) size += 4 + option.data.length;
  return size;
}

/** NaN unless a whole uncompressed name starts there. */
function endOfName(data: ByteString, start: number): number {
  let at = start;
  for (let size = data.charCodeAt(at); size !== 0; size = data.charCodeAt(at)) {
    at += size + 1;
    if (!(size < 0x40 && at - start < MAX_NAME_SIZE)) return Number.NaN;
  }
  return at + 1;
}
