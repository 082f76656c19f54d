import { expect, it } from 'vitest';
import { Flag, Rcode, RecordType } from '../../wire/constants.ts';
import type { Message } from '../../wire/message.ts';
import { toName } from '../../wire/name.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';
import { judge } from './judge.ts';

const NAME = 'db-0.db.shop.svc.cluster.local.';
const soa = (ttl: number) =>
  `cluster.local. ${ttl} IN SOA ns.dns.cluster.local. h.cluster.local. 1 2 3 4 ${ttl}`;
const a = (host: number, ttl = 30) => `${NAME} ${ttl} IN A 10.1.0.${host}`;
const SRV = `${NAME} 30 IN SRV 0 100 80 ${NAME}`;

function reply({
  rcode = 0,
  flags = Flag.AA as number,
  answer = [],
  authority = [],
  additional = [],
}): Message {
  const read = (lines: string[]) => lines.map((line) => parseRecord(line));
  const sections = { answer: read(answer), authority: read(authority), additional: read(additional) };
  return { id: 0, opcode: 0, questions: [], edns: undefined, rcode, flags, ...sections };
}

const denial = (ttl: number) => ({ rcode: Rcode.NXDOMAIN, authority: [soa(ttl)] });

it.each([
  ['an unconfirmed denial', 'A', denial(30), denial(1), undefined],
  ['a denial with another TTL', 'A', denial(30), denial(5), 'authority'],
  ['a pod that only the old server has', 'A', { answer: [a(1)] }, denial(1), 'rcode'],
  ['a pod that only the new server has', 'AAAA', denial(30), { authority: [soa(30)] }, 'rcode'],
  ['a record that is missing', 'A', { answer: [a(1), a(2)] }, { answer: [a(1)] }, 'answer'],
  ['a cluster name without authority', 'A', { answer: [a(1)] }, { answer: [a(1)], flags: Flag.RA }, 'flags'],
  ["a TTL that CoreDNS's cache raised", 'A', { answer: [a(1, 5)] }, { answer: [a(1, 0)] }, undefined],
  [
    'a target without its address',
    'SRV',
    { answer: [SRV], additional: [a(1)] },
    { answer: [SRV] },
    undefined,
  ],
  [
    'a target with another address',
    'SRV',
    { answer: [SRV], additional: [a(1)] },
    { answer: [SRV], additional: [a(2)] },
    'additional',
  ],
])('judges %s', async (_, type, old, fresh, field) => {
  const verdict = await judge(
    { name: toName(NAME), type: RecordType[type] },
    { askBoth: async () => [reply(old), reply(fresh)], pause: async () => undefined, strict: false },
  );
  expect(verdict).toMatchObject(
    field ? { kind: 'different', difference: { fields: [field] } } : { kind: 'same' },
  );
});
