export interface Ranked {
  /** Both belong to the `Ranking`. They start as zero. */
  count: number;
  rank: number;
}

/**
 * Keeps items in order of a count that moves by one, in constant time: an item changes places with
 * the first or last of those that have its count. An item is in the ranking while its count is not zero.
 */
export class Ranking<T extends Ranked> {
  readonly #items: T[] = [];
  /** How many items have a count above the index. */
  readonly #above: number[] = [];

  get highest(): T | undefined {
    return this.#items[0];
  }

  raise(item: T): void {
    if (item.count === 0) item.rank = this.#items.push(item) - 1;
    const first = this.#above[item.count] ?? 0;
    this.#above[item.count++] = first + 1;
    this.#swap(item, first);
  }

  lower(item: T): void {
    const last = (this.#above[--item.count] as number) - 1;
    this.#above[item.count] = last;
    this.#swap(item, last);
    if (item.count === 0) this.#items.pop();
  }

  #swap(item: T, rank: number): void {
    const other = this.#items[rank] as T;
    other.rank = item.rank;
    this.#items[other.rank] = other;
    item.rank = rank;
    this.#items[rank] = item;
  }
}
