/**
 * Finds the most frequent keys of a stream in bounded memory (Misra and Gries, 1982). Of n keys added,
 * any that makes up more than n / (capacity + 1) is held, and no count is too high or more than that too low.
 */
export class HeavyHitters<Key> {
  /** How far any count may be too low. */
  undercount = 0;
  readonly #capacity: number;
  readonly #counters = new Map<Key, { count: number }>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  add(key: Key): void {
    const counters = this.#counters;
    const counter = counters.get(key);
    if (counter) counter.count++;
    else if (counters.size < this.#capacity) counters.set(key, { count: 1 });
    else {
      // Each step undoes one earlier addition, so the cost per key stays constant.
      this.undercount++;
      for (const [held, other] of counters) if (--other.count === 0) counters.delete(held);
    }
  }

  heaviest(limit: number): { key: Key; count: number }[] {
    return Array.from(this.#counters, ([key, { count }]) => ({ key, count }))
      .sort((one, other) => other.count - one.count)
      .slice(0, limit);
  }
}
