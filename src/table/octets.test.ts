import { expect, it } from 'vitest';
import { lowerCaseOctets } from './octets.ts';

it('lowers exactly the capitals, whatever stands beside them', () => {
  const lowered = (octet) => (octet >= 0x41 && octet <= 0x5a ? octet + 0x20 : octet);
  const word = (one, other) => (one << 24) | (other << 16) | (one << 8) | other;
  const wrong = [];
  for (let pair = 0; pair < 0x10000; pair++) {
    const [one, other] = [pair >> 8, pair & 0xff];
    if (lowerCaseOctets(word(one, other)) !== word(lowered(one), lowered(other))) wrong.push(pair);
  }
  expect(wrong).toEqual([]);
});
