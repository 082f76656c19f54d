export const NO_ENTRY = -1;

const HASH = 0;
const NEXT = 1;
const SLOT = 2;
const POSITION = 3;
const ENTRY_SIZE = 4;
const FIRST_BUCKETS = 64;
/** Entries lie in pages of 256 KiB, so that growing neither copies them nor leaves the old ones as garbage. */
const PAGE_BITS = 16;
const PAGE_SIZE = 1 << PAGE_BITS;
const ENTRIES_PER_BUCKET = 2;

/**
 * A multimap from a hash to a place: a slot and a position within it. It lives in typed arrays at about 20
 * bytes an entry, unseen by the garbage collector. It keeps no keys, so callers check what they find.
 */
export class HashIndex {
  #buckets = new Int32Array(FIRST_BUCKETS).fill(NO_ENTRY);
  readonly #pages: Int32Array[] = [];
  #used = 0;
  #free = NO_ENTRY;

  add(hash: number, slot: number, position = 0): void {
    let entry = this.#free;
    if (entry === NO_ENTRY) {
      if (this.#used === this.#pages.length * PAGE_SIZE) this.#pages.push(new Int32Array(PAGE_SIZE));
      if (this.#used === this.#buckets.length * ENTRIES_PER_BUCKET * ENTRY_SIZE) this.#doubleBuckets();
      entry = this.#used;
      this.#used += ENTRY_SIZE;
    } else {
      this.#free = this.#field(entry, NEXT);
    }
    this.#setField(entry, HASH, hash);
    this.#setField(entry, SLOT, slot);
    this.#setField(entry, POSITION, position);
    this.#link(entry);
  }

  /** Tells whether it was there. */
  remove(hash: number, slot: number, position = 0): boolean {
    const bucket = this.#bucketOf(hash);
    let previous = NO_ENTRY;
    for (let entry = this.#buckets[bucket] as number; entry !== NO_ENTRY; entry = this.#field(entry, NEXT)) {
      if (
        this.slot(entry) === slot &&
        this.position(entry) === position &&
        this.#field(entry, HASH) === hash
      ) {
        if (previous === NO_ENTRY) this.#buckets[bucket] = this.#field(entry, NEXT);
        else this.#setField(previous, NEXT, this.#field(entry, NEXT));
        this.#setField(entry, NEXT, this.#free);
        this.#free = entry;
        return true;
      }
      previous = entry;
    }
    return false;
  }

  first(hash: number): number {
    return this.#seek(this.#buckets[this.#bucketOf(hash)] as number, hash);
  }

  /** The next entry with the same hash. The index must not change during a walk. */
  next(entry: number): number {
    return this.#seek(this.#field(entry, NEXT), this.#field(entry, HASH));
  }

  slot(entry: number): number {
    return this.#field(entry, SLOT);
  }

  position(entry: number): number {
    return this.#field(entry, POSITION);
  }

  #field(entry: number, field: number): number {
    return (this.#pages[entry >> PAGE_BITS] as Int32Array)[(entry & (PAGE_SIZE - 1)) + field] as number;
  }

  #setField(entry: number, field: number, value: number): void {
    (this.#pages[entry >> PAGE_BITS] as Int32Array)[(entry & (PAGE_SIZE - 1)) + field] = value;
  }

  #bucketOf(hash: number): number {
    return hash & (this.#buckets.length - 1);
  }

  #seek(start: number, hash: number): number {
    let entry = start;
    while (entry !== NO_ENTRY && this.#field(entry, HASH) !== hash) entry = this.#field(entry, NEXT);
    return entry;
  }

  #link(entry: number): void {
    const bucket = this.#bucketOf(this.#field(entry, HASH));
    this.#setField(entry, NEXT, this.#buckets[bucket] as number);
    this.#buckets[bucket] = entry;
  }

  /** Only when no entry is free, so every one is live. */
  #doubleBuckets(): void {
    this.#buckets = new Int32Array(this.#buckets.length * 2).fill(NO_ENTRY);
    for (let entry = 0; entry < this.#used; entry += ENTRY_SIZE) this.#link(entry);
  }
}
