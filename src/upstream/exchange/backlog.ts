/**
 * First come, first served, until the oldest has waited too long. Then the newest goes first: in a queue that
 * does not end, each would otherwise get its turn just as its client gives up, and none would be of use.
 */
export class Backlog<T> {
  readonly #patience: number;
  readonly #since = new Map<T, number>();
  /** In order of arrival. It may hold some that have left. */
  #arrivals: T[] = [];

  constructor(patience: number) {
    this.#patience = patience;
  }

  get size(): number {
    return this.#since.size;
  }

  /** Oldest first. */
  [Symbol.iterator](): IterableIterator<T> {
    return this.#since.keys();
  }

  add(item: T, now: number): void {
    this.#since.set(item, now);
    this.#arrivals.push(item);
  }

  delete(item: T): boolean {
    const had = this.#since.delete(item);
    if (this.#arrivals.length > 2 * this.#since.size) this.#arrivals = [...this];
    return had;
  }

  /** It stays until it is deleted. */
  next(now: number): T | undefined {
    if (this.#since.size === 0) return undefined;
    const [oldest, since] = this.#since.entries().next().value as [T, number];
    if (now - since <= this.#patience) return oldest;
    while (!this.#since.has(this.#arrivals.at(-1) as T)) this.#arrivals.pop();
    return this.#arrivals.at(-1);
  }
}
