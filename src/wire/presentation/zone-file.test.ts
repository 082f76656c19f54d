// biome-ignore-all lint/suspicious/noTemplateCurlyInString: $GENERATE is written that way.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FileError } from '../../base/text-file.ts';
import { toName } from '../name.ts';
import { formatRecord } from './format.ts';
import { readZoneFile, ZoneFileError } from './zone-file.ts';

function read(text: string, others: Record<string, string> = {}): string[] {
  const files = new Map(Object.entries({ '/z/db': text, ...others }));
  const records = readZoneFile('/z/db', toName('example'), (path) => {
    const found = files.get(path);
    if (found === undefined) throw new FileError(path, 'no such file');
    return found;
  });
  return Array.from(records, ({ record }) => formatRecord(record));
}

test('owners, origins and TTLs carry over from earlier lines', () => {
  expect(
    read('a 10 A 192.0.2.1\n\tTXT x\n\n$TTL 1m\n$ORIGIN sub\nb 5 NS @\n ; note\n  MX ( 1 ; one\n c )'),
  ).toEqual([
    'a.example. 10 IN A 192.0.2.1',
    'a.example. 10 IN TXT "x"',
    'b.sub.example. 5 IN NS sub.example.',
    'b.sub.example. 60 IN MX 1 c.sub.example.',
  ]);
});

test('an included file is found beside its parent, and leaves the origin as it was', () => {
  const others = { '/z/in/one': 'a TXT 1\n$ORIGIN net.\n$INCLUDE "two"', '/z/in/two': 'b TXT 2' };
  expect(read('$TTL 9\n$INCLUDE in/one sub\nc TXT 3', others)).toEqual([
    'a.sub.example. 9 IN TXT "1"',
    'b.net. 9 IN TXT "2"',
    'c.example. 9 IN TXT "3"',
  ]);
});

test('$GENERATE counts, with offsets, widths and bases', () => {
  expect(
    read('$GENERATE 9-11/2 h${1,3,x} 7 A 192.0.2.$\n$GENERATE 26-26 ${0,5,n} TXT ${-1,0,X}$$\\$'),
  ).toEqual([
    'h00a.example. 7 IN A 192.0.2.9',
    'h00c.example. 7 IN A 192.0.2.11',
    'a.1.0.example. 0 IN TXT "19$$"',
  ]);
});

test.each([
  ['a TXT (\n1\n)\nb A x', '/z/db:4: "x" is not an IPv4 address'],
  ['a A\nb NS c', '/z/db:1: the line ends'],
  ['\n$INCLUDE db', '/z/db:2: /z/db includes itself'],
  ['$INCLUDE gone', '/z/db:1: cannot read /z/gone'],
  ['$BOGUS', 'is not one of $ORIGIN'],
  ['$GENERATE 0-65536 h$ TXT a', 'more than 65536 records'],
  ['$GENERATE 5-1 h$ TXT a', 'not a range'],
  ['$GENERATE 1-5/0 h$ TXT a', 'not a range'],
  ['$GENERATE 1-5 h${-2} TXT a', 'with a result from 0'],
  ['$GENERATE 1-5 h TXT ${0,999}', 'a width up to 255'],
])('%j is refused', (text, reason) => {
  expect(() => read(text)).toThrow(reason);
});

test('what CoreDNS loads a zone with costs at most its own record', () => {
  const text = ' NS ns\na TLSA 3 1 1 zz\nb APL 1:10.0.0.0/8\nc HINFO "x y"\nd TXT "\\999"\ne A\n';
  const skipped: string[] = [];
  const records = [
    ...readZoneFile(
      '/z/db',
      toName('example'),
      () => text,
      (problem) => skipped.push(problem),
    ),
  ];
  expect(records.map(({ record }) => formatRecord(record))).toEqual([
    'example. 0 IN NS ns.example.',
    'c.example. 0 IN HINFO "x" "y"',
  ]);
  expect(skipped.map((problem) => problem.split(':')[1])).toEqual(['2', '3', '5', '6']);
});

test('includes are bounded in depth and number, and data in size', () => {
  const chain = (copies: number, length: number) =>
    Object.fromEntries(
      Array.from({ length: length + 1 }, (_, at) => [
        `/z/${at}`,
        at < length ? `$INCLUDE ${at + 1}\n`.repeat(copies) : '',
      ]),
    );
  expect(() => read('$INCLUDE 0', chain(1, 20))).toThrow('nested more than 7 deep');
  expect(() => read('$INCLUDE 0', chain(50, 5))).toThrow('may take 1000 files');
  expect(() => read(`$GENERATE 1-60000 h$ TXT ${'a'.repeat(60_000)}`)).toThrow('bytes of data');
});

test('the number of records is bounded', () => {
  const records = readZoneFile('/z/db', toName('example'), () => `a TXT a${'\n TXT a'.repeat(500_000)}`);
  expect(() => Array.from(records, () => 0)).toThrow('/z/db:500001: a zone may hold 500000 records');
});

test('a no-break space, as pasted from a web page, separates words unless it is quoted', () => {
  expect(read('a\u00a05\u00a0TXT "\u00a0"\n\u00a0NS b')).toEqual([
    'a.example. 5 IN TXT "\\194\\160"',
    'a.example. 5 IN NS b.example.',
  ]);
});

test('fuzzing: any text gives records or an error that names its line', () => {
  const piece = fc.constantFrom(
    ...[
      '$ORIGIN ',
      '$TTL ',
      '$INCLUDE ',
      '$GENERATE 1-3 ',
      '\na TXT ',
      ' IN ',
      ' NS ',
      ' A 192.0.2.$',
      '${',
      ',',
      '}',
      'db',
    ],
    ...'\n\n \t"\\();.@$1aé\0',
  );
  fc.assert(
    fc.property(fc.string({ unit: piece, maxLength: 14 }), (text) => {
      try {
        for (const line of read(text)) expect(line).toMatch(/^[ -~]+$/);
      } catch (error) {
        expect(error).toBeInstanceOf(ZoneFileError);
        expect((error as Error).message).toMatch(/^\/z\/db:\d+: /);
      }
    }),
    { seed: 5, numRuns: 4000 },
  );
});
