import { setImmediate as nextTurn } from 'node:timers/promises';

/** A few milliseconds of parsing. */
const SLICE_SIZE = 1000;

/** Visits every item, pausing now and then, so that queries and probes are served while a large file loads. */
export async function forEachInSlices<T>(items: Iterable<T>, visit: (item: T) => void): Promise<void> {
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % SLICE_SIZE === 0) await nextTurn();
  }
}
