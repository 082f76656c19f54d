import type { Clock, Timer } from '../../base/clock.ts';

export interface Deadline {
  /** Both fields belong to `DeadlineQueue`. The index starts as -1. */
  alarmAt: number;
  alarmIndex: number;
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

  /** Replaces the sleeper's earlier alarm, if it has one. */
  set(sleeper: Deadline, time: number): void {
    sleeper.alarmAt = time;
    this.#settle(sleeper, sleeper.alarmIndex < 0 ? this.#heap.push(sleeper) - 1 : sleeper.alarmIndex);
    if (time < this.#timerAt) this.#arm(time);
  }

  clear(sleeper: Deadline): void {
    const index = sleeper.alarmIndex;
    if (index < 0) return;
    sleeper.alarmIndex = -1;
    const last = this.#heap.pop() as Deadline;
    if (last !== sleeper) this.#settle(last, index);
  }

  #arm(time: number): void {
    this.#timer?.cancel();
    this.#timerAt = time;
    this.#timer = this.#clock.after(Math.max(Math.ceil(time - this.#clock.now()), 0), () => this.#ring());
  }

  #ring(): void {
    const now = this.#clock.now();
    try {
      for (let first = this.#heap[0]; first && first.alarmAt <= now; first = this.#heap[0]) {
        this.clear(first);
        first.wake(now);
      }
    } finally {
      // The process outlives an error, and without a timer no query would ever time out again.
      this.#timerAt = Number.POSITIVE_INFINITY;
      if (this.#heap[0]) this.#arm(this.#heap[0].alarmAt);
    }
  }

  /** Moves the sleeper from `start`, up or down, to where the heap is in order. */
  #settle(sleeper: Deadline, start: number): void {
    const heap = this.#heap;
    let index = start;
    while (index > 0 && this.#timeAt((index - 1) >> 1) > sleeper.alarmAt) {
      index = this.#move((index - 1) >> 1, index);
    }
    for (let child = 2 * index + 1; index >= start && child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && this.#timeAt(child + 1) < this.#timeAt(child)) child++;
      if (this.#timeAt(child) >= sleeper.alarmAt) break;
      index = this.#move(child, index);
    }
    heap[index] = sleeper;
    sleeper.alarmIndex = index;
  }

  #timeAt(index: number): number {
    return (this.#heap[index] as Deadline).alarmAt;
  }

  /** Returns the place that is now free. */
  #move(from: number, to: number): number {
    const sleeper = this.#heap[from] as Deadline;
    this.#heap[to] = sleeper;
    sleeper.alarmIndex = to;
    return from;
  }
}
