import { setImmediate as nextTurn } from 'node:timers/promises';
import { requireHeapRoom } from './heap.ts';

/** A few milliseconds of parsing. */
const SLICE_SIZE = 1000;
/** A few MiB. A file with fewer is never refused. */
const ITEMS_PER_HEAP_CHECK = 10_000;

/** Visits every item, pausing now and then, so that queries and probes are served while a large file loads. */
export async function forEachInSlices<T>(items: Iterable<T>, visit: (item: T) => void): Promise<void> {
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % SLICE_SIZE === 0) await nextTurn();
  }
}

/** The same for items that are kept. @throws Error before they fill the heap. */
export function loadInSlices<T>(items: Iterable<T>, keep: (item: T) => void): Promise<void> {
  let count = 0;
  return forEachInSlices(items, (item) => {
    if (++count % ITEMS_PER_HEAP_CHECK === 0) requireHeapRoom();
    keep(item);
  });
}
