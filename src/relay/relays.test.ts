import { expect, it, onTestFinished } from 'vitest';
import { ManualClock } from '../../test/support/manual-clock.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { IDLE_AFTER, MAX_SELECTIONS, Relays } from './relays.ts';
import { PLAIN } from './selection.ts';

function open() {
  const clock = new ManualClock();
  const closing = new AbortController();
  onTestFinished(() => closing.abort());
  const silent = () => new Promise(() => {});
  const relays = new Relays({ stream: silent, json: silent }, testRuntime(clock), closing.signal);
  const of = (index: number, isOwn?) => relays.of({ ...PLAIN, labelSelector: `team=${index}` }, isOwn);
  return { clock, relays, of };
}

it("serves nodes every selection of the relay's own Corefile, and counts none of them", () => {
  const { of } = open();
  const own = Array.from({ length: 3 * MAX_SELECTIONS }, (_, index) => of(100 + index, true));
  for (let index = 0; index < MAX_SELECTIONS; index++) of(index);
  expect(own.filter((relay, index) => of(100 + index) !== relay)).toEqual([]);
  expect(() => of(200, true)).not.toThrow();
  expect(() => of(MAX_SELECTIONS)).toThrow('already serves');
});

it('refuses a selection too many, until one is no longer asked for', async () => {
  const { clock, relays, of } = open();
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
