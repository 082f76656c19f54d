import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { RequestLimits } from './request-limits.ts';

const { signal } = new AbortController();

it('lets a burst through, and then keeps to the rate', async () => {
  const clock = new ManualClock();
  const limits = new RequestLimits(clock, { qps: 2, burst: 3 });
  const times: number[] = [];
  for (let count = 0; count < 5; count++) void limits.enter(signal).then(() => times.push(clock.now()));
  await nextTurn();
  await clock.advance(2000);
  expect(times).toEqual([0, 0, 0, 500, 1000]);
});

it('holds requests while too many are in flight, and gives a cancelled one no place', async () => {
  const clock = new ManualClock();
  const limits = new RequestLimits(clock, { maxInflight: 1 });
  const cancelling = new AbortController();
  const events: string[] = [];
  await limits.enter(signal);
  limits.enter(cancelling.signal).catch(() => events.push('cancelled'));
  void limits.enter(signal).then(() => events.push('entered'));
  cancelling.abort();
  await nextTurn();
  await clock.advance(100);
  expect(events).toEqual(['cancelled']);
  limits.leave();
  await clock.advance(100);
  expect(events).toEqual(['cancelled', 'entered']);
});

it('refuses at once when the queue is full', async () => {
  const limits = new RequestLimits(new ManualClock(), { qps: 1, burst: 1 });
  for (let count = 0; count < 256; count++) void limits.enter(signal);
  await expect(limits.enter(signal)).rejects.toThrow('too many requests');
});
