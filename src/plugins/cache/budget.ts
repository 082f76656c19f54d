import { MEMORY_LIMIT } from '../../platform/resources.ts';
import type { CachePartition } from './partition.ts';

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
  readonly shelves = new Set<CachePartition>();

  constructor(limit: number) {
    this.limit = limit;
  }

  get bytes(): number {
    let total = 0;
    for (const shelf of this.shelves) total += shelf.bytes;
    return total;
  }

  /** Takes from the largest shelf, so a flood in one zone leaves the smaller ones alone. */
  makeRoom(bytes: number): void {
    while (this.bytes + bytes > this.limit) {
      let largest: CachePartition | undefined;
      for (const shelf of this.shelves) if (shelf.bytes > (largest?.bytes ?? 0)) largest = shelf;
      if (!largest) return;
      largest.evict();
    }
  }
}
