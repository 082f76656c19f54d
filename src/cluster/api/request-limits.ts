import { pause } from '../../base/back-off.ts';
import type { Clock } from '../../base/clock.ts';
import { TokenBucket } from '../../base/token-bucket.ts';
import type { ApiSettings } from './settings.ts';

/** client-go's burst when only a rate is given. */
const DEFAULT_BURST = 10;
const MAX_QUEUED = 256;
const SLOT_POLL_INTERVAL = 5;

/** Holds requests back to the operator's rate and concurrency, first come first served. */
export class RequestLimits {
  readonly #clock: Clock;
  readonly #bucket: TokenBucket | undefined;
  readonly #maxInflight: number;
  #inflight = 0;
  #queued = 0;
  #lastInQueue: Promise<unknown> = Promise.resolve();

  constructor(clock: Clock, { qps = 0, burst, maxInflight }: ApiSettings) {
    this.#clock = clock;
    this.#bucket = qps > 0 ? new TokenBucket(clock, qps, burst || DEFAULT_BURST) : undefined;
    this.#maxInflight = maxInflight || Number.POSITIVE_INFINITY;
  }

  /** Resolves when the request may go. `leave` must follow. */
  enter(signal: AbortSignal): Promise<void> {
    if (this.#queued >= MAX_QUEUED) return Promise.reject(new Error('too many requests wait for their turn'));
    this.#queued++;
    const turn = this.#lastInQueue.then(() => this.#waitForRoom(signal)).finally(() => this.#queued--);
    this.#lastInQueue = turn.catch(() => {});
    return turn;
  }

  leave(): void {
    this.#inflight--;
  }

  async #waitForRoom(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    while (this.#inflight >= this.#maxInflight || this.#bucket?.tryTake() === false) {
      await pause(this.#clock, this.#bucket?.wait || SLOT_POLL_INTERVAL, signal);
      signal.throwIfAborted();
    }
    this.#inflight++;
  }
}
