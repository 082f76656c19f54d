import { performance } from 'node:perf_hooks';
import type { Libc, Poller } from './libc.ts';

const POLLIN = 1;
/** Milliseconds for which the event loop is kept waiting, when there are queries and when there are none. */
const BUSY_TURN = 10;
const IDLE_TURN = 50;

interface PolledDescriptor {
  readonly descriptor: number;
  readonly action: () => void;
}

/**
 * `whenReadable` for a worker thread, which waits in `poll` itself. koffi's own watcher aborts the whole
 * process if its thread is terminated or runs out of heap while a socket is readable.
 */
export class BlockingPoll {
  readonly #libc: Libc;
  #watches: readonly PolledDescriptor[] = [];
  /** A `struct pollfd` for each: the descriptor, then the events asked for and those that happened. */
  #requests = new Int32Array(0);
  #address = 0;
  #patience = IDLE_TURN;

  /** It keeps the thread alive from here on. */
  constructor(libc: Libc) {
    this.#libc = libc;
    setImmediate(this.#turn);
  }

  whenReadable(descriptor: number, action: () => void): Poller {
    const watch = { descriptor, action };
    this.#watch([...this.#watches, watch]);
    return { unref(): void {}, close: () => this.#watch(this.#watches.filter((other) => other !== watch)) };
  }

  #watch(watches: readonly PolledDescriptor[]): void {
    this.#watches = watches;
    this.#requests = new Int32Array(new ArrayBuffer(8 * watches.length));
    this.#requests.set(watches.flatMap(({ descriptor }) => [descriptor, POLLIN]));
    this.#address = this.#libc.addressOf(this.#requests.buffer);
  }

  readonly #turn = (): void => {
    const watches = this.#watches;
    const end = performance.now() + BUSY_TURN;
    let patience = this.#patience;
    this.#patience = IDLE_TURN;
    while (performance.now() < end && this.#libc.poll(this.#address, watches.length, patience) > 0) {
      for (let index = 0; index < watches.length; index++) {
        if (this.#requests[2 * index + 1] !== POLLIN) watches[index]?.action();
      }
      patience = this.#patience = BUSY_TURN;
    }
    setImmediate(this.#turn);
  };
}
