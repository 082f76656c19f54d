import type { Clock, Timer } from '../../base/clock.ts';

export interface Deadline {
  /** Both fields belong to `DeadlineQueue`. The index starts as -1. */
  dueAt: number;
  heapIndex: number;
  wake(now: number): void;
}

/**
 * Any number of deadlines on one timer. Nearly every deadline is cancelled by a reply, and here
 * that costs a few swaps in a heap, where a timer of its own would cost an allocation and two lists.
 */
export class DeadlineQueue {
  readonly #clock: Clock;
  readonly #heap: Deadline[] = [];
  #timer: Timer | undefined;
  #timerAt = Number.POSITIVE_INFINITY;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Replaces the earlier time, if there is one. */
  set(deadline: Deadline, time: number): void {
    deadline.dueAt = time;
    this.#settle(deadline, deadline.heapIndex < 0 ? this.#heap.push(deadline) - 1 : deadline.heapIndex);
    if (time < this.#timerAt) this.#arm(time);
  }

  clear(deadline: Deadline): void {
    const index = deadline.heapIndex;
    if (index < 0) return;
    deadline.heapIndex = -1;
    const last = this.#heap.pop() as Deadline;
    if (last !== deadline) this.#settle(last, index);
  }

  #arm(time: number): void {
    this.#timer?.cancel();
    this.#timerAt = time;
    this.#timer = this.#clock.after(Math.max(Math.ceil(time - this.#clock.now()), 0), () => this.#expire());
  }

  #expire(): void {
    const now = this.#clock.now();
    try {
      for (let first = this.#heap[0]; first && first.dueAt <= now; first = this.#heap[0]) {
        this.clear(first);
        first.wake(now);
      }
    } finally {
      // The process outlives an error, and without a timer no query would ever time out again.
      this.#timerAt = Number.POSITIVE_INFINITY;
      if (this.#heap[0]) this.#arm(this.#heap[0].dueAt);
    }
  }

  /** Moves the deadline from `start`, up or down, to where the heap is in order. */
  #settle(deadline: Deadline, start: number): void {
    const heap = this.#heap;
    let index = start;
    while (index > 0 && this.#timeAt((index - 1) >> 1) > deadline.dueAt) {
      index = this.#move((index - 1) >> 1, index);
    }
    for (let child = 2 * index + 1; index >= start && child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && this.#timeAt(child + 1) < this.#timeAt(child)) child++;
      if (this.#timeAt(child) >= deadline.dueAt) break;
      index = this.#move(child, index);
    }
    heap[index] = deadline;
    deadline.heapIndex = index;
  }

  #timeAt(index: number): number {
    return (this.#heap[index] as Deadline).dueAt;
  }

  /** Returns the place that is now free. */
  #move(from: number, to: number): number {
    const deadline = this.#heap[from] as Deadline;
    this.#heap[to] = deadline;
    deadline.heapIndex = to;
    return from;
  }
}
