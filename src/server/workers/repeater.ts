import type { Clock } from '../../base/clock.ts';
import { secureRandom } from '../../base/random.ts';
import { NOT_FOUND } from '../../table/answer-table.ts';
import { Renderer } from '../../table/render.ts';
import { Request } from '../../table/request.ts';
import type { BatchedUdpSocket } from '../../transport/batched-udp.ts';
import { MAX_QUERY_SIZE } from '../../transport/channel.ts';
import { RING_FULL, SharedRing } from '../../transport/shared-ring.ts';
import { outcomeOf } from '../tap.ts';
import { NoteField, NoteKind, QueryField, Signal, type WorkerSetup, wordsFor } from './protocol.ts';
import { TableCopy } from './table-copy.ts';

/** Notes gather for this long, so that the main thread wakes once for many. */
const NOTE_DELAY = 10;

/** A worker's part of a query: it repeats a reply from its table, or passes the query to the main thread. */
export class Repeater {
  readonly #clock: Clock;
  readonly #wakeMainThread: () => void;
  readonly #signals: Int32Array;
  readonly #tapped: Int32Array;
  readonly #queries: SharedRing;
  readonly #notes: SharedRing;
  readonly #copy: TableCopy;
  readonly #request = new Request();
  readonly #renderer = new Renderer(secureRandom());
  #wakeScheduled = false;

  constructor(setup: WorkerSetup, clock: Clock, wakeMainThread: () => void) {
    this.#clock = clock;
    this.#wakeMainThread = wakeMainThread;
    this.#signals = setup.signals;
    this.#tapped = setup.tapped;
    this.#queries = new SharedRing(setup.queries);
    this.#notes = new SharedRing(setup.notes);
    this.#copy = new TableCopy(setup, this.#notes);
  }

  respond(
    socketId: number,
    socket: BatchedUdpSocket,
    bytes: Buffer,
    start: number,
    end: number,
    now: number,
  ): void {
    const isPlain = end - start <= MAX_QUERY_SIZE && this.#request.scan(bytes, start, end);
    const slot = isPlain ? this.#copy.find(socketId, this.#request, socket, now) : NOT_FOUND;
    if (slot === NOT_FOUND) this.#passOn(socketId, socket, bytes, start, end, now);
    else this.#repeat(socketId, socket, slot, now);
  }

  /** Lets the main thread release what the table no longer holds, even if no query comes. */
  tidy(): void {
    this.#copy.tidy();
    if (!this.#notes.isEmpty) this.#wakeMainThread();
  }

  #passOn(
    socketId: number,
    socket: BatchedUdpSocket,
    bytes: Buffer,
    start: number,
    end: number,
    now: number,
  ): void {
    const ring = this.#queries;
    const record = reserveQuery(ring, socketId, socket, bytes, start, end);
    if (record === RING_FULL) {
      Atomics.add(this.#signals, Signal.DROPPED_QUERIES, 1);
      return;
    }
    ring.doubles[(record + QueryField.RECEIVED_AT) >>> 1] = now;
    ring.commit();
    this.#wakeMainThread();
  }

  #repeat(socketId: number, socket: BatchedUdpSocket, slot: number, receivedAt: number): void {
    const { table } = this.#copy;
    const now = this.#clock.now();
    const serial = table.companionsAt(slot).serialSource?.serial ?? 0;
    const image = table.imageAt(slot);
    const to = socket.reserve();
    socket.send(
      this.#renderer.render(table.memory, image, this.#request, false, serial, now, socket.output, to),
    );
    // The reply leaves with its batch, so whoever has it finds it counted.
    this.#noteSent(socketId, socket, slot, receivedAt, now);
    if (this.#tapped[0] === 1) this.#noteAsked(socketId, socket, outcomeOf(table.memory, image));
  }

  #noteAsked(socketId: number, socket: BatchedUdpSocket, outcome: number): void {
    const { bytes, start, size } = this.#request;
    const note = reserveQuery(this.#notes, socketId, socket, bytes, start, start + size);
    if (note === RING_FULL) return;
    this.#notes.words[note + NoteField.KIND] = NoteKind.ASKED;
    this.#notes.words[note + NoteField.SLOT] = outcome;
    this.#notes.commit();
  }

  #noteSent(socketId: number, socket: BatchedUdpSocket, slot: number, receivedAt: number, now: number): void {
    const { words, doubles } = this.#notes;
    const note = this.#notes.reserve(NoteField.ENVELOPE + socket.envelopeWords);
    if (note === RING_FULL) {
      Atomics.add(this.#signals, Signal.DROPPED_NOTES, 1);
      return;
    }
    words[note + NoteField.KIND] = NoteKind.SENT;
    words[note + NoteField.SLOT] = slot;
    doubles[(note + NoteField.RECEIVED_AT) >>> 1] = receivedAt;
    doubles[(note + NoteField.FINISHED_AT) >>> 1] = now;
    words[note + NoteField.SOCKET_ID] = socketId;
    words[note + NoteField.ID] = this.#request.id;
    words[note + NoteField.REQUEST_SIZE] = this.#request.size;
    words[note + NoteField.BUFFER_SIZE] = this.#renderer.bufferSize;
    words[note + NoteField.REPLY_SIZE] = this.#renderer.replySize;
    words[note + NoteField.TRUNCATED] = Number(this.#renderer.truncated);
    socket.saveEnvelope(words, note + NoteField.ENVELOPE);
    this.#notes.commit();
    if (this.#wakeScheduled) return;
    this.#wakeScheduled = true;
    this.#clock.after(NOTE_DELAY, this.#wakeForNotes);
  }

  readonly #wakeForNotes = (): void => {
    this.#wakeScheduled = false;
    this.#wakeMainThread();
  };
}

/** Fills in all but the first two words. */
function reserveQuery(
  ring: SharedRing,
  socketId: number,
  socket: BatchedUdpSocket,
  bytes: Buffer,
  start: number,
  end: number,
): number {
  const datagram = QueryField.ENVELOPE + socket.envelopeWords;
  const record = ring.reserve(datagram + wordsFor(end - start));
  if (record === RING_FULL) return RING_FULL;
  ring.words[record + QueryField.SOCKET_ID] = socketId;
  ring.words[record + QueryField.SIZE] = end - start;
  socket.saveEnvelope(ring.words, record + QueryField.ENVELOPE);
  bytes.copy(ring.bytes, 4 * (record + datagram), start, end);
  return record;
}
