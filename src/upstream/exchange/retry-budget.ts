const RESERVE = 256;
const SHARE = 0.1;

/**
 * Bounds the queries that are sent again in vain to a tenth of all. An upstream that is overloaded, or
 * that limits its packet rate, must not get twice the queries because it is slow.
 */
export class RetryBudget {
  #left = RESERVE;

  /** For each question. */
  earn(): void {
    this.#add(SHARE);
  }

  spend(): boolean {
    if (this.#left < 1) return false;
    this.#left--;
    return true;
  }

  /** For a repeat that brought the answer. */
  refund(): void {
    this.#add(1);
  }

  #add(amount: number): void {
    this.#left = Math.min(this.#left + amount, RESERVE);
  }
}
