import type { Clock } from './clock.ts';

/** Allows `rate` actions a second on average, and `burst` of them at once. */
export class TokenBucket {
  readonly #clock: Clock;
  readonly #rate: number;
  readonly #burst: number;
  #tokens: number;
  #countedAt: number;

  constructor(clock: Clock, rate: number, burst: number) {
    this.#clock = clock;
    this.#rate = rate;
    this.#burst = burst;
    this.#tokens = burst;
    this.#countedAt = clock.now();
  }

  /** Milliseconds until there is a token; 0 if there is one now. */
  get wait(): number {
    const now = this.#clock.now();
    this.#tokens = Math.min(this.#burst, this.#tokens + ((now - this.#countedAt) * this.#rate) / 1000);
    this.#countedAt = now;
    return Math.max(0, ((1 - this.#tokens) * 1000) / this.#rate);
  }

  tryTake(): boolean {
    if (this.wait > 0) return false;
    this.#tokens--;
    return true;
  }
}
