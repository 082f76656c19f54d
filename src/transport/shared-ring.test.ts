import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RING_FULL, SharedRing } from './shared-ring.ts';

test('records come out whole and in order, and only a full ring refuses one', () => {
  const step = fc.oneof(
    fc.record({ write: fc.integer({ min: 1, max: 30 }) }),
    fc.record({ read: fc.nat(4) }),
  );
  const property = fc.property(fc.array(step, { minLength: 200, maxLength: 400 }), (steps) => {
    const memory = SharedRing.memoryOf(512);
    const [writer, reader] = [new SharedRing(memory), new SharedRing(memory)];
    const queued: number[][] = [];
    for (const [index, one] of steps.entries()) {
      if ('write' in one) {
        const record = writer.reserve(one.write);
        if (record === RING_FULL) {
          expect(queued).not.toEqual([]);
          continue;
        }
        expect(record % 2).toBe(0);
        const words = new Array(one.write).fill(index);
        writer.words.set(words, record);
        expect(reader.isEmpty).toBe(queued.length === 0);
        writer.commit();
        queued.push(words);
      } else {
        const left = Math.max(queued.length - one.read, 0);
        const someAreLeft = reader.drain(one.read, (record) => {
          const words = queued.shift() ?? [];
          expect([...reader.words.subarray(record, record + words.length)]).toEqual(words);
        });
        expect([queued.length, someAreLeft]).toEqual([left, left > 0]);
      }
    }
  });
  fc.assert(property, { seed: 7, numRuns: 15 });
});
