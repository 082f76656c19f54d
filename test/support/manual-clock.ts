import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock, Timer } from '../../src/base/clock.ts';

interface Scheduled {
  due: number;
  readonly interval: number | undefined;
  readonly action: () => void;
}

/** A clock that moves only when a test moves it. */
export class ManualClock implements Clock {
  #now = 0;
  readonly #scheduled = new Set<Scheduled>();

  get pendingTimers(): number {
    return this.#scheduled.size;
  }

  now(): number {
    return this.#now;
  }

  wallTime(): number {
    return Date.UTC(2030, 0, 1) + this.#now;
  }

  after(delay: number, action: () => void): Timer {
    return this.#schedule({ due: this.#now + delay, interval: undefined, action });
  }

  every(interval: number, action: () => void): Timer {
    return this.#schedule({ due: this.#now + interval, interval, action });
  }

  /** Fires the timers that fall due, in order, letting promises settle after each. */
  async advance(milliseconds: number): Promise<void> {
    const end = this.#now + milliseconds;
    for (let next = this.#earliest(end); next; next = this.#earliest(end)) {
      this.#now = Math.max(this.#now, next.due);
      if (next.interval === undefined) this.#scheduled.delete(next);
      else next.due += next.interval;
      next.action();
      await nextTurn();
    }
    this.#now = end;
  }

  #earliest(end: number): Scheduled | undefined {
    let earliest: Scheduled | undefined;
    for (const timer of this.#scheduled) {
      if (timer.due <= end && (!earliest || timer.due < earliest.due)) earliest = timer;
    }
    return earliest;
  }

  #schedule(timer: Scheduled): Timer {
    this.#scheduled.add(timer);
    return { cancel: () => void this.#scheduled.delete(timer) };
  }
}
