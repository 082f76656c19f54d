import { describe, expect, test } from 'vitest';
import { heapFlagsFor } from './heap.ts';

const sizeOf = (space, limit) =>
  heapFlagsFor(limit)
    .find((flag) => flag.startsWith(`--max-${space}-space`))
    ?.split('=')[1];

describe("the heap's limits", () => {
  test.each([
    [30, '1', '48'],
    [100, '1', '51'],
    [170, '2', '103'],
    [512, '8', '360'],
    [8192, '16', '6120'],
  ])('a container of %i MiB gets semi-spaces of %s and an old space of %s', (limit, semi, old) => {
    expect([sizeOf('semi', limit), sizeOf('old', limit)]).toEqual([semi, old]);
  });

  test("without a limit, the young generation is the stock pod's and the old one is V8's choice", () => {
    expect([sizeOf('semi', undefined), sizeOf('old', undefined)]).toEqual(['2', undefined]);
  });
});

test('collects garbage on other threads only where they have a core', () => {
  expect(heapFlagsFor(170, 1)).toContain('--single-threaded-gc');
  expect(heapFlagsFor(170, 2)).not.toContain('--single-threaded-gc');
});
