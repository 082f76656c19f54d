import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { RECORD_SAMPLES } from '../../../test/support/record-samples.ts';
import type { ByteString } from '../../base/bytes.ts';
import { toName } from '../name.ts';
import { makeRecord } from '../records.ts';
import { DATA_SYNTAX } from './data-syntax.ts';
import { formatData, formatRecord, formatTypedData } from './format.ts';
import { parseRecord } from './parse.ts';
import { PresentationError } from './words.ts';

const hexOf = (data: string) => Buffer.from(parseRecord(`x. ${data}`).data, 'latin1').toString('hex');
const settings = { seed: 5, numRuns: 4000 };

test.each(RECORD_SAMPLES)('%s reads and prints as it is', (data) => {
  const line = `name.example. 300 IN ${data}`;
  expect(formatRecord(parseRecord(line))).toBe(line);
});

test.each([
  ['www A 192.0.2.1', 'www.example. 60 IN A 192.0.2.1'],
  ['@ in 1h30m mx 10 mail ; comment', 'example. 5400 IN MX 10 mail.example.'],
  ['a\\.b 0 CNAME c\\.', 'a\\.b.example. 0 IN CNAME c\\..example.'],
  ['  x. CH TXT ( bare\n "a""b" é )', 'x. 60 CH TXT "bare" "a" "b" "\\195\\169"'],
  ['x. CLASS1 TYPE1 \\# 4 c000 0201', 'x. 60 IN A 192.0.2.1'],
  ['x. DS 1 RSASHA256 2 ab cd', 'x. 60 IN DS 1 8 2 ABCD'],
  ['x. LOC 52 N 4 30 W 0', 'x. 60 IN LOC 52 0 0.000 N 4 30 0.000 W 0.00m 1m 10000m 10m'],
  [`x. TXT ${'k'.repeat(256)}`, `x. 60 IN TXT "${'k'.repeat(255)}" "k"`],
])('%j means %s', (text, line) => {
  expect(formatRecord(parseRecord(text, { origin: toName('example'), ttl: 60 }))).toBe(line);
});

test('service parameters are sorted, and commas inside a protocol survive', () => {
  expect(hexOf('SVCB 1 . port=53 alpn=h2 mandatory=port,alpn')).toBe(
    '000100' + '0000000400010003' + '00010003026832' + '000300020035',
  );
  expect(hexOf(String.raw`SVCB 1 . alpn="a\\,b,h2"`)).toBe('000100' + '00010007' + '03612c62' + '026832');
});

test.each([
  ['', 'the line ends where a domain name should be'],
  ['x. A 192.0.2', '"192.0.2" is not an IPv4 address'],
  ['x. A 192.0.2.1 extra', 'the line should have ended'],
  ['x. AAAA 192.0.2.1', 'not an IPv6 address'],
  ['x. MX 65536 mail.', 'not a number from 0 to 65535'],
  ['x. 4294967296 A 192.0.2.1', 'not a TTL'],
  ['x. BOGUS 1', 'not a record type'],
  ['x. OPT \\# 0', 'holds no data'],
  ['x. TXT "open', 'a quote is never closed'],
  ['x. TXT ( a', 'never closed'],
  ['x. TXT \\256', 'not escaped as'],
  ['x. TYPE999 abc', 'LENGTH HEX'],
  ['x. TYPE999 \\# 2 ab', 'has 1 octets, not 2'],
  ['x. CNAME \\# 2 c00c', 'does not have the form'],
  ['x. RRSIG A 8 1 1 20300230000000 1 1 . AA==', 'not a time'],
  ['x. HTTPS 1 . port=1 port=2', 'given once'],
  ['x. A 192.0.2.1\ny. A 192.0.2.2', 'more than one record'],
])('%j is refused: %s', (text, reason) => {
  expect(() => parseRecord(text)).toThrow(reason);
});

test('a record that fits no message is refused', () => {
  expect(() => parseRecord(`x. TXT ${'a'.repeat(65_000)}`)).toThrow('the limit is 64900');
  expect(() => parseRecord(`x. TXT ${'a '.repeat(300_000)}`)).toThrow('longer than 400000');
});

test('data that breaks its type is printed in the generic form', () => {
  expect(formatData({ type: 15, data: '\0\x01\x05ab' as ByteString })).toBe('\\# 5 0001056162');
  expect(formatData({ type: 1, data: '' as ByteString })).toBe('\\# 0');
});

describe('fuzzing', () => {
  const edits = (unit: fc.Arbitrary<string>) =>
    fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.string({ unit, maxLength: 2 })), {
      minLength: 1,
      maxLength: 3,
    });
  const edited = (text: string, changes: [number, number, string][]) =>
    changes.reduce((sum, [at, cut, added]) => {
      const start = at % (sum.length + 1);
      return sum.slice(0, start) + added + sum.slice(start + cut);
    }, text);

  test('any data prints as ASCII, and a typed form reads back to the same octets', () => {
    const octet = fc.nat(255).map((code) => String.fromCharCode(code));
    const samples = fc.constantFrom(...RECORD_SAMPLES.map((data) => parseRecord(`x. ${data}`)));
    fc.assert(
      fc.property(samples, edits(octet), (sample, changes) => {
        const record = makeRecord(sample.name, sample.type, 1, edited(sample.data, changes) as ByteString);
        expect(formatRecord(record)).toMatch(/^[ -~]+$/);
        if (formatTypedData(record) !== undefined || !DATA_SYNTAX.has(record.type)) {
          expect(parseRecord(formatRecord(record))).toEqual(record);
        }
      }),
      settings,
    );
  });

  test('any text is a record that survives printing, or a PresentationError', () => {
    const character = fc.constantFrom(...' \t\n\\"();.,=#@-09aZé\0');
    fc.assert(
      fc.property(fc.constantFrom(...RECORD_SAMPLES), edits(character), (sample, changes) => {
        let record: ReturnType<typeof parseRecord>;
        try {
          record = parseRecord(edited(`x. 1 IN ${sample}`, changes));
        } catch (error) {
          expect(error).toBeInstanceOf(PresentationError);
          return;
        }
        expect(parseRecord(formatRecord(record))).toEqual(record);
      }),
      settings,
    );
  });
});
