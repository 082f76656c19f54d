import { expect, it } from 'vitest';
import { Flag, Rcode, RecordType } from '../../wire/constants.ts';
import { toName } from '../../wire/name.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';
import { differingFields, fullOutlineOf } from '../common/outline.ts';
import { deliberateReason } from './deliberate.ts';

/** `RCODE FLAGS | answer | authority`, with commas between records. */
function outline(text: string) {
  const [head, ...sections] = text.split('|').map((part) => part.trim());
  const [answer = [], authority = []] = sections.map((lines) =>
    lines ? lines.split(',').map((line) => parseRecord(line.trim())) : [],
  );
  const [rcode, ...names] = head.split(' ');
  const flags = names.reduce((all, name) => all | Flag[name], 0);
  return fullOutlineOf({
    id: 0,
    opcode: 0,
    questions: [],
    edns: undefined,
    rcode: Rcode[rcode],
    flags,
    answer,
    authority,
    additional: [],
  });
}

function isExcused(question: string, old: string, fresh: string): boolean {
  const [name, type] = question.split(' ');
  const [coredns, truename] = [outline(old), outline(fresh)];
  const fields = differingFields(coredns, truename);
  expect(fields).not.toEqual([]);
  const asked = { name: toName(name), type: RecordType[type] };
  return fields.every((field) => deliberateReason({ question: asked, field, coredns, truename, age: 0 }));
}

const WEB = 'web.shop.svc.cluster.local.';
const CLUSTER = 'cluster.local. SOA ns.dns.cluster.local. h. 1 2 3 4 5';
const ZONE = 'org. SOA ns.org. h. 1 2 3 4 5';
const serving = (host: string) => `NOERROR AA | cluster.local. NS ${host}`;
const KUBE_DNS = serving('kube-dns.kube-system.svc.cluster.local.');

it.each([
  ['cluster.local NS', KUBE_DNS, serving('truename.kube-system.svc.cluster.local.')],
  ['cluster.local NS', KUBE_DNS, serving('ns.dns.cluster.local.')],
  [`_tcp.${WEB} SRV`, `NXDOMAIN AA || ${CLUSTER}`, `NOERROR AA || ${CLUSTER}`],
  ['a.org A', 'NOERROR AA RA | a.org. A 192.0.2.1', 'NOERROR RA | a.org. A 192.0.2.1'],
  ['a.org A', 'NOERROR AA | a.org. A 192.0.2.1, a.org. A 192.0.2.1', 'NOERROR AA | a.org. A 192.0.2.1'],
  ['a.org NS', 'NOERROR AA | a.org. CNAME org.', 'NOERROR AA | a.org. CNAME org., org. NS ns.org.'],
])('excuses %s: %s against %s', (question, old, fresh) => {
  expect(isExcused(question, old, fresh)).toBe(true);
});

it.each([
  ['cluster.local NS', KUBE_DNS, serving('ns.example.org.')],
  [`${WEB} A`, `NXDOMAIN AA || ${CLUSTER}`, `NOERROR AA || ${CLUSTER}`],
  [`${WEB} A`, `NOERROR AA | ${WEB} A 10.96.0.1`, `NOERROR AA || ${CLUSTER}`],
  [`_tcp.${WEB} TXT`, `NOERROR RA | _tcp.${WEB} TXT x`, `NOERROR AA || ${CLUSTER}`],
  ['a.org A', 'NOERROR AA | a.org. A 192.0.2.1', 'NOERROR | a.org. A 192.0.2.1'],
  [
    'a.org A',
    'NOERROR AA | a.org. CNAME b.org., b.org. A 192.0.2.1 | org. NS ns.org.',
    `NOERROR AA | a.org. CNAME b.org. | ${ZONE}`,
  ],
  ['a.org A', 'NOERROR AA | a.org. CNAME b.net. | org. NS ns.org.', 'SERVFAIL'],
  ['a.org A', `NXDOMAIN RA | a.org. CNAME b.org. | ${ZONE}`, `NOERROR RA | a.org. CNAME b.org. | ${ZONE}`],
  ['a.org A', `NXDOMAIN RA || ${ZONE}`, 'NXDOMAIN RA'],
  ['a.org AAAA', 'NOERROR | a.org. AAAA 64:ff9b::1', `NOERROR RA || ${ZONE}`],
  ['a.org ANY', 'NOERROR AA | a.org. A 192.0.2.1', 'NOERROR AA | a.org. A 192.0.2.2'],
  ['a.org A', 'NOERROR AA | a.org. CNAME org.', 'NOERROR AA | a.org. CNAME org., org. A 192.0.2.1'],
])('does not excuse %s: %s against %s', (question, old, fresh) => {
  expect(isExcused(question, old, fresh)).toBe(false);
});

it('excuses an answer in place of a failure only if it is marked as stale', () => {
  const answer = outline('NOERROR RA | a.org. A 192.0.2.1');
  const question = { name: toName('a.org'), type: RecordType.A };
  const reason = (old, isStale) =>
    deliberateReason({
      question,
      field: 'rcode',
      coredns: outline(old),
      truename: { ...answer, isStale },
      age: 0,
    });
  expect(reason('SERVFAIL', true)).toMatch(/expired answer/);
  expect([reason('SERVFAIL', false), reason(`NXDOMAIN RA || ${ZONE}`, true)]).toEqual([undefined, undefined]);
});
