import { expect, test } from 'vitest';
import { seededRandom } from '../../../test/support/test-runtime.ts';
import { Arena } from './arena.ts';

test('holds what a Map would, while strings of every length come and go', () => {
  const random = seededRandom(1);
  const arena = new Arena();
  const held: [slot: number, text: string, mark: number][] = [];
  for (let step = 0; step < 30_000; step++) {
    if (random.below(3) === 0 && held.length > 0) {
      arena.release(held.splice(random.below(held.length), 1)[0][0]);
      continue;
    }
    const text = String.fromCharCode(random.below(256)).repeat(1 + random.below(300));
    const slot = arena.take(text);
    arena.mark(slot, step);
    held.push([slot, text, step]);
  }
  expect(arena.size).toBe(held.length);
  expect([...arena.slots()].map((slot) => [slot, arena.at(slot), arena.markOf(slot)])).toEqual(
    held.sort(([one], [other]) => one - other),
  );
});
