import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameReader, framed } from './frames.ts';

test('messages come out of a stream as they went in, however it is cut', () => {
  const messages = fc.array(fc.uint8Array({ maxLength: 300, size: 'max' }));
  const property = fc.property(
    messages,
    fc.infiniteStream(fc.integer({ min: 1, max: 400 })),
    (sent, cuts) => {
      const reader = new FrameReader();
      const received = [];
      for (let rest = Buffer.concat(sent.map(framed)); rest.length > 0; ) {
        const size = cuts.next().value;
        reader.read(rest.subarray(0, size), (message) => received.push(Uint8Array.from(message)));
        rest = rest.subarray(size);
      }
      expect(received).toEqual(sent);
    },
  );
  fc.assert(property, { seed: 4 });
});
