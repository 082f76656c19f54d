import type { Clock, Timer } from '../base/clock.ts';
import { codeOf } from '../base/errors.ts';

/** All in milliseconds. */
export const REFUSED_FOR = 1000;
export const DEFAULT_PATIENCE = 5000;
const PROBE_INTERVAL = 250;
const REFUSALS = ['ECONNREFUSED', 'ECONNRESET', 'EPIPE'];

/** Decides when a source that has yet to deliver counts as away: after a second of refusals, or in due time. */
export class Outage {
  readonly #clock: Clock;
  readonly #onBegin: () => void;
  #timer: Timer | undefined;
  #refusedSince: number | undefined;

  /** `patience` may grow while it runs. */
  constructor(clock: Clock, patience: () => number, onBegin: () => void) {
    const startedAt = clock.now();
    const wait = (limit: number): void => {
      this.#timer = clock.after(Math.max(startedAt + limit - clock.now(), 0), () =>
        patience() > limit ? wait(patience()) : this.#begin(),
      );
    };
    this.#clock = clock;
    this.#onBegin = onBegin;
    wait(patience());
  }

  /** Gives the longest pause before the next try, so that the verdict rests on a fresh one. */
  failed(error: unknown): number | undefined {
    const now = this.#clock.now();
    this.#refusedSince = REFUSALS.includes(codeOf(error) ?? '') ? (this.#refusedSince ?? now) : undefined;
    if (!this.#timer || this.#refusedSince === undefined) return undefined;
    if (now - this.#refusedSince < REFUSED_FOR) return PROBE_INTERVAL;
    this.#begin();
    return undefined;
  }

  cancel(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  #begin(): void {
    this.cancel();
    this.#onBegin();
  }
}
