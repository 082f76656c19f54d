import type { Clock } from './clock.ts';
import type { Random } from './random.ts';

/** Delays that double up to a limit. Each is jittered, so that clients which failed together return apart. */
export class BackOff {
  readonly #random: Random;
  readonly #first: number;
  readonly #longest: number;
  #failures = 0;

  constructor(random: Random, first: number, longest: number) {
    this.#random = random;
    this.#first = first;
    this.#longest = longest;
  }

  next(): number {
    const half = Math.min(this.#longest, this.#first * 2 ** this.#failures++) / 2;
    return half + this.#random.below(half + 1);
  }

  reset(): void {
    this.#failures = 0;
  }
}

/** Like `sleep`, but it ends early, and releases its timer, when `signal` aborts. */
export function pause(clock: Clock, delay: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      timer.cancel();
      signal.removeEventListener('abort', end);
      resolve();
    };
    const timer = clock.after(delay, end);
    if (signal.aborted) end();
    else signal.addEventListener('abort', end);
  });
}
