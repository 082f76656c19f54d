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
  every(interval: number, action: () => void): Timer;
}

/** Node fires a longer timer at once. */
const MAX_DELAY = 2 ** 31 - 1;

function cancellable(timeout: NodeJS.Timeout): Timer {
  timeout.unref();
  return { cancel: () => clearTimeout(timeout) };
}

export const systemClock: Clock = {
  now: () => performance.now(),
  wallTime: () => Date.now(),
  after: (delay, action) => cancellable(setTimeout(action, Math.min(delay, MAX_DELAY))),
  every: (interval, action) => cancellable(setInterval(action, Math.min(interval, MAX_DELAY))),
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
