import { expect, it, onTestFinished } from 'vitest';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { IDLE_AFTER, MAX_SELECTIONS, Relays } from './relays.ts';
import { PLAIN } from './selection.ts';

it('refuses a selection too many, until one is no longer asked for', async () => {
  const clock = new ManualClock();
  const closing = new AbortController();
  onTestFinished(() => closing.abort());
  const silent = () => new Promise(() => {});
  const relays = new Relays({ stream: silent, json: silent }, testRuntime(clock), closing.signal);
  const of = (index: number) => relays.of({ ...PLAIN, labelSelector: `team=${index}` });
  const [first, second] = Array.from({ length: MAX_SELECTIONS }, (_, index) => of(index));
  expect(() => of(MAX_SELECTIONS)).toThrow('already serves');
  expect(relays.of(PLAIN)).toBe(relays.plain);
  await clock.advance(IDLE_AFTER / 2);
  expect(of(0)).toBe(first);
  await clock.advance(IDLE_AFTER / 2);
  expect(of(0)).toBe(first);
  expect(of(1)).not.toBe(second);
  expect(() => of(MAX_SELECTIONS)).not.toThrow();
});
