/** Samples in each round that the server can afford. */
const BUDGET = 1024;
/** With nothing else to do, each client's first 256 troubles of a round are all looked at. */
const FINEST = -7;
const COARSEST = 12;

/**
 * Picks the troubles that go into the history. The more a client has had in this round, the fewer of its further
 * ones are picked, so that a flood costs little and hides nobody else's single query.
 */
export class Sampler {
  #level = FINEST;
  #picked = 0;
  #state = 0x2545f491;

  /** How many troubles the client's `ordinal`th of this round stands for, or 0 if it is passed over. */
  weigh(ordinal: number): number {
    const bits = Math.min(31 - Math.clz32(ordinal) + this.#level, 24);
    if (bits > 0) {
      // Not every n-th, which would always hit the same step of a search.
      this.#state = (Math.imul(this.#state, 1_664_525) + 1_013_904_223) | 0;
      if (this.#state >>> (32 - bits) !== 0) return 0;
    }
    if (++this.#picked % BUDGET === 0) this.#level = Math.min(this.#level + 1, COARSEST);
    return bits > 0 ? 1 << bits : 1;
  }

  nextRound(): void {
    if (this.#picked < BUDGET / 2) this.#level = Math.max(this.#level - 1, FINEST);
    this.#picked = 0;
  }
}
