import { constants } from 'node:os';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { DatagramBatch } from '../platform/datagram-batch.ts';
import type { Libc } from '../platform/libc.ts';
import { unsentReplies } from './channel.ts';

/** Fewer replies are sent sooner than another thread is woken. */
const WORTH_A_THREAD = 24;
/** One is being sent and one waits, since the main thread learns of a free thread only in its next turn. */
const BATCHES_PER_WORKER = 2;

/**
 * Hands a socket's replies to the kernel, which is most of an answer's cost. With `multisocket`, large
 * batches leave on Node's pool of threads while the main thread reads and answers the next ones.
 */
export class ReplySender {
  readonly #libc: Libc;
  readonly #makeBatch: () => DatagramBatch;
  readonly #spare: DatagramBatch[] = [];
  readonly #unsent: Cell;
  readonly #sentByWorkers: Cell;
  readonly #onIdle: (() => void)[] = [];
  #inFlight = 0;

  constructor(libc: Libc, makeBatch: () => DatagramBatch, runtime: Pick<Runtime, 'metrics'>) {
    this.#libc = libc;
    this.#makeBatch = makeBatch;
    this.#unsent = unsentReplies(runtime);
    this.#sentByWorkers = runtime.metrics
      .counter({ name: 'truename_worker_replies_total', help: 'Replies that worker threads sent.' })
      .with();
  }

  get isIdle(): boolean {
    return this.#inFlight === 0;
  }

  /** A reply that the kernel will not take is dropped, not queued: the client asks again. */
  send(descriptor: number, batch: DatagramBatch, count: number, done = 0): void {
    while (done < count) {
      const sent = this.#libc.sendmmsg(descriptor, batch.headersFrom(done), count - done, 0);
      const lost = sent > 0 ? 0 : this.#libc.errno() === constants.errno.EAGAIN ? count - done : 1;
      this.#unsent.value += lost;
      done += lost || sent;
    }
  }

  /** Like `send`, but on another thread if one is free. Gives the batch to fill next. */
  pass(descriptor: number, batch: DatagramBatch, count: number, workers: number): DatagramBatch {
    if (count < WORTH_A_THREAD || this.#inFlight >= workers * BATCHES_PER_WORKER) {
      this.send(descriptor, batch, count);
      return batch;
    }
    this.#inFlight++;
    this.#libc.sendmmsgLater(descriptor, batch.headersFrom(0), count, 0, (error, result) => {
      const sent = error ? 0 : Math.max(result, 0);
      this.#sentByWorkers.value += sent;
      this.send(descriptor, batch, count, sent);
      this.#spare.push(batch);
      if (--this.#inFlight === 0) for (const action of this.#onIdle.splice(0)) action();
    });
    return this.#spare.pop() ?? this.#makeBatch();
  }

  /** A descriptor that another thread still uses must stay open, or its number could become another socket's. */
  whenIdle(action: () => void): void {
    if (this.isIdle) action();
    else this.#onIdle.push(action);
  }
}
