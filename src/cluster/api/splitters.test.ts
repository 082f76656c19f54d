import fc from 'fast-check';
import { expect, it } from 'vitest';
import { JsonList, MAX_OBJECT_BYTES } from './json-list.ts';
import { LineSplitter } from './line-splitter.ts';

function* piecesOf(text: string, sizes: number[]) {
  const bytes = Buffer.from(text);
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const size = sizes[turn % sizes.length];
    yield bytes.subarray(at, at + size);
    at += size;
  }
}

function split(text: string, sizes = [1 << 16]) {
  const items: unknown[] = [];
  const splitter = new JsonList((json) => items.push(json && JSON.parse(json)));
  for (const piece of piecesOf(text, sizes)) splitter.push(piece);
  return { items, metadata: splitter.end() };
}

const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
const trickyText = fc.string({ unit: fc.constantFrom(...'"\\{}[],é\n😀a') });
const item = fc.record({ text: trickyText, more: fc.jsonValue({ maxDepth: 3 }) });

it('cuts a list into its items wherever the pieces end', () => {
  fc.assert(
    fc.property(fc.array(item), sizes, fc.boolean(), fc.boolean(), (items, cuts, itemsFirst, pretty) => {
      const metadata = { resourceVersion: '7', continue: 'a"}]\\' };
      const text = JSON.stringify(
        itemsFirst ? { items, metadata } : { metadata, items },
        null,
        pretty ? 2 : 0,
      );
      expect(split(text, cuts)).toEqual(JSON.parse(text));
    }),
    { seed: 1, numRuns: 300 },
  );
});

it('takes no part of a list for the whole', () => {
  const text = JSON.stringify({ metadata: { resourceVersion: '7' }, items: [{ a: [1] }, { b: '}]}' }] });
  for (let length = 0; length < text.length; length++) expect(() => split(text.slice(0, length))).toThrow();
});

it.each(['{}', '[]', '{"kind":"Status","metadata":{}}', '<html>', 'x'.repeat(1 << 17)])(
  'takes no other reply for an empty list (%#)',
  (text) => expect(() => split(text)).toThrow(/not a/),
);

it('passes over an item that is too large', () => {
  const text = JSON.stringify({ metadata: {}, items: [{ a: 'x'.repeat(MAX_OBJECT_BYTES) }, { b: 1 }] });
  expect(split(text).items).toEqual([undefined, { b: 1 }]);
});

it('cuts a stream into whole lines, and refuses one that does not end', () => {
  fc.assert(
    fc.property(fc.array(item), sizes, (items, cuts) => {
      const lines = items.map((each) => JSON.stringify(each));
      const splitter = new LineSplitter(1 << 20);
      const pieces = [...piecesOf(`${lines.join('\n\n')}\n{"half`, cuts)];
      expect(pieces.flatMap((piece) => [...splitter.linesIn(piece)])).toEqual(lines);
      expect(splitter.isInsideLine).toBe(true);
    }),
    { seed: 1 },
  );
  expect(() => [...new LineSplitter(10).linesIn(Buffer.alloc(11, 'x'))]).toThrow('more than 10 bytes');
});
