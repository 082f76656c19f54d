import { type Companions, NOT_FOUND } from '../../table/answer-table.ts';
import { Word } from '../../table/image.ts';
import { linkAt, NO_LINK } from '../../table/links.ts';
import { Request } from '../../table/request.ts';
import { MAX_QUERY_SIZE } from '../../transport/channel.ts';
import { RING_FULL, SharedRing } from '../../transport/shared-ring.ts';
import type { SharedSocket, WorkerContext } from './context.ts';
import { NotedExchange } from './noted-exchange.ts';
import {
  AnswerField,
  NO_SERIAL,
  NoteField,
  NoteKind,
  processTime,
  QueryField,
  Signal,
  type WorkerSetup,
  wordsFor,
} from './protocol.ts';

const QUERIES_SIZE = 512 << 10;
const ANSWERS_SIZE = 256 << 10;
const NOTES_SIZE = 1 << 20;
/** Then timers, probes and watches get their turn. */
const QUERIES_PER_TURN = 512;
const NOTES_PER_TURN = 4096;
const ALL = Number.POSITIVE_INFINITY;

/** The main thread's end of one worker's queues. A socket must be drained in full before it leaves `sharedSockets`. */
export class WorkerQueues {
  readonly setup: WorkerSetup;
  readonly #context: WorkerContext;
  readonly #sharedSockets: ReadonlyMap<number, SharedSocket>;
  readonly #queries: SharedRing;
  readonly #answers: SharedRing;
  readonly #notes: SharedRing;
  readonly #request = new Request();
  readonly #client = new Request();
  readonly #exchange: NotedExchange;
  /** Of answers that are on their way, oldest first. */
  readonly #offered: Companions[] = [];
  /** By slot of the worker's table. */
  readonly #stored: (Companions | undefined)[];

  constructor(context: WorkerContext, sharedSockets: ReadonlyMap<number, SharedSocket>) {
    const { runtime, table, serials, tapped } = context;
    const startedAt = processTime();
    this.setup = {
      clockOffset: runtime.clock.now() - startedAt,
      queries: SharedRing.memoryOf(QUERIES_SIZE),
      answers: SharedRing.memoryOf(ANSWERS_SIZE),
      notes: SharedRing.memoryOf(NOTES_SIZE),
      signals: new Int32Array(new SharedArrayBuffer(4 * Object.keys(Signal).length)),
      versions: runtime.versions.counters.buffer as SharedArrayBuffer,
      generation: table.generation,
      serials: serials.serials,
      tapped,
    };
    this.#context = context;
    this.#sharedSockets = sharedSockets;
    this.#queries = new SharedRing(this.setup.queries);
    this.#answers = new SharedRing(this.setup.answers);
    this.#notes = new SharedRing(this.setup.notes);
    this.#exchange = new NotedExchange(this.#notes);
    this.#stored = new Array(table.slotCount).fill(undefined);
  }

  /** A message port can deliver many wake-ups in one turn of the event loop, so the work waits for the turn's end. */
  wake(): void {
    setImmediate(this.#serve);
  }

  readonly #serve = (): void => {
    const { signals } = this.setup;
    Atomics.store(signals, Signal.WAKING, 0);
    const notesAreLeft = this.#notes.drain(NOTES_PER_TURN, this.#takeNote);
    const queriesAreLeft = this.#answerQueries(QUERIES_PER_TURN);
    if (!notesAreLeft && !queriesAreLeft) return;
    if (Atomics.exchange(signals, Signal.WAKING, 1) === 0) this.wake();
  };

  drain(): void {
    this.count();
    this.#answerQueries(ALL);
  }

  /** Brings the metrics and the log up to date with what the worker has sent. */
  count(): void {
    const { counters } = this.#context;
    const gathered = (signal: number): number => Atomics.exchange(this.setup.signals, signal, 0) >>> 0;
    this.#notes.drain(ALL, this.#takeNote);
    counters.droppedQueries.value += gathered(Signal.DROPPED_QUERIES);
    counters.droppedNotes.value += gathered(Signal.DROPPED_NOTES);
    counters.unsentReplies.value += gathered(Signal.UNSENT_REPLIES);
  }

  #answerQueries(limit: number): boolean {
    const areLeft = this.#queries.drain(limit, this.#takeQuery);
    for (const { socket } of this.#sharedSockets.values()) socket.flush();
    return areLeft;
  }

  readonly #takeQuery = (record: number): void => {
    const { words, doubles, bytes } = this.#queries;
    const shared = this.#sharedSockets.get(words[record + QueryField.SOCKET_ID] as number) as SharedSocket;
    const { socket, port } = shared;
    const start = 4 * (record + QueryField.ENVELOPE + socket.envelopeWords);
    const end = start + (words[record + QueryField.SIZE] as number);
    const receivedAt = doubles[(record + QueryField.RECEIVED_AT) >>> 1] as number;
    socket.loadEnvelope(words, record + QueryField.ENVELOPE);
    // Before the chain runs, so that a name which is asked only once is never copied.
    if (end - start <= MAX_QUERY_SIZE && this.#request.scan(bytes, start, end))
      this.#offer(shared, receivedAt);
    port.receive(bytes, start, end, socket, receivedAt);
  };

  #offer({ id, port, socket }: SharedSocket, now: number): void {
    const { table } = this.#context;
    const request = this.#request;
    const link = this.#offerEntry(table.find(port.scope, request, now), id, request);
    if (link === NO_LINK) return;
    this.#client.describeClient(request, socket);
    const scope = this.#offerEntry(table.find(link, this.#client, now), link, this.#client);
    if (scope !== NO_LINK) this.#offerEntry(table.find(scope, request, now), scope, request);
  }

  /** Gives the scope that the entry links to, if it does. */
  #offerEntry(slot: number, scope: number, key: Request): number {
    const { table, serials, counters } = this.#context;
    if (slot === NOT_FOUND) return NO_LINK;
    const companions = table.companionsAt(slot);
    const cell = companions.serialSource ? serials.cellOf(companions.serialSource) : NO_SERIAL;
    const image = table.imageAt(slot);
    const imageSize = table.memory.words[(image >>> 2) + Word.SIZE] as number;
    const { words, bytes } = this.#answers;
    const record = this.#answers.reserve(AnswerField.IMAGE + wordsFor(imageSize));
    if (record === RING_FULL || cell === undefined) {
      counters.droppedAnswers.value++;
      return NO_LINK;
    }
    words[record + AnswerField.SCOPE] = scope;
    words[record + AnswerField.GENERATION] = table.generation[0] as number;
    words[record + AnswerField.SERIAL_CELL] = cell;
    words[record + AnswerField.KEY_SIZE] = key.questionSize;
    words[record + AnswerField.HASH] = key.hash;
    const to = 4 * (record + AnswerField.IMAGE);
    table.memory.bytes.copy(bytes, to, image, image + imageSize);
    this.#answers.commit();
    this.#offered.push(companions);
    return linkAt(table, slot);
  }

  readonly #takeNote = (note: number): void => {
    const { words } = this.#notes;
    const kind = words[note + NoteField.KIND];
    const slot = words[note + NoteField.SLOT] as number;
    if (kind === NoteKind.SENT) {
      const exchange = this.#exchange;
      exchange.note = note;
      exchange.socket = (
        this.#sharedSockets.get(words[note + NoteField.SOCKET_ID] as number) as SharedSocket
      ).socket;
      this.#context.counters.replies.value++;
      this.#context.responder.recordHit(this.#stored[slot] as Companions, exchange);
    } else if (kind === NoteKind.ASKED) {
      this.#showToTap(note, slot);
    } else {
      const companions = kind === NoteKind.STORED ? this.#offered.shift() : undefined;
      if (slot !== NOT_FOUND) this.#stored[slot] = companions;
    }
  };

  #showToTap(note: number, outcome: number): void {
    const { words, bytes } = this.#notes;
    const { socket } = this.#sharedSockets.get(words[note + QueryField.SOCKET_ID] as number) as SharedSocket;
    const request = this.#request;
    const start = 4 * (note + QueryField.ENVELOPE + socket.envelopeWords);
    request.scan(bytes, start, start + (words[note + QueryField.SIZE] as number));
    socket.loadEnvelope(words, note + QueryField.ENVELOPE);
    this.#context.responder.tap?.(socket.clientAddress(), request.name(), request.type, outcome);
  }
}
