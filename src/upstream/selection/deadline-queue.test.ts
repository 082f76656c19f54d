import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { DeadlineQueue } from './deadline-queue.ts';

test('each deadline that is not cleared expires once, at its time, and one timer serves all', async () => {
  const step = fc.record({
    who: fc.nat(15),
    delay: fc.option(fc.integer({ min: 1, max: 60 })),
    pause: fc.nat(4),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 80, size: 'max' }), async (steps) => {
    const clock = new ManualClock();
    const queue = new DeadlineQueue(clock);
    const due = new Map<number, number>();
    const deadlines = Array.from({ length: 16 }, (_, who) => ({
      dueAt: 0,
      heapIndex: -1,
      wake(now: number) {
        expect(now).toBe(due.get(who));
        due.delete(who);
      },
    }));
    for (const { who, delay, pause } of steps) {
      if (delay === null) {
        queue.clear(deadlines[who]);
        due.delete(who);
      } else {
        queue.set(deadlines[who], clock.now() + delay);
        due.set(who, clock.now() + delay);
      }
      expect(clock.pendingTimers).toBeLessThanOrEqual(1);
      await clock.advance(pause);
    }
    await clock.advance(60);
    expect([due.size, clock.pendingTimers]).toEqual([0, 0]);
  });
  await fc.assert(property, { seed: 4, numRuns: 60 });
});

test('a deadline with a bug does not silence the others', async () => {
  const clock = new ManualClock();
  const queue = new DeadlineQueue(clock);
  const woken: number[] = [];
  queue.set({ dueAt: 0, heapIndex: -1, wake: () => JSON.parse('{') }, clock.now() + 10);
  queue.set({ dueAt: 0, heapIndex: -1, wake: (now) => woken.push(now) }, clock.now() + 20);
  await expect(clock.advance(10)).rejects.toThrow(SyntaxError);
  await clock.advance(10);
  expect(woken).toEqual([clock.now()]);
});
