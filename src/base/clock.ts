import { performance } from 'node:perf_hooks';

export interface Timer {
  cancel(): void;
}

/** All times are in milliseconds. Timers never keep the process alive. */
export interface Clock {
  /** Monotonic, from an arbitrary origin. */
  now(): number;
  /** Since the Unix epoch; may jump. */
  wallTime(): number;
  after(delay: number, action: () => void): Timer;
  /** A `chore` runs together with all others, so that an idle process wakes seldom. Its first run may come early. */
  every(interval: number, action: () => void, kind?: 'chore'): Timer;
}

/** Node fires a longer timer at once. */
const MAX_DELAY = 2 ** 31 - 1;

function cancellable(timeout: NodeJS.Timeout): Timer {
  timeout.unref();
  return { cancel: () => clearTimeout(timeout) };
}

const CHORE_TICK = 1000;
const chores = new Set<{ readonly period: number; readonly action: () => void; ticks: number }>();
let choreTimer: Timer | undefined;

function runChores(): void {
  // Each on its own, so that one which throws stops no other.
  for (const chore of chores) {
    if (++chore.ticks % chore.period === 0) process.nextTick(() => chores.has(chore) && chore.action());
  }
}

function addChore(interval: number, action: () => void): Timer {
  const chore = { period: interval / CHORE_TICK, action, ticks: 0 };
  chores.add(chore);
  choreTimer ??= cancellable(setInterval(runChores, CHORE_TICK));
  return {
    cancel(): void {
      chores.delete(chore);
      if (chores.size > 0) return;
      choreTimer?.cancel();
      choreTimer = undefined;
    },
  };
}

export const systemClock: Clock = {
  now: () => performance.now(),
  wallTime: () => Date.now(),
  after: (delay, action) => cancellable(setTimeout(action, Math.min(delay, MAX_DELAY))),
  every: (interval, action, kind) =>
    kind === 'chore' && interval % CHORE_TICK === 0
      ? addChore(interval, action)
      : cancellable(setInterval(action, Math.min(interval, MAX_DELAY))),
};

export function sleep(clock: Clock, delay: number): Promise<void> {
  return new Promise((resolve) => clock.after(delay, resolve));
}

/** Waits for `work`, but no longer than `limit`. Tells whether the work finished. */
export function waitAtMost(clock: Clock, limit: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const timer = clock.after(limit, () => resolve(false));
    work.then(() => resolve(true), reject).finally(() => timer.cancel());
  });
}
