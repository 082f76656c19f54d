import type { Cell } from '../base/metrics.ts';
import type { Observer } from './exchange.ts';

const observers = new WeakMap<Cell, Observer>();

/** The one observer that adds one to `cell`. Entries of the answer table can then share it. */
export function incrementing(cell: Cell): Observer {
  let observer = observers.get(cell);
  if (!observer) {
    observer = () => {
      cell.value++;
    };
    observers.set(cell, observer);
  }
  return observer;
}
