import { NO_BYTES } from '../../base/bytes.ts';
import type { Versions } from '../../base/versions.ts';
import { MEMORY_LIMIT } from '../../platform/resources.ts';
import type { CacheItem } from './item.ts';

/**
 * A bounded set of entries. The oldest goes first, unless it was hit since its last turn: then it
 * goes to the back of the queue. So a hit only sets a flag, and a flood of names that are asked once
 * does not push out the ones in use.
 */
export class CachePartition {
  readonly entries = new Map<string, CacheItem>();
  bytes = 0;
  /** Since the metrics last took the count. */
  evictions = 0;
  readonly #capacity: number;
  readonly #versions: Versions;
  readonly #removed: (entry: CacheItem) => void;
  #oldest: CacheItem | undefined;
  #newest: CacheItem | undefined;

  constructor(capacity: number, versions: Versions, removed: (entry: CacheItem) => void) {
    this.#capacity = capacity;
    this.#versions = versions;
    this.#removed = removed;
  }

  /** The key must not be in the partition. */
  add(entry: CacheItem): void {
    if (this.entries.size >= this.#capacity) this.evict();
    this.entries.set(entry.key, entry);
    this.bytes += entry.bytes;
    this.#enqueue(entry);
  }

  remove(entry: CacheItem): void {
    this.#removed(entry);
    this.entries.delete(entry.key);
    this.bytes -= entry.bytes;
    this.#dequeue(entry);
    entry.packed = NO_BYTES;
    this.#recallCopies(entry);
  }

  evict(): void {
    for (let entry = this.#oldest; entry; entry = this.#oldest) {
      if (!entry.used) {
        this.remove(entry);
        this.evictions++;
        return;
      }
      entry.used = false;
      // The next hit then comes through the cache and sets the flag, so the table's hits need not.
      this.#recallCopies(entry);
      this.#dequeue(entry);
      this.#enqueue(entry);
    }
  }

  /** Counters are shared by hash, so a needless bump would cost other names their place in the table. */
  #recallCopies(entry: CacheItem): void {
    if (entry.copied) this.#versions.bump(entry.key);
    entry.copied = false;
  }

  #enqueue(entry: CacheItem): void {
    entry.older = this.#newest;
    if (this.#newest) this.#newest.newer = entry;
    else this.#oldest = entry;
    this.#newest = entry;
  }

  #dequeue(entry: CacheItem): void {
    if (entry.older) entry.older.newer = entry.newer;
    else this.#oldest = entry.newer;
    if (entry.newer) entry.newer.older = entry.older;
    else this.#newest = entry.older;
    entry.older = undefined;
    entry.newer = undefined;
  }
}

const MEBIBYTE = 1 << 20;
const MIN_BUDGET = 16 * MEBIBYTE;
const MAX_BUDGET = 512 * MEBIBYTE;

/** An eighth of the container's memory limit. */
export function budgetFor(memoryLimit: number = MEMORY_LIMIT ?? 0): number {
  return Math.min(Math.max(Math.floor(memoryLimit / 8), MIN_BUDGET), MAX_BUDGET);
}

/** The bytes that all caches of a server may hold together, however many blocks it has. */
export class MemoryBudget {
  readonly limit: number;
  readonly partitions = new Set<CachePartition>();

  constructor(limit: number) {
    this.limit = limit;
  }

  get bytes(): number {
    let total = 0;
    for (const partition of this.partitions) total += partition.bytes;
    return total;
  }

  /** Takes from the largest partition, so a flood in one zone leaves the smaller ones alone. */
  makeRoom(bytes: number): void {
    while (this.bytes + bytes > this.limit) {
      let largest: CachePartition | undefined;
      for (const partition of this.partitions)
        if (partition.bytes > (largest?.bytes ?? 0)) largest = partition;
      if (!largest) return;
      largest.evict();
    }
  }
}
