import type { Binding } from '../../transport/channel.ts';

/**
 * What the main thread and one worker say to each other.
 *
 * The main thread opens and closes every socket and only shares it, so a worker that dies takes
 * nothing with it. A query that the worker's table lacks goes through the `queries` ring, and the main
 * thread replies on the same socket. If its own table had the reply, it sends the image back through
 * `answers`. Observers are closures that cannot cross threads, so the worker writes what it sent into
 * `notes`, and the main thread runs them from there.
 */
export interface WorkerSetup {
  readonly queries: SharedArrayBuffer;
  readonly answers: SharedArrayBuffer;
  readonly notes: SharedArrayBuffer;
  /** Indexed by `Signal`. */
  readonly signals: Int32Array;
  readonly versions: SharedArrayBuffer;
  /** Of the main thread's table. */
  readonly generation: Int32Array;
  readonly serials: Uint32Array;
  /** One while the server has a tap. */
  readonly tapped: Int32Array;
  /** The main thread's clock, less `processTime()`. */
  readonly clockOffset: number;
}

export const Signal = {
  /** One while a `wake` message is on its way, so that there is never a second. */
  WAKING: 0,
  /** The worker adds to these, and the main thread takes what has gathered. */
  DROPPED_QUERIES: 1,
  DROPPED_NOTES: 2,
  UNSENT_REPLIES: 3,
} as const;

export type ToWorker =
  | {
      readonly kind: 'share';
      readonly socketId: number;
      readonly descriptor: number;
      readonly binding: Binding;
    }
  | { readonly kind: 'recall'; readonly socketId: number }
  | { readonly kind: 'ping' }
  | { readonly kind: 'stop' };

export type FromWorker =
  | { readonly kind: 'reading'; readonly socketId: number }
  | { readonly kind: 'returned'; readonly socketId: number }
  | { readonly kind: 'wake' | 'pong' };

/** Fields of the records, in words. A time is a double and takes two. The datagram follows the envelope. */
export const QueryField = { RECEIVED_AT: 0, SOCKET_ID: 2, SIZE: 3, ENVELOPE: 4 } as const;

/** An entry of the table, whose key lies within the image. The scope is a socket's ID, or one that a link names. */
export const AnswerField = {
  SCOPE: 0,
  GENERATION: 1,
  SERIAL_CELL: 2,
  KEY_SIZE: 3,
  HASH: 4,
  IMAGE: 6,
} as const;

/** Only a `SENT` note goes on after the slot. */
export const NoteField = {
  KIND: 0,
  SLOT: 1,
  RECEIVED_AT: 2,
  FINISHED_AT: 4,
  SOCKET_ID: 6,
  ID: 7,
  REQUEST_SIZE: 8,
  BUFFER_SIZE: 9,
  REPLY_SIZE: 10,
  TRUNCATED: 11,
  ENVELOPE: 12,
} as const;

/** Notes are in order, so the main thread knows what each slot of the worker's table held at each reply. */
export const NoteKind = {
  SENT: 0,
  /** The oldest answer that has no such note yet is now in this slot, or in none if that is `NOT_FOUND`. */
  STORED: 1,
  FREED: 2,
  /** For the tap. It has the outcome in place of a slot, and goes on as a record of `queries` does. */
  ASKED: 3,
} as const;

export const NO_SERIAL = -1;

/** In milliseconds, and the same in every thread, which `performance.now()` need not be. */
export function processTime(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

export function wordsFor(byteCount: number): number {
  return (byteCount + 3) >>> 2;
}
