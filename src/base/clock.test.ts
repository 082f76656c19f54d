import { afterEach, expect, test, vi } from 'vitest';
import { systemClock } from './clock.ts';

afterEach(() => void vi.useRealTimers());

test('chores share one timer, keep their intervals, and end with the last', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'clearTimeout'] });
  const runs = [0, 0];
  const often = systemClock.every(1000, () => runs[0]++, 'chore');
  await vi.advanceTimersByTimeAsync(100);
  const seldom = systemClock.every(2000, () => runs[1]++, 'chore');
  expect(vi.getTimerCount()).toBe(1);
  await vi.advanceTimersByTimeAsync(4000);
  often.cancel();
  await vi.advanceTimersByTimeAsync(2000);
  expect(runs).toEqual([4, 3]);
  seldom.cancel();
  expect(vi.getTimerCount()).toBe(0);
});
