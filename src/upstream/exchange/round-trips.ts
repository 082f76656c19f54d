/** In milliseconds: before anything is known, and the least, which a pause of our own should not reach. */
const FIRST_HEDGE_DELAY = 100;
const MIN_HEDGE_DELAY = 25;

/** Smooths an upstream's round trips as TCP does (RFC 6298 §2), to tell when a reply is overdue. */
export class RoundTrips {
  #mean = Number.NaN;
  #deviation = 0;

  get mean(): number | undefined {
    return Number.isNaN(this.#mean) ? undefined : this.#mean;
  }

  get overdueAfter(): number {
    if (Number.isNaN(this.#mean)) return FIRST_HEDGE_DELAY;
    return Math.max(this.#mean + Math.max(4 * this.#deviation, this.#mean / 4), MIN_HEDGE_DELAY);
  }

  add(sample: number): void {
    if (Number.isNaN(this.#mean)) {
      this.#mean = sample;
      this.#deviation = sample / 2;
    } else {
      this.#deviation += (Math.abs(sample - this.#mean) - this.#deviation) / 4;
      this.#mean += (sample - this.#mean) / 8;
    }
  }
}
