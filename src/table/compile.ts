import type { Query } from '../chain/query.ts';
import { headerWord, type Reply } from '../chain/reply.ts';
import type { Dependencies } from '../chain/trail.ts';
import { Flag, MAX_MESSAGE_SIZE, OPT_SIZE, RecordType } from '../wire/constants.ts';
import type { ResourceRecord, Sections } from '../wire/message.ts';
import { isAddressType, SOA_NUMBERS_SIZE } from '../wire/records.ts';
import { MessageWriter, optionsSize } from '../wire/writer.ts';
import { EXPIRES_AT, Half, IMAGE_HEADER_SIZE, ImageMemory, RUN_HALVES, Word } from './image.ts';
import { copyOctets, viewOf } from './octets.ts';

/** A reply with more in its OPT record goes out without its options. */
const MAX_OPTIONS_SIZE = 4096;
const MAX_RECORDS = Math.ceil(MAX_MESSAGE_SIZE / 11);
/** From the start of a record's data back to its TTL. */
const TTL_DISTANCE = 6;

function sameRecords(reply: Sections, other: Sections | undefined): boolean {
  return (
    other !== undefined &&
    reply.answer === other.answer &&
    reply.authority === other.authority &&
    reply.additional === other.additional
  );
}

/** Turns a reply into an image at the start of `memory`, where it stays until the next one. */
export class ImageCompiler {
  /** Room for the largest message and ten bytes of notes on each of its records. */
  readonly memory = new ImageMemory(1 << 17);
  /** Whether the table can send the latest image again. */
  repeatable = false;
  readonly #writer = new MessageWriter();
  readonly #written = viewOf(this.#writer.bytes);
  readonly #ttlOffsets = new Uint16Array(MAX_RECORDS);
  readonly #runs = new Uint16Array(MAX_RECORDS * RUN_HALVES);
  #ttlCount = 0;
  #runsEnd = 0;
  #serialOffset = 0;
  #countsDown = false;

  compile(query: Query, reply: Reply, dependencies: Dependencies): void {
    const writer = this.#writer;
    const options = optionsSize(reply.options) <= MAX_OPTIONS_SIZE ? reply.options : [];
    const limit = MAX_MESSAGE_SIZE - OPT_SIZE - optionsSize(options);
    this.repeatable = dependencies.storable && reply.error === undefined;
    this.#countsDown = sameRecords(reply, dependencies.countdown);
    this.#ttlCount = 0;
    this.#runsEnd = 0;
    this.#serialOffset = 0;

    writer.begin();
    writer.question(query);
    const answer = this.#section(reply.answer, limit, dependencies);
    const authority =
      answer === reply.answer.length ? this.#section(reply.authority, limit, dependencies) : 0;
    const complete = answer + authority === reply.answer.length + reply.authority.length;
    const essentialSize = writer.length;
    const additional = complete ? this.#section(reply.additional, limit, dependencies) : 0;
    writer.header(0, headerWord(query, reply) | (complete ? 0 : Flag.TC), 1, answer, authority, additional);
    const { length: messageSize, uncompressedLength } = writer;
    writer.options(options);

    const { halves, words, doubles } = this.memory;
    const { expiresAt, nextTick } = dependencies;
    doubles[EXPIRES_AT] = this.#countsDown ? expiresAt : Math.min(expiresAt, nextTick);
    words[Word.UNCOMPRESSED_SIZE] = uncompressedLength;
    halves[Half.MESSAGE_SIZE] = messageSize;
    halves[Half.ESSENTIAL_SIZE] = essentialSize;
    halves[Half.OPTIONS_SIZE] = writer.length - messageSize;
    halves[Half.MAX_UDP_SIZE] = dependencies.maxUdpSize;
    halves[Half.EXTENDED_RCODE] = reply.rcode >>> 4;
    halves[Half.SERIAL_OFFSET] = this.#serialOffset;
    this.#writeBody(dependencies.versions);
  }

  #writeBody(versions: readonly number[]): void {
    const { view, halves, words } = this.memory;
    const { length } = this.#writer;
    halves[Half.VERSION_COUNT] = versions.length / 2;
    halves[Half.TTL_COUNT] = this.#ttlCount;
    halves[Half.RUN_COUNT] = this.#runsEnd / RUN_HALVES;
    let word = IMAGE_HEADER_SIZE / 4;
    for (const value of versions) words[word++] = value;
    let half = 2 * word;
    for (let index = 0; index < this.#ttlCount; index++) halves[half++] = this.#ttlOffsets[index] as number;
    for (let index = 0; index < this.#runsEnd; index++) halves[half++] = this.#runs[index] as number;
    const start = 2 * half;
    copyOctets(this.#written, 0, view, start, length);
    words[Word.MESSAGE] = start;
    words[Word.SIZE] = (start + length + 7) & ~7;
  }

  /** Returns the number of records that fitted. */
  #section(records: readonly ResourceRecord[], limit: number, dependencies: Dependencies): number {
    const writer = this.#writer;
    let previous: ResourceRecord | undefined;
    let previousStart = 0;
    let count = 0;
    for (const record of records) {
      if (!writer.record(record, limit)) break;
      count++;
      if (this.#countsDown) this.#ttlOffsets[this.#ttlCount++] = writer.dataStart - TTL_DISTANCE;
      if (record === dependencies.soa && this.#serialOffset === 0) {
        this.#serialOffset = writer.length - SOA_NUMBERS_SIZE;
      } else if (record.type === RecordType.SOA && dependencies.soa) {
        // Perhaps an altered copy, whose serial would go stale.
        this.repeatable = false;
      }
      if (dependencies.shuffleAddresses && previous && canSwap(previous, record)) {
        this.#extendRun(previousStart, writer.dataStart, record.data.length);
      }
      previous = record;
      previousStart = writer.dataStart;
    }
    return count;
  }

  #extendRun(previousStart: number, start: number, size: number): void {
    const runs = this.#runs;
    const stride = start - previousStart;
    const run = this.#runsEnd - RUN_HALVES;
    if (run >= 0 && runs[run + 1] === stride) {
      const count = runs[run + 2] as number;
      if ((runs[run] as number) + count * stride === start) {
        runs[run + 2] = count + 1;
        return;
      }
    }
    runs.set([previousStart, stride, 2, size], this.#runsEnd);
    this.#runsEnd += RUN_HALVES;
  }
}

function canSwap(one: ResourceRecord, other: ResourceRecord): boolean {
  return (
    one.type === other.type &&
    isAddressType(one.type) &&
    one.name === other.name &&
    one.data.length === other.data.length &&
    one.data.length % 4 === 0
  );
}
