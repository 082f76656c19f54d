import { expect, it } from 'vitest';
import { RecordType } from '../../wire/constants.ts';
import { toName } from '../../wire/name.ts';
import { deliberateReason } from './deliberate.ts';

const serving = (host: string) => ({
  rcode: 'NOERROR',
  flags: ['AA'],
  answer: [`cluster.local. NS ${host}`],
  authority: [],
  additional: [],
});

it.each([
  ['truename.kube-system.svc.cluster.local.', true],
  ['ns.dns.cluster.local.', true],
  ['ns.example.org.', false],
])("excuses %s in place of kube-dns as a zone's server: %s", (host, isExcused) => {
  const reason = deliberateReason({
    question: { name: toName('cluster.local'), type: RecordType.NS },
    field: 'answer',
    coredns: serving('kube-dns.kube-system.svc.cluster.local.'),
    truename: serving(host),
  });
  expect(reason !== undefined).toBe(isExcused);
});
