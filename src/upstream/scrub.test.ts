import { expect, test } from 'vitest';
import { typeNames } from '../wire/mnemonics.ts';
import { toName } from '../wire/name.ts';
import { parseRecord } from '../wire/presentation/parse.ts';
import { ownQuery } from './messages.ts';
import { scrub } from './scrub.ts';

const signature = (owner: string, type: string, signer: string) =>
  `${owner} 60 RRSIG ${type} 13 2 60 20400101000000 20200101000000 1 ${signer} AAAA`;
const SOA = '60 SOA ns. admin. 1 2 3 4 5';

/** A line that starts with a minus must be dropped, and every other one kept in its place. */
function expectScrubbed(name: string, type: string, sections: Record<string, string[]>) {
  const read = (keep: (line: string) => boolean) =>
    Object.fromEntries(
      ['answer', 'authority', 'additional'].map((section) => [
        section,
        (sections[section] ?? []).filter(keep).map((line) => parseRecord(line.replace(/^-/, ''))),
      ]),
    );
  const query = ownQuery(toName(name), typeNames.parse(type), true);
  expect(
    scrub(
      query,
      read(() => true),
    ),
  ).toEqual(read((line) => !line.startsWith('-')));
}

test('a chain stays whole, in any order and letter case, with its signatures', () => {
  expectScrubbed('www.example.net', 'A', {
    answer: [
      'edge.example.com. 60 A 192.0.2.1',
      signature('edge.example.com.', 'A', 'example.com.'),
      'CDN.example.org. 60 CNAME Edge.example.com.',
      'www.example.net. 60 CNAME cdn.example.org.',
      signature('www.example.net.', 'CNAME', 'example.net.'),
      '-edge.example.com. 60 TXT "not asked for"',
      '-edge.example.com. 60 CH A \\# 4 c0000242',
      '-bank.example.org. 60 A 192.0.2.66',
      '-bank.example.org. 60 CNAME edge.example.com.',
      `-${signature('bank.example.org.', 'A', 'example.org.')}`,
    ],
  });
});

test('a DNAME above the chain stays', () => {
  expectScrubbed('www.example.net', 'A', {
    answer: [
      'example.net. 60 DNAME example.org.',
      'www.example.net. 60 CNAME www.example.org.',
      'www.example.org. 60 A 192.0.2.1',
      '-example.com. 60 DNAME example.org.',
    ],
  });
});

test("a denial keeps its zone's SOA and proofs, at the end of the chain too", () => {
  expectScrubbed('www.example.net', 'A', {
    answer: ['www.example.net. 60 CNAME gone.example.org.'],
    authority: [
      `example.org. ${SOA}`,
      'ftp.example.org. 60 NSEC host.example.org. A',
      signature('ftp.example.org.', 'NSEC', 'example.org.'),
      `-example.com. ${SOA}`,
      '-example.com. 60 NS ns.example.com.',
      '-a.example.com. 60 NSEC z.example.com. A',
      `-${signature('a.example.com.', 'NSEC', 'example.com.')}`,
      '-gone.example.org. 60 A 192.0.2.66',
    ],
  });
});

test('a wildcard answer keeps its proof, which comes without an SOA', () => {
  expectScrubbed('www.example.net', 'A', {
    answer: ['www.example.net. 60 A 192.0.2.1'],
    authority: ['*.example.net. 60 NSEC example.net. A', signature('*.example.net.', 'NSEC', 'example.net.')],
  });
});

test('additional addresses stay only for hosts that a kept record names', () => {
  expectScrubbed('example.net', 'ANY', {
    answer: ['example.net. 60 MX 1 mail.example.org.', 'example.net. 60 HTTPS 1 web.example.org.'],
    authority: ['example.net. 60 NS ns.example.org.', '-example.com. 60 NS ns.example.com.'],
    additional: [
      'mail.example.org. 60 A 192.0.2.1',
      'web.example.org. 60 AAAA 2001:db8::1',
      'ns.example.org. 60 A 192.0.2.2',
      '-ns.example.com. 60 A 192.0.2.66',
    ],
  });
});

test('aliases that go round in a circle end the chain', () => {
  expectScrubbed('a.example', 'A', {
    answer: ['a.example. 60 CNAME b.example.', 'b.example. 60 CNAME a.example.'],
  });
});

test('a TTL with the top bit set becomes zero', () => {
  const record = { ...parseRecord('a.example. 60 A 192.0.2.1'), ttl: 2 ** 31 };
  const { answer } = scrub(ownQuery(toName('a.example'), 1, true), {
    answer: [record],
    authority: [],
    additional: [],
  });
  expect(answer).toEqual([{ ...record, ttl: 0 }]);
});
