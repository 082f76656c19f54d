export const NO_ENTRY = -1;

const HASH = 0;
const NEXT = 1;
const SLOT = 2;
const POSITION = 3;
const ENTRY_SIZE = 4;
const FIRST_CAPACITY = 64;

/**
 * A multimap from a hash to a place: a slot and a position within it. It lives in typed arrays at 20
 * bytes an entry, unseen by the garbage collector. It keeps no keys, so callers check what they find.
 */
export class HashIndex {
  #buckets = new Int32Array(FIRST_CAPACITY).fill(NO_ENTRY);
  #entries = new Int32Array(FIRST_CAPACITY * ENTRY_SIZE);
  #used = 0;
  #free = NO_ENTRY;

  add(hash: number, slot: number, position = 0): void {
    let entry = this.#free;
    if (entry === NO_ENTRY) {
      if (this.#used === this.#entries.length) this.#grow();
      entry = this.#used;
      this.#used += ENTRY_SIZE;
    } else {
      this.#free = this.#field(entry, NEXT);
    }
    this.#entries[entry + HASH] = hash;
    this.#entries[entry + SLOT] = slot;
    this.#entries[entry + POSITION] = position;
    this.#link(entry);
  }

  remove(hash: number, slot: number, position = 0): void {
    const bucket = this.#bucketOf(hash);
    let previous = NO_ENTRY;
    for (let entry = this.#buckets[bucket] as number; entry !== NO_ENTRY; entry = this.#field(entry, NEXT)) {
      if (
        this.slot(entry) === slot &&
        this.position(entry) === position &&
        this.#field(entry, HASH) === hash
      ) {
        if (previous === NO_ENTRY) this.#buckets[bucket] = this.#field(entry, NEXT);
        else this.#entries[previous + NEXT] = this.#field(entry, NEXT);
        this.#entries[entry + NEXT] = this.#free;
        this.#free = entry;
        return;
      }
      previous = entry;
    }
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
    return this.#entries[entry + field] as number;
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
    this.#entries[entry + NEXT] = this.#buckets[bucket] as number;
    this.#buckets[bucket] = entry;
  }

  /** Only when no entry is free, so every one is live. */
  #grow(): void {
    const entries = new Int32Array(this.#entries.length * 2);
    entries.set(this.#entries);
    this.#entries = entries;
    this.#buckets = new Int32Array(this.#buckets.length * 2).fill(NO_ENTRY);
    for (let entry = 0; entry < this.#used; entry += ENTRY_SIZE) this.#link(entry);
  }
}
