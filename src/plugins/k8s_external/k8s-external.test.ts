import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { endpoint, headlessService, service, slice } from '../../../test/lab/objects.ts';
import { dataOf, linesOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer, type TestServer } from '../../../test/support/test-server.ts';

const balanced = (name: string, ...ingress: object[]) => ({
  ...service('shop', name, { type: 'LoadBalancer', clusterIP: '10.96.0.9' }),
  status: { loadBalancer: { ingress } },
});
const manifest = (...items: object[]) => items.map((item) => JSON.stringify(item)).join('\n---\n');
const files = {
  'cluster/web.yaml': manifest(balanced('web', { ip: '192.0.2.1' }, { ip: '2001:db8::1' })),
  'cluster/rest.yaml': manifest(
    balanced('cloud', { hostname: 'lb.example.net' }),
    service('shop', 'inner', { clusterIP: '10.96.0.2' }),
    slice('shop', 'inner', [endpoint('10.1.0.7')]),
    headlessService('shop', 'db'),
    slice('shop', 'db', [endpoint('10.1.0.1', { hostname: 'db-0' }), endpoint('10.1.0.2', { ready: false })]),
    service('system', 'resolver', { clusterIP: '10.96.0.10', externalIPs: ['192.0.2.53'] }),
    slice('system', 'resolver', [endpoint('127.0.0.1')]),
  ),
  hosts: '203.0.113.1 lb.example.net other.ext.test',
};
const corefile = (options = '') => `. {
  bind 127.0.0.1
  kubernetes cluster.local {\n manifests cluster\n}
  k8s_external ext.test in-addr.arpa {\n${options}\n}
  hosts hosts example.net
  transfer ext.test in-addr.arpa {\n to *\n}
  whoami
}`;

describe('records', () => {
  let server: TestServer;
  beforeAll(async () => {
    server = await startServer(corefile('headless'), { files, keepOpen: true });
  });
  afterAll(() => server.close());

  test.each([
    ['web.shop.ext.test A', ['192.0.2.1']],
    ['web.shop.ext.test AAAA', ['2001:db8::1']],
    ['_http._tcp.web.shop.ext.test SRV', ['0 50 80 web.shop.ext.test.']],
    ['cloud.shop.ext.test A', ['203.0.113.1', 'lb.example.net.']],
    ['cloud.shop.ext.test AAAA', ['lb.example.net.']],
    ['_http._tcp.cloud.shop.ext.test SRV', ['0 100 80 lb.example.net.']],
    ['x.web.shop.ext.test A', ['192.0.2.1']],
    ['_http._tcp.web.shop.ext.test A', ['192.0.2.1']],
    ['http.tcp.web.shop.ext.test SRV', ['0 50 80 web.shop.ext.test.']],
    ['10-1-0-7.inner.shop.ext.test A', ['10.1.0.7']],
    ['db.shop.ext.test A', ['10.1.0.1']],
    ['db-0.db.shop.ext.test A', ['10.1.0.1']],
    ['db.shop.ext.test SRV', ['0 100 80 db-0.db.shop.ext.test.']],
    ['1.2.0.192.in-addr.arpa PTR', ['web.shop.ext.test.']],
    ['ext.test NS', ['ns1.dns.ext.test.']],
    ['ns1.dns.ext.test A', ['192.0.2.53']],
  ])('%s is %j', async (question, expected) => {
    const reply = await server.ask(...(question.split(' ') as [string, string]));
    expect([rcodeOf(reply), dataOf(reply.answer)]).toEqual(['NOERROR', expected]);
  });

  test.each([
    ['NOERROR', ['', 'dns.', 'shop.', 'web.shop.', '_tcp.web.shop.', '_http._tcp.web.shop.']],
    [
      'NXDOMAIN',
      [
        'ns2.dns.',
        'nowhere.',
        'inner.shop.',
        'x.y.z.web.shop.',
        '_udp.db.shop.',
        '_ftp._tcp.web.shop.',
        'web\\.shop.',
      ],
    ],
  ])('TXT is denied with %s and the SOA at %j', async (rcode, names) => {
    for (const name of names) {
      const reply = await server.ask(`${name}ext.test`, 'TXT');
      expect([rcodeOf(reply), reply.answer], name).toEqual([rcode, []]);
      expect(linesOf(reply.authority).join()).toMatch(
        /^ext.test. 5 IN SOA ns1.dns.ext.test. hostmaster.dns.ext.test. \d+ 7200 1800 86400 5$/,
      );
    }
  });

  test('a transfer holds what queries give, and no CNAME beside other records', async () => {
    const transfer = async (zone: string) =>
      linesOf((await server.ask(zone, 'AXFR', { tcp: true })).answer).slice(1, -1);
    const lines = await transfer('ext.test');
    expect(lines).toEqual(
      expect.arrayContaining([
        'ns1.dns.ext.test. 5 IN A 192.0.2.53',
        'web.shop.ext.test. 5 IN AAAA 2001:db8::1',
        'db-0.db.shop.ext.test. 5 IN A 10.1.0.1',
      ]),
    );
    expect(lines.filter((line) => /^(cloud|inner)\./.test(line))).toEqual([
      'cloud.shop.ext.test. 5 IN CNAME lb.example.net.',
    ]);
    expect(await transfer('in-addr.arpa')).toContain('1.2.0.192.in-addr.arpa. 5 IN PTR web.shop.ext.test.');
  });
});

test('apex, ttl and fallthrough apply, and headless Services are hidden by default', async () => {
  const { ask } = await startServer(corefile('apex names\nttl 30\nfallthrough other.ext.test'), { files });
  expect(linesOf((await ask('ext.test', 'NS')).additional)).toEqual([
    'ns1.names.ext.test. 30 IN A 192.0.2.53',
  ]);
  expect(rcodeOf(await ask('db.shop.ext.test'))).toBe('NXDOMAIN');
  expect(dataOf((await ask('other.ext.test')).additional)).toContain('127.0.0.1');
});

test('a new address is served at once', async () => {
  const clock = new ManualClock();
  const { ask, writeFile } = await startServer(corefile(), { files, clock });
  const state = async () => [
    dataOf((await ask('web.shop.ext.test')).answer),
    rcodeOf(await ask('77.2.0.192.in-addr.arpa', 'PTR')),
  ];
  expect(await state()).toEqual([['192.0.2.1'], 'NXDOMAIN']);
  writeFile('cluster/web.yaml', manifest(balanced('web', { ip: '192.0.2.77' })));
  await clock.advance(5000);
  await expect.poll(state).toEqual([['192.0.2.77'], 'NOERROR']);
});

test.each([
  ['. {\n k8s_external ext.test\n}', 'add "kubernetes"'],
  [corefile('ttl 3601'), 'from 0 to 3600'],
])('%j is refused', async (text, reason) => {
  expect((await checkCorefile(text, { files })).errors.join()).toContain(reason);
});

test.each([
  [corefile('apex a..b'), 'a label such as dns'],
  [corefile('ttl 30 seconds'), 'has no effect'],
  [corefile('headless fallthrough'), 'read as the next option'],
  [corefile().replace('ext.test ', ''), 'no forward zone'],
])('%j loads with a warning', async (text, words) => {
  const { errors, warnings } = await checkCorefile(text, { files });
  expect([errors, warnings.join()]).toEqual([[], expect.stringContaining(words)]);
});

test('of two, the options add up and the last zones count', async () => {
  const { ask } = await startServer(corefile('ttl 17\n}\nk8s_external new.test {'), { files });
  expect(linesOf((await ask('web.shop.new.test')).answer)).toEqual(['web.shop.new.test. 17 IN A 192.0.2.1']);
  expect((await ask('web.shop.ext.test')).answer).toEqual([]);
});

test('answers the same with the table on and off', async () => {
  const names = ['web.shop.', 'cloud.shop.', 'db.shop.', 'gone.shop.', 'other.', ''].map(
    (name) => `${name}ext.test`,
  );
  const hits = await expectSameWithTableOnAndOff(corefile('headless\nfallthrough other.ext.test'), {
    files,
    names,
    types: ['A', 'SRV', 'NS'],
  });
  expect(hits).toBeGreaterThan(0);
});
