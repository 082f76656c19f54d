/** Questions in a row, each asked after the last was answered, that only a query without EDNS got through. */
const FAILURES_TO_REMEMBER = 3;
/** In milliseconds: how long that is remembered, and how long an answer vouches for EDNS. */
const MEMORY = 300_000;
const PROOF_LIFETIME = 10_000;

/** What is known of whether one upstream can bear EDNS. One answer to a query with EDNS outweighs all else. */
export class EdnsSupport {
  #workedAt = Number.NEGATIVE_INFINITY;
  #failedAt = Number.NEGATIVE_INFINITY;
  #failures = 0;

  /** It has worked lately, so an error or a silence is unlikely to be about EDNS. */
  works(now: number): boolean {
    return now - this.#workedAt < PROOF_LIFETIME;
  }

  isLacking(now: number): boolean {
    return this.#failures >= FAILURES_TO_REMEMBER && now - this.#failedAt < MEMORY;
  }

  /** Whether even a query that needs EDNS may do without. */
  mayBeLacking(now: number): boolean {
    return this.#workedAt === Number.NEGATIVE_INFINITY || this.isLacking(now);
  }

  worked(now: number): void {
    this.#workedAt = now;
    this.#failures = 0;
  }

  /** Questions that waited through the same outage count as one. */
  onlyPlainWorked(askedAt: number, now: number): void {
    if (askedAt < this.#failedAt) return;
    this.#failedAt = now;
    this.#failures++;
  }
}
