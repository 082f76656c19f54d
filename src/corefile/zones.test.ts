import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isWithin, toName } from '../wire/name.ts';
import { parseZones } from './zones.ts';

test.each([
  ['.', ['.']],
  ['dns://Example.org:53', ['example.org.']],
  ['10.0.0.0/8', ['10.in-addr.arpa.']],
  ['10.1.3.9/23', ['2.1.10.in-addr.arpa.', '3.1.10.in-addr.arpa.']],
  ['10.1.2.3/32', ['3.2.1.10.in-addr.arpa.']],
  ['0.0.0.0/0', ['in-addr.arpa.']],
  ['::/0', ['ip6.arpa.']],
  ['fc00::/7', ['c.f.ip6.arpa.', 'd.f.ip6.arpa.']],
  ['2001:db8::/32:53', ['8.b.d.0.1.0.0.2.ip6.arpa.']],
  ['10.0.0.0/33', ['10.0.0.0/33.']],
  ['a..b', undefined],
  [`${'a'.repeat(64)}.org`, undefined],
])('%s', (text, zones) => {
  expect(parseZones(text)).toEqual(zones);
});

test('the zones of a prefix hold exactly its addresses', () => {
  const octets = (address) => [24, 16, 8, 0].map((shift) => (address >>> shift) & 0xff);
  const bit = fc.integer({ min: 1, max: 32 });
  const property = fc.property(fc.integer(), bit, bit, (address, bits, flipped) => {
    const zones = parseZones(`${octets(address).join('.')}/${bits}`);
    const name = toName(
      `${octets(address ^ (1 << (32 - flipped)))
        .reverse()
        .join('.')}.in-addr.arpa`,
    );
    expect(zones.some((zone) => isWithin(name, zone))).toBe(flipped > bits);
    expect(zones.length).toBeLessThanOrEqual(128);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
