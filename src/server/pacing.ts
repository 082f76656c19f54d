import { setImmediate as nextTurn } from 'node:timers/promises';
import { requireHeapRoom } from '../platform/heap.ts';

/** A few milliseconds of work. A Corefile with fewer is never refused. */
const DIRECTIVES_PER_SLICE = 200;
/** About what one takes once it has started. */
const DIRECTIVE_SIZE = 4096;
/** More than a file may fill, since at a reload the old configuration is about to go. */
const FULLEST = 0.8;
/** Allowed on top of that, so that some work is done between two forced collections. */
const GARBAGE = 0.05;

/**
 * Gives the function to call before each block of a Corefile. It pauses now and then for queries and probes,
 * and throws before the heap is full, so that a reload fails and the process does not.
 */
export function pacer(): (directives: number) => Promise<void> {
  let count = 0;
  return async (directives) => {
    count += directives;
    if (count < DIRECTIVES_PER_SLICE) return;
    requireHeapRoom(count * DIRECTIVE_SIZE, FULLEST, GARBAGE);
    count = 0;
    await nextTurn();
  };
}
