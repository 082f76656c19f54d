import { expect, it } from 'vitest';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { RecordType } from '../../wire/constants.ts';

it.each([
  ['localhost', 'A', 'NOERROR', ['127.0.0.1']],
  ['LocalHost', 'AAAA', 'NOERROR', ['::1']],
  ['localhost', 'NS', 'NOERROR', ['localhost.']],
  ['localhost', 'MX', 'NOERROR', []],
  ['app.localhost', 'A', 'NOERROR', ['127.0.0.1']],
  ['localhost.shop.svc.cluster.local', 'AAAA', 'NOERROR', ['::1']],
  ['localhost.example.org', 'SOA', 'NOERROR', []],
  ['1.0.0.127.in-addr.arpa', 'PTR', 'NOERROR', ['localhost.']],
  ['0.0.127.in-addr.arpa', 'PTR', 'NOERROR', []],
  ['2.0.0.127.in-addr.arpa', 'PTR', 'NXDOMAIN', []],
  ['255.255.255.255.in-addr.arpa', 'PTR', 'NXDOMAIN', []],
  ['0.in-addr.arpa', 'SOA', 'NOERROR', ['localhost. root.localhost. 1 0 0 0 604800']],
])('answers %s %s with %s %j', async (name, type, rcode, data) => {
  const server = await startServer('. {\nlocal\n}');
  const reply = await server.ask(name, type);
  expect([rcodeOf(reply), dataOf(reply.answer)]).toEqual([rcode, data]);
  expect(reply.authority.map((record) => record.type)).toEqual(data.length === 0 ? [RecordType.SOA] : []);
});

it('passes other names on, and counts searches for localhost', async () => {
  const { server, metric } = await startInFrontOf('local');
  expect(dataOf((await server.ask('localhosting.example.org')).answer)).toEqual(['192.0.2.1']);
  for (const name of ['localhost', 'localhost.example.org', 'localhost.example.org']) await server.ask(name);
  expect(metric('coredns_local_localhost_requests_total')).toBe(2);
});

it('answers the same with the answer table on and off', async () => {
  const names = ['localhost', 'localhost.example.org', '2.0.0.127.in-addr.arpa', 'example.org'];
  expect(await expectSameWithTableOnAndOff('. {\nlocal\nwhoami\n}', { names })).toBeGreaterThan(0);
});

it('passes localhost.<domain> on with "localhost_prefix off"', async () => {
  const { ask } = await startServer('. {\nlocal {\nlocalhost_prefix off\n}\nwhoami\n}');
  expect((await ask('localhost.example.org')).answer).toEqual([]);
  expect((await ask('localhost')).answer).toHaveLength(1);
});
