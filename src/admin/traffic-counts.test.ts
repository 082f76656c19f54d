import fc from 'fast-check';
import { expect, test } from 'vitest';
import { HeavyHitters } from './traffic-counts.ts';

test('it holds no more than its capacity, and every count is within the stated bound', () => {
  const keys = fc.array(fc.oneof(fc.nat(2), fc.nat(1000)), { maxLength: 400, size: 'max' });
  fc.assert(
    fc.property(keys, fc.integer({ min: 1, max: 12 }), (stream, capacity) => {
      const hitters = new HeavyHitters(capacity);
      for (const key of stream) hitters.add(key);
      const held = hitters.heaviest(Number.POSITIVE_INFINITY);
      expect(held.length).toBeLessThanOrEqual(capacity);
      expect(held).toEqual(held.toSorted((one, other) => other.count - one.count));
      expect(hitters.undercount).toBeLessThanOrEqual(stream.length / (capacity + 1));
      const errors = stream.map(
        (key) =>
          stream.filter((other) => other === key).length - (held.find((row) => row.key === key)?.count ?? 0),
      );
      expect(errors.filter((error) => error < 0 || error > hitters.undercount)).toEqual([]);
    }),
    { seed: 8 },
  );
});
