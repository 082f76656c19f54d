import { expect, it } from 'vitest';
import { decimal, formatSeconds } from './format.ts';

it('spells numbers as String does', () => {
  const values = [0, 7, 999, 1000, 1001, 40_012, 65_535, 1_000_020];
  expect(values.map(decimal)).toEqual(values.map(String));
});

it('spells durations without an exponent or trailing zeros', () => {
  const spelt = [0, 2, 0.5, 1.0625, 2 ** -20, 2 ** -7].map(formatSeconds);
  expect(spelt).toEqual(['0s', '2s', '0.5s', '1.0625s', '0.000000953s', '0.0078125s']);
});
