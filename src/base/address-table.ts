import type { Address } from './address.ts';

export const NO_ROW = -1;
/** In words from a row's start. The rest of its eight are the owner's. */
export const FIRST_FIELD = 2;

const KEY = 0;
const TAG = 1;
const ROW_WORDS = 8;
const FIRST_ROWS = 64;

/** An IPv4 address itself, and a hash of an IPv6 one. */
export function keyOfAddress(address: Address): number {
  if (address.length === 4) {
    return (
      (address.charCodeAt(0) << 24) |
      (address.charCodeAt(1) << 16) |
      (address.charCodeAt(2) << 8) |
      address.charCodeAt(3)
    );
  }
  let hash = 0;
  for (let at = 0; at < address.length; at++) hash = Math.imul(hash ^ address.charCodeAt(at), 0x01000193);
  return hash;
}

/** Never zero, which marks a free row. */
const markOf = (address: Address, tag: number): number => (tag << 2) | (address.length === 4 ? 1 : 2);

/**
 * A few numbers for each client, for work on every query. Between two queries the kernel empties the processor's cache,
 * and a `Map` of objects then costs six misses where a row here costs one. A full table starts afresh.
 */
export class AddressTable<T = undefined> {
  /** Views of the rows. `add` may replace them, and move every row. */
  words: Int32Array = new Int32Array(FIRST_ROWS * ROW_WORDS);
  halves: Uint16Array = new Uint16Array(this.words.buffer);
  doubles: Float64Array = new Float64Array(this.words.buffer);
  readonly #maxRows: number;
  #addresses: (Address | undefined)[] = new Array(FIRST_ROWS);
  #values: (T | undefined)[] = new Array(FIRST_ROWS);
  #size = 0;

  /** `maxRows` is a power of two, of which three quarters are used. */
  constructor(maxRows: number) {
    this.#maxRows = maxRows;
  }

  get isFull(): boolean {
    return this.#size >= 0.75 * this.#maxRows;
  }

  /** The row's place in `words`, or `NO_ROW`. An address has a row for each `tag`, a number of 30 bits. */
  find(address: Address, tag = 0): number {
    const { words } = this;
    const key = keyOfAddress(address);
    const mark = markOf(address, tag);
    for (
      let row = this.#homeOf(key, mark);
      words[row + TAG] !== 0;
      row = (row + ROW_WORDS) & (words.length - 1)
    ) {
      if (words[row + KEY] !== key || words[row + TAG] !== mark) continue;
      if (address.length === 4 || this.#addresses[row / ROW_WORDS] === address) return row;
    }
    return NO_ROW;
  }

  /** For a row that `find` does not find. Its fields are zero. */
  add(address: Address, tag = 0): number {
    if (this.isFull) this.clear();
    else if (this.#size >= 0.75 * this.#values.length) this.#grow();
    const row = this.#take(keyOfAddress(address), markOf(address, tag));
    if (address.length !== 4) this.#addresses[row / ROW_WORDS] = address;
    this.#size++;
    return row;
  }

  valueAt(row: number): T {
    return this.#values[row / ROW_WORDS] as T;
  }

  setValue(row: number, value: T): void {
    this.#values[row / ROW_WORDS] = value;
  }

  visit(action: (row: number) => void): void {
    for (let row = 0; row < this.words.length; row += ROW_WORDS) if (this.words[row + TAG] !== 0) action(row);
  }

  clear(): void {
    this.words.fill(0);
    this.#addresses.fill(undefined);
    this.#values.fill(undefined);
    this.#size = 0;
  }

  #homeOf(key: number, mark: number): number {
    const mixed = Math.imul(key ^ Math.imul(mark, 0x85ebca6b), 0x9e3779b1);
    return (mixed >>> (Math.clz32(this.words.length) + 1)) & -ROW_WORDS;
  }

  #take(key: number, mark: number): number {
    const { words } = this;
    let row = this.#homeOf(key, mark);
    while (words[row + TAG] !== 0) row = (row + ROW_WORDS) & (words.length - 1);
    words[row + KEY] = key;
    words[row + TAG] = mark;
    return row;
  }

  #grow(): void {
    const [words, addresses, values] = [this.words, this.#addresses, this.#values];
    this.words = new Int32Array(2 * words.length);
    this.halves = new Uint16Array(this.words.buffer);
    this.doubles = new Float64Array(this.words.buffer);
    this.#addresses = new Array(2 * values.length);
    this.#values = new Array(2 * values.length);
    for (let old = 0; old < words.length; old += ROW_WORDS) {
      if (words[old + TAG] === 0) continue;
      const row = this.#take(words[old + KEY] as number, words[old + TAG] as number);
      for (let field = FIRST_FIELD; field < ROW_WORDS; field++)
        this.words[row + field] = words[old + field] as number;
      this.#addresses[row / ROW_WORDS] = addresses[old / ROW_WORDS];
      this.#values[row / ROW_WORDS] = values[old / ROW_WORDS];
    }
  }
}
