import { Versions } from '../../base/versions.ts';
import { AnswerTable, type Companions, NOT_FOUND } from '../../table/answer-table.ts';
import { Half, ImageMemory, Word } from '../../table/image.ts';
import { linkAt, NO_LINK } from '../../table/links.ts';
import { copyOctets } from '../../table/octets.ts';
import { Request } from '../../table/request.ts';
import type { Channel } from '../../transport/channel.ts';
import { RING_FULL, SharedRing } from '../../transport/shared-ring.ts';
import { HEADER_SIZE } from '../../wire/constants.ts';
import { AnswerField, NO_SERIAL, NoteField, NoteKind, type WorkerSetup } from './protocol.ts';

const BARE: Companions = { observers: [], serialSource: undefined };

/**
 * A worker's table, filled from the main thread's. No message is needed to end an entry: each lookup
 * reads the version counters and the generation of the main thread's table from shared memory.
 */
export class TableCopy {
  readonly table: AnswerTable;
  readonly #answers: SharedRing;
  readonly #notes: SharedRing;
  readonly #sharedGeneration: Int32Array;
  readonly #serialCompanions: readonly Companions[];
  /** One for each slot whose observers the main thread holds. */
  readonly #announced: Uint8Array;
  readonly #key = new Request();
  readonly #image: ImageMemory;
  #generation: number;

  constructor({ versions, answers, generation, serials }: WorkerSetup, notes: SharedRing) {
    this.table = new AnswerTable(new Versions(versions));
    this.#answers = new SharedRing(answers);
    this.#notes = notes;
    this.#sharedGeneration = generation;
    this.#generation = Atomics.load(generation, 0);
    this.#announced = new Uint8Array(this.table.slotCount);
    this.#image = new ImageMemory(answers.byteLength);
    this.#serialCompanions = Array.from(serials, (_, cell) => ({
      observers: [],
      serialSource: new SharedSerial(serials, cell),
    }));
  }

  /** The slot of a live entry for a query on the shared socket, or `NOT_FOUND`. */
  find(socketId: number, request: Request, channel: Channel, now: number): number {
    this.#followGeneration();
    const slot = this.#findReply(socketId, request, channel, now);
    if (slot !== NOT_FOUND || this.#answers.isEmpty) return slot;
    this.#takeAnswers();
    return this.#findReply(socketId, request, channel, now);
  }

  #findReply(socketId: number, request: Request, channel: Channel, now: number): number {
    const { table } = this;
    const slot = table.find(socketId, request, now);
    const link = linkAt(table, slot);
    if (link === NO_LINK) return slot;
    this.#key.describeClient(request, channel);
    const scope = linkAt(table, table.find(link, this.#key, now));
    return scope === NO_LINK ? NOT_FOUND : table.find(scope, request, now);
  }

  tidy(): void {
    this.#followGeneration();
    this.#takeAnswers();
    const announced = this.#announced;
    for (let slot = announced.indexOf(1); slot >= 0; slot = announced.indexOf(1, slot + 1)) {
      if (this.table.companionsAt(slot)) continue;
      const note = this.#reserveNote();
      if (note === RING_FULL) return;
      this.#commitNote(note, NoteKind.FREED, slot);
      announced[slot] = 0;
    }
  }

  #followGeneration(): void {
    const generation = Atomics.load(this.#sharedGeneration, 0);
    if (generation === this.#generation) return;
    this.#generation = generation;
    this.table.clear();
  }

  /** Without room for its note an answer waits, or its hits would run another's observers. */
  #takeAnswers(): void {
    while (!this.#answers.isEmpty) {
      const note = this.#reserveNote();
      if (note === RING_FULL) return;
      this.#answers.drain(1, (record) => this.#commitNote(note, NoteKind.STORED, this.#store(record)));
    }
  }

  #store(record: number): number {
    const { words, bytes } = this.#answers;
    this.#followGeneration();
    if (words[record + AnswerField.GENERATION] !== this.#generation) return NOT_FOUND;
    const scope = words[record + AnswerField.SCOPE] as number;
    const cell = words[record + AnswerField.SERIAL_CELL] as number;
    const image = record + AnswerField.IMAGE;
    const key = this.#key;
    bytes.copy(this.#image.bytes, 0, 4 * image, 4 * image + (words[image + Word.SIZE] as number));
    key.questionSize = words[record + AnswerField.KEY_SIZE] as number;
    key.hash = words[record + AnswerField.HASH] as number;
    key.bits = this.#image.halves[Half.KEY_BITS] as number;
    copyOctets(
      this.#image.view,
      (words[image + Word.MESSAGE] as number) + HEADER_SIZE,
      key.key,
      0,
      key.questionSize,
    );
    const companions = cell === NO_SERIAL ? BARE : (this.#serialCompanions[cell] as Companions);
    this.table.store(scope, key, this.#image, companions);
    const slot = this.table.find(scope, key, Number.NEGATIVE_INFINITY);
    if (slot !== NOT_FOUND) this.#announced[slot] = 1;
    return slot;
  }

  #reserveNote(): number {
    return this.#notes.reserve(NoteField.SLOT + 1);
  }

  #commitNote(note: number, kind: number, slot: number): void {
    this.#notes.words[note + NoteField.KIND] = kind;
    this.#notes.words[note + NoteField.SLOT] = slot;
    this.#notes.commit();
  }
}

class SharedSerial {
  readonly #serials: Uint32Array;
  readonly #cell: number;

  constructor(serials: Uint32Array, cell: number) {
    this.#serials = serials;
    this.#cell = cell;
  }

  get serial(): number {
    return Atomics.load(this.#serials, this.#cell);
  }
}
