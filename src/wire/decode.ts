import { type ByteString, toByteString, uint16At } from '../base/bytes.ts';
import { Flag, HEADER_SIZE, MAX_LABEL_SIZE, MAX_NAME_SIZE, RecordClass, RecordType } from './constants.ts';
import { DATA_LAYOUTS, type LayoutField } from './data-layout.ts';
import {
  type Edns,
  type EdnsOption,
  type Message,
  type Question,
  type ResourceRecord,
  WireError,
} from './message.ts';
import { type Name, nameFromWire, ROOT } from './name.ts';

const FLAG_BITS = 0x87f0;
/** A name has at most 127 labels, so more pointers than that lead nowhere new. */
const MAX_POINTERS = 127;
const NONE: readonly never[] = [];

/** The name being read, uncompressed. Decoding is synchronous, so one buffer serves every message. */
const expanded = Buffer.alloc(MAX_NAME_SIZE);

class MessageReader {
  readonly #bytes: Uint8Array;
  readonly #start: number;
  readonly #end: number;
  #at: number;
  /** Most owner names are a pointer to the question's name. */
  #firstName: Name | undefined;

  constructor(bytes: Uint8Array, start: number, end: number) {
    this.#bytes = bytes;
    this.#start = start;
    this.#end = end;
    this.#at = start;
  }

  uint16(): number {
    const at = this.#advance(2);
    return ((this.#bytes[at] as number) << 8) | (this.#bytes[at + 1] as number);
  }

  questions(count: number): Question[] {
    const questions = this.#listOf<Question>(count);
    for (let index = 0; index < count; index++) {
      const name = this.#name();
      this.#firstName ??= name;
      questions[index] = { name, type: this.uint16(), class: this.uint16() };
    }
    return questions;
  }

  /** With `mayEnd`, the message may end between two records. */
  records(count: number, mayEnd = false): readonly ResourceRecord[] {
    if (count === 0) return NONE;
    const records = this.#listOf<ResourceRecord>(count);
    for (let index = 0; index < count; index++) {
      if (mayEnd && this.#at === this.#end) return records.slice(0, index);
      const name = this.#name();
      const type = this.uint16();
      const recordClass = this.uint16();
      const ttl = this.uint16() * 0x10000 + this.uint16();
      records[index] = { name, type, class: recordClass, ttl, data: this.#data(type, recordClass) };
    }
    return records;
  }

  /** Of the exact size, unless the count is more than the message could hold. */
  #listOf<T>(count: number): T[] {
    return new Array(Math.min(count, this.#end - this.#at));
  }

  #data(type: number, recordClass: number): ByteString {
    const size = this.uint16();
    const addressSize = type === RecordType.A ? 4 : type === RecordType.AAAA ? 16 : size;
    if (size !== addressSize && recordClass === RecordClass.IN) {
      throw new WireError(`an address record has ${size} octets of data`);
    }
    const layout = DATA_LAYOUTS.get(type);
    if (!layout) return this.#octets(size);
    const end = this.#at + size;
    let data = '';
    for (const field of layout.fields) data += this.#field(field, end);
    if (this.#at !== end) throw new WireError(`the data of a type ${type} record does not match its length`);
    return data as ByteString;
  }

  #field(field: LayoutField, dataEnd: number): string {
    if (field === 'name') return expanded.toString('latin1', 0, this.#expandName());
    if (field === 'text') return this.#octets(1 + (this.#bytes[this.#at] ?? 0));
    return this.#octets(field === 'rest' ? Math.max(dataEnd - this.#at, 0) : field);
  }

  #octets(count: number): ByteString {
    return toByteString(this.#bytes, this.#advance(count), this.#at);
  }

  #name(): Name {
    const bytes = this.#bytes;
    if (this.#firstName !== undefined && bytes[this.#at] === 0xc0 && bytes[this.#at + 1] === HEADER_SIZE) {
      this.#advance(2);
      return this.#firstName;
    }
    this.#expandName();
    return nameFromWire(expanded);
  }

  /** Follows pointers into `expanded`, and returns the name's size. */
  #expandName(): number {
    const bytes = this.#bytes;
    let at = this.#at;
    let runStart = at;
    let size = 0;
    let pointers = 0;
    for (;;) {
      const head = bytes[at] as number;
      const isPointer = head >= 0xc0;
      const next = at + (isPointer ? 2 : head + 1);
      if (at >= this.#end || next > this.#end) throw new WireError('the message ends inside a name');
      if (pointers === 0) this.#at = next;
      if (isPointer) {
        const target = this.#start + (((head & 0x3f) << 8) | (bytes[at + 1] as number));
        if (target >= runStart || target < this.#start + HEADER_SIZE || ++pointers > MAX_POINTERS) {
          throw new WireError('a compression pointer does not lead to an earlier name');
        }
        at = runStart = target;
        continue;
      }
      if (head > MAX_LABEL_SIZE) throw new WireError('a label is of a reserved kind');
      if (size + head + 1 > MAX_NAME_SIZE) throw new WireError('a name is longer than 255 octets');
      while (at < next) expanded[size++] = bytes[at++] as number;
      if (head === 0) return size;
    }
  }

  #advance(count: number): number {
    const at = this.#at;
    if (at + count > this.#end) throw new WireError('the message ends early');
    this.#at = at + count;
    return at;
  }
}

function readEdns(opt: ResourceRecord): Edns {
  if (opt.name !== ROOT) throw new WireError('the OPT record is not owned by the root');
  const options: EdnsOption[] = [];
  for (let at = 0; at < opt.data.length; ) {
    const end = at + 4 + uint16At(opt.data, at + 2);
    if (end > opt.data.length) throw new WireError('an EDNS option runs past its record');
    options.push({ code: uint16At(opt.data, at), data: opt.data.slice(at + 4, end) as ByteString });
    at = end;
  }
  return {
    version: (opt.ttl >>> 16) & 0xff,
    udpSize: opt.class,
    dnssecOk: (opt.ttl & 0x8000) !== 0,
    options,
  };
}

const isOpt = (record: ResourceRecord): boolean => record.type === RecordType.OPT;

/**
 * Bytes after the last record are ignored, as other servers ignore them. The result holds no
 * reference to `bytes`.
 * @throws WireError
 */
export function decodeMessage(bytes: Uint8Array, start = 0, end: number = bytes.length): Message {
  const reader = new MessageReader(bytes, start, end);
  const id = reader.uint16();
  const word = reader.uint16();
  const questionCount = reader.uint16();
  const answerCount = reader.uint16();
  const authorityCount = reader.uint16();
  const additionalCount = reader.uint16();
  const questions = reader.questions(questionCount);
  const answer = reader.records(answerCount);
  const authority = reader.records(authorityCount);
  // Some servers copy the query's count, and then leave out its OPT record.
  const rest = reader.records(additionalCount, (word & Flag.QR) !== 0);
  const opt = rest.find(isOpt);
  const additional = !opt ? rest : rest.length === 1 ? NONE : rest.filter((record) => record !== opt);
  if (answer.some(isOpt) || authority.some(isOpt) || additional.some(isOpt)) {
    throw new WireError('an OPT record is repeated or out of place');
  }
  return {
    id,
    flags: word & FLAG_BITS,
    opcode: (word >>> 11) & 0xf,
    rcode: (word & 0xf) | (opt ? (opt.ttl >>> 24) << 4 : 0),
    questions,
    answer,
    authority,
    additional,
    edns: opt && readEdns(opt),
  };
}

/** Of a message that is known to have a whole header. */
export function messageId(bytes: Uint8Array, start: number): number {
  return ((bytes[start] as number) << 8) | (bytes[start + 1] as number);
}

/**
 * The header and questions alone. A truncated reply may end in mid-record, and still has to be
 * matched to its query.
 * @throws WireError
 */
export function decodeHead(
  bytes: Uint8Array,
  start = 0,
  end: number = bytes.length,
): Pick<Message, 'id' | 'flags' | 'questions'> {
  const reader = new MessageReader(bytes, start, end);
  const id = reader.uint16();
  const flags = reader.uint16() & FLAG_BITS;
  const questionCount = reader.uint16();
  for (let section = 0; section < 3; section++) reader.uint16();
  return { id, flags, questions: reader.questions(questionCount) };
}
