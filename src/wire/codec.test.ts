import dnsPacket from 'dns-packet';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { dataOf, makeQuery } from '../../test/support/dns-client.ts';
import { mutatedPacket } from '../../test/support/mutations.ts';
import { addresses, records } from '../../test/support/scripted-plugin.ts';
import { seededRandom } from '../../test/support/test-runtime.ts';
import { RecordType } from './constants.ts';
import { DATA_LAYOUTS } from './data-layout.ts';
import { decodeHead, decodeMessage } from './decode.ts';
import { encodeMessage } from './encode.ts';
import { WireError } from './message.ts';
import { isWithin, labelsOf, nameFromLabels, parentOf, parseName, toName } from './name.ts';
import { nameData, soaData, srvData } from './records.ts';

const SEEDED = { seed: 7, numRuns: 400 };
const uint = (bits) => fc.integer({ min: 0, max: 2 ** bits - 1 });
const octets = (limits) => fc.uint8Array(limits).map((bytes) => Buffer.from(bytes).toString('latin1'));
const labels = fc.array(
  fc.oneof(fc.constantFrom('a', 'A', 'svc', 'local'), octets({ minLength: 1, maxLength: 40 })),
  { maxLength: 5 },
);
const anyName = labels.map(nameFromLabels);
const opaqueType = uint(16).filter((type) => !DATA_LAYOUTS.has(type) && ![1, 28, 41].includes(type));
const typedData = fc.oneof(
  fc.tuple(fc.constant(RecordType.A), octets({ minLength: 4, maxLength: 4 })),
  fc.tuple(fc.constantFrom(RecordType.CNAME, RecordType.PTR, RecordType.DNAME), anyName.map(nameData)),
  fc.tuple(
    fc.constant(RecordType.SRV),
    anyName.map((target) => srvData({ priority: 0, weight: 1, port: 2, target })),
  ),
  fc.tuple(
    fc.constant(RecordType.SOA),
    fc
      .tuple(anyName, anyName)
      .map(([primary, mailbox]) =>
        soaData({ primary, mailbox, serial: 1, refresh: 2, retry: 3, expire: 4, minimum: 5 }),
      ),
  ),
  fc.tuple(opaqueType, octets({ maxLength: 80 })),
);
const section = fc.array(
  fc
    .tuple(anyName, uint(16), uint(32), typedData)
    .map(([name, kind, ttl, [type, data]]) => ({ name, type, class: kind, ttl, data })),
  { maxLength: 6 },
);
const anyMessage = fc.record({
  id: uint(16),
  flags: uint(16).map((word) => word & 0x87f0),
  opcode: uint(4),
  rcode: uint(4),
  questions: fc.array(fc.record({ name: anyName, type: uint(16), class: uint(16) }), { maxLength: 2 }),
  answer: section,
  authority: section,
  additional: section,
  edns: fc.option(
    fc.record({
      version: uint(8),
      udpSize: uint(16),
      dnssecOk: fc.boolean(),
      options: fc.array(fc.record({ code: uint(16), data: octets() })),
    }),
    { nil: undefined },
  ),
});

describe('the codec', () => {
  it('round-trips any message, with any octet in its names and unknown types byte for byte', () => {
    fc.assert(
      fc.property(
        anyMessage,
        (message) => void expect(decodeMessage(encodeMessage(message))).toEqual(message),
      ),
      SEEDED,
    );
  });

  it('throws nothing but WireError, and keeps whatever it accepts', () => {
    const random = seededRandom(3);
    let accepted = 0;
    for (let count = 0; count < 20_000; count++) {
      const packet = mutatedPacket(random);
      let message;
      try {
        message = decodeMessage(packet);
      } catch (error) {
        if (error instanceof WireError) continue;
        throw error;
      }
      accepted++;
      expect(decodeMessage(encodeMessage(message))).toEqual(message);
    }
    expect(accepted).toBeGreaterThan(2000);
  });

  it('compresses owners and CNAME targets but never an SRV target', () => {
    const size = (line) =>
      encodeMessage({ ...makeQuery('a.example.org', 'A', { edns: false }), answer: records(line) }).length -
      31;
    expect(size('a.example.org. CNAME b.example.org.')).toBe(12 + 4);
    expect(size('a.example.org. SRV 0 0 1 b.example.org.')).toBe(12 + 6 + 15);
  });

  it('points at nothing beyond the reach of a pointer, and refuses more than 64 KiB', () => {
    const answer = Array.from({ length: 1500 }, (_, index) => addresses(`h${index >> 1}.example.org.`, 1)[0]);
    expect(decodeMessage(encodeMessage({ ...makeQuery('example.org'), answer })).answer).toEqual(answer);
    expect(() => encodeMessage({ ...makeQuery('a'), answer: addresses('a.', 4200) })).toThrow(
      /longer than 65535/,
    );
  });

  it.each([
    ['a pointer to itself', 'c00c00010001', /pointer/],
    ['a pointer forwards', 'c00e00010001', /pointer/],
    ['a reserved label', `40${'61'.repeat(64)}0000010001`, /reserved/],
    ['a name of 256 octets', `${`3f${'61'.repeat(63)}`.repeat(4)}0000010001`, /255/],
    ['a cut question', '01610000', /ends early/],
  ])('refuses %s', (_title, question, reason) => {
    expect(() => decodeMessage(Buffer.from(`000100000001000000000000${question}`, 'hex'))).toThrow(reason);
  });

  it('reads the head of a reply that was cut in mid-record', () => {
    const cut = encodeMessage({ ...makeQuery('a', 'A', { id: 9 }), answer: addresses('a.', 3) }).subarray(
      0,
      40,
    );
    expect(decodeHead(cut)).toMatchObject({ id: 9, questions: [{ name: 'a.' }] });
  });
});

describe('against dns-packet', () => {
  const host = fc
    .array(fc.constantFrom('a', 'B', 'web', 'svc', 'x-1', '_tcp'), { minLength: 1, maxLength: 5 })
    .map((parts) => parts.join('.'));
  const foreign = fc.oneof(
    fc.ipV4().map((data) => ['A', data, data]),
    fc
      .integer({ min: 1, max: 0xffff })
      .map((group) => ['AAAA', `fd00::${group.toString(16)}`, `fd00::${group.toString(16)}`]),
    fc.tuple(fc.constantFrom('CNAME', 'NS', 'PTR'), host).map(([type, data]) => [type, data, `${data}.`]),
    fc
      .tuple(uint(16), host)
      .map(([preference, exchange]) => ['MX', { preference, exchange }, `${preference} ${exchange}.`]),
    fc
      .tuple(uint(16), host)
      .map(([port, target]) => ['SRV', { priority: 1, weight: 2, port, target }, `1 2 ${port} ${target}.`]),
    host.map((text) => ['TXT', [Buffer.from(text)], `"${text}"`]),
  );

  it('reads what it writes, and writes what it reads', () => {
    const property = fc.property(
      uint(16),
      host,
      fc.array(fc.tuple(host, uint(31), foreign)),
      (id, asked, rows) => {
        const answers = rows.map(([name, ttl, [type, data]]) => ({ name, ttl, type, data }));
        const theirs = dnsPacket.encode({
          id,
          type: 'response',
          questions: [{ name: asked, type: 'A' }],
          answers,
        });
        const ours = decodeMessage(theirs);
        expect(ours.answer.map((record) => [record.name, record.ttl, dataOf([record])[0]])).toEqual(
          rows.map(([name, ttl, [, , text]]) => [`${name}.`, ttl, text]),
        );
        expect(dnsPacket.decode(encodeMessage(ours))).toEqual(dnsPacket.decode(theirs));
      },
    );
    fc.assert(property, SEEDED);
  });
});

describe('names', () => {
  it('have one printable spelling that gives back their octets', () => {
    const property = fc.property(labels, (parts) => {
      const name = nameFromLabels(parts);
      expect(name).toMatch(/^[\x20-\x7e]+$/);
      expect(labelsOf(name)).toEqual(parts);
      expect(parseName(name)).toBe(name);
      expect(labelsOf(parentOf(name))).toEqual(parts.slice(1));
    });
    fc.assert(property, SEEDED);
  });

  it('lie within a zone only at a label boundary', () => {
    const within = (name) => isWithin(toName(name), toName('example.org'));
    expect(
      ['a.example.org', 'example.org', 'anexample.org', 'a\\.example.org', 'a\\\\.example.org'].map(within),
    ).toEqual([true, true, false, false, true]);
  });
});
