import type { Versions } from '../../base/versions.ts';
import type { CacheItem } from './item.ts';
import { partitionOf } from './lifetime.ts';
import type { CacheOptions, PartitionName } from './options.ts';
import { CachePartition, type MemoryBudget } from './partition.ts';

export interface StoreListener {
  /** A client has asked for the entry: for the first time, or again. */
  wanted(entry: CacheItem, isRepeat: boolean): void;
  /** Called while the entry still has its reply. */
  removed(entry: CacheItem): void;
  /** Resolves once the removals so far will outlive the process. */
  flushed(): Promise<void>;
  closed(): void;
}

/**
 * The entries of one server block; it can outlive a configuration. A key has one entry, on one of the
 * two partitions, so an old denial can never hide a newer answer.
 */
export class CacheStore {
  readonly partitions: Readonly<Record<PartitionName, CachePartition>>;
  listener: StoreListener | undefined;
  readonly #budget: MemoryBudget;
  #closed = false;

  constructor(options: CacheOptions, budget: MemoryBudget, versions: Versions) {
    const removed = (entry: CacheItem): void => this.listener?.removed(entry);
    const success = new CachePartition(options.success.capacity, versions, removed);
    const denial = new CachePartition(options.denial.capacity, versions, removed);
    this.partitions = { success, denial };
    this.#budget = budget;
    budget.partitions.add(success).add(denial);
  }

  get(key: string): CacheItem | undefined {
    return this.partitions.success.entries.get(key) ?? this.partitions.denial.entries.get(key);
  }

  /** The key must have no entry. */
  add(entry: CacheItem): void {
    if (this.#closed) return;
    this.#budget.makeRoom(entry.bytes);
    this.partitions[partitionOf(entry.kind)].add(entry);
  }

  remove(entry: CacheItem): void {
    this.partitions[partitionOf(entry.kind)].remove(entry);
  }

  /** Ends even if entries arrive faster than they are read. */
  *entries(): Generator<CacheItem> {
    for (const { entries } of Object.values(this.partitions)) {
      let left = entries.size;
      for (const entry of entries.values()) {
        if (left-- === 0) break;
        yield entry;
      }
    }
  }

  close(): void {
    this.#closed = true;
    this.listener?.closed();
    this.listener = undefined;
    for (const partition of Object.values(this.partitions)) this.#budget.partitions.delete(partition);
  }
}
