import { expect, it } from 'vitest';
import { range } from '../../../test/lab/waiting.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { seededRandom } from '../../../test/support/test-runtime.ts';
import { RateLimit } from './rate-limit.ts';
import { RateLimits } from './rate-limits.ts';

it.each([1, 2, 19, 21, 100, 1000])('lets at most %d pass in any second, and not far fewer', async (rate) => {
  const clock = new ManualClock();
  const random = seededRandom(rate);
  const limit = new RateLimit(clock, rate, true);
  const times: number[] = [];
  for (const burst of range(3)) {
    const start = clock.now();
    for (const _ of range(2 * rate)) limit.pass(`${random.below(5)}`, () => times.push(clock.now()));
    await clock.advance(2300 + random.below(2000));
    expect(times).toHaveLength(2 * rate * (burst + 1));
    expect(times.at(-1) - start).toBeLessThan(2300);
  }
  expect(Math.min(...times.slice(rate).map((time, index) => time - times[index]))).toBeGreaterThan(1000);
  expect(clock.pendingTimers).toBe(0);
});

it('serves clients in turn, and work that has begun first', async () => {
  const clock = new ManualClock();
  const limit = new RateLimit(clock, 10, false);
  const events: string[] = [];
  const ask = (client: string, label: string) =>
    limit.admit(
      client,
      () => limit.pass(client, () => events.push(label)),
      () => events.push(`no ${label}`),
    );
  for (const label of ['a1', 'a2', 'a3']) ask('a', label);
  ask('b', 'cancelled').cancel();
  ask('b', 'b1');
  limit.pass('a', () => events.push('repeat'));
  await clock.advance(499);
  expect(events).toEqual(['repeat', 'b1', 'a1', 'a2']);
  await clock.advance(1);
  expect(events.slice(4)).toEqual(['no a3']);
});

it('lines that overlap share the lowest limit, which outlasts any one of them', () => {
  const limits = new RateLimits(new ManualClock());
  const [first, second, bridge] = [{}, {}, {}];
  const rates = () => ['a', 'b', 'c', 'd'].map((address) => limits.of(address)?.perSecond);
  limits.demand(first, ['a', 'b'], 100);
  limits.demand(second, ['c'], 50);
  const original = limits.of('a');
  expect(rates()).toEqual([100, 100, 50, undefined]);
  limits.demand(bridge, ['b', 'c'], 200);
  expect(rates()).toEqual([50, 50, 50, undefined]);
  expect(limits.of('c')).toBe(limits.of('a'));
  limits.withdraw(bridge);
  expect(rates()).toEqual([100, 100, 50, undefined]);
  expect(limits.of('a')).toBe(original);
  expect(limits.of('c').isOpen).toBe(false);
  limits.withdraw(first);
  expect(rates()).toEqual([undefined, undefined, 50, undefined]);
});
