import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  endpoint,
  externalNameService,
  headlessService,
  namespaceObject,
  pod,
  service,
  slice,
} from '../../../test/lab/objects.ts';
import { dataOf, linesOf } from '../../../test/support/dns-client.ts';
import { gistOf } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { startServer, type TestServer } from '../../../test/support/test-server.ts';
import { Flag } from '../../wire/constants.ts';

const SQL = [{ name: 'sql', port: 5432 }];
const inZone = (address, hostname, zone) => ({ ...endpoint(address, { hostname }), zone });
const ofNames = (name, endpoints) => ({ ...slice('shop', name, endpoints), addressType: 'FQDN' });
const imported = (cluster, endpoints) => ({
  ...slice('shop', '', endpoints),
  metadata: {
    namespace: 'shop',
    name: `imported-${cluster}`,
    labels: {
      'multicluster.kubernetes.io/service-name': 'db',
      'multicluster.kubernetes.io/source-cluster': cluster,
    },
  },
});
const serviceImport = (name, spec) => ({
  apiVersion: 'multicluster.x-k8s.io/v1alpha1',
  kind: 'ServiceImport',
  metadata: { namespace: 'shop', name },
  spec: { ports: [{ name: 'http', port: 80 }], ...spec },
});

const OBJECTS = [
  namespaceObject('shop', { tier: 'live' }),
  namespaceObject('empty'),
  service('shop', 'web', { clusterIP: '10.96.0.10' }, { app: 'web' }),
  slice('shop', 'web', [endpoint('10.1.0.9', { pod: 'web-abc' }), endpoint('10.1.0.6', { pod: 'db-0' })]),
  service('blog', 'web', { clusterIP: '10.96.0.20' }),
  service('shop', 'dual', {
    clusterIPs: ['10.96.0.11', 'fd00::11'],
    ports: [
      { name: 'dns', port: 53, protocol: 'UDP' },
      { name: 'dns-tcp', port: 53 },
    ],
  }),
  service('shop', 'unnamed', { clusterIP: '10.96.0.12', ports: [{ port: 8080 }] }),
  headlessService('shop', 'db', { ports: SQL }),
  slice(
    'shop',
    'db',
    [
      inZone('10.1.0.6', 'db-0', 'west.a'),
      { ...endpoint('10.1.0.7', { pod: 'db-1' }), zone: 'east' },
      endpoint('10.1.0.8', { hostname: 'db-2', ready: false }),
      endpoint('10.1.0.5', { hostname: 'db-3', terminating: true }),
    ],
    { ports: SQL },
  ),
  slice('shop', 'db', [endpoint('2001:db8::6', { hostname: 'db-0' }), endpoint('2001:db8::')], {
    name: 'db-6',
    ports: SQL,
  }),
  headlessService('shop', 'job', { ports: [] }),
  slice('shop', 'job', [{ addresses: ['10.2.0.1'], hostname: 'w' }, endpoint('10.2.0.2', { pod: 'a.b' })], {
    ports: [],
  }),
  slice('shop', 'job', [endpoint('10.2.0.1', { hostname: 'w' })], { name: 'job-1', ports: [] }),
  headlessService('shop', 'idle'),
  headlessService('shop', 'named'),
  ofNames('named', [
    endpoint('off.example.net', { ready: false }),
    endpoint('db.example.net'),
    endpoint('web.shop.svc.cluster.local', { hostname: 'near' }),
  ]),
  headlessService('shop', 'mixed'),
  ofNames('mixed', [endpoint('db.example.net'), endpoint('10.4.0.1')]),
  headlessService('shop', 'odd'),
  slice('shop', 'odd', [endpoint('10.5.0.1')], {
    ports: [{ name: 'high', port: 70_000 }, { name: 'low', port: -1 }, { name: 'any' }, ...SQL],
  }),
  externalNameService('shop', 'number', '192.0.2.9'),
  slice('shop', 'orphan', [endpoint('10.3.0.1')]),
  externalNameService('shop', 'org', 'db.example.net'),
  externalNameService('shop', 'gone', 'gone.example.net.'),
  externalNameService('shop', 'near', 'web.shop.svc.cluster.local'),
  externalNameService('shop', 'chain', 'near.shop.svc.cluster.local'),
  externalNameService('shop', 'broken', 'none.shop.svc.cluster.local'),
  externalNameService('shop', 'loop', 'loop.shop.svc.cluster.local'),
  pod('shop', 'web-abc', ['10.1.0.9', 'fd00::9']),
  pod('shop', 'done', ['10.1.0.10'], { phase: 'Succeeded' }),
  serviceImport('web', { type: 'ClusterSetIP', ips: ['10.200.0.1'] }),
  serviceImport('db', { type: 'Headless' }),
  imported('one', [endpoint('10.1.0.6', { hostname: 'db-0' })]),
  imported('two', [endpoint('10.9.0.6', { hostname: 'db-0' })]),
];

const REVERSE_6 = `6.${'0.'.repeat(23)}8.b.d.0.1.0.0.2.ip6.arpa.`;

function withOptions(options, rows, { zones = 'cluster.local in-addr.arpa ip6.arpa', more = () => {} } = {}) {
  describe(`kubernetes ${zones} { ${options.join('; ')} }`, () => {
    let server: TestServer;
    beforeAll(async () => {
      const corefile = `. {
        bind 127.0.0.1
        kubernetes ${zones} {
          manifests objects
          ${options.join('\n')}
        }
        whoami
      }
      example.net {
        bind 127.0.0.1
        hosts /dev/null {
          192.0.2.1 db.example.net
        }
      }`;
      const files = { 'objects/all.json': JSON.stringify({ kind: 'List', items: OBJECTS }) };
      server = await startServer(corefile, { files, keepOpen: true, clock: new ManualClock() });
    });
    afterAll(() => server.close());
    test.each(rows)('%s %s gives %s', async (name, type, gist) => {
      const reply = await server.ask(name.endsWith('.') ? name : `${name}.cluster.local`, type);
      expect(reply.flags & Flag.AA).toBe(Flag.AA);
      const isOurs = reply.answer.length > 0 || reply.authority.length > 0;
      expect(isOurs ? gistOf(reply).replaceAll('.cluster.local.', '') : 'falls through').toBe(gist);
    });
    more(() => server);
  });
}

withOptions(
  [],
  [
    ['web.shop.svc', 'A', '10.96.0.10'],
    ['web.shop.svc', 'AAAA', 'NODATA'],
    ['web.shop.svc', 'TXT', 'NODATA'],
    ['web.shop.svc', 'SOA', 'NODATA'],
    ['web.blog.svc', 'A', '10.96.0.20'],
    ['dual.shop.svc', 'AAAA', 'fd00::11'],
    ['none.shop.svc', 'A', 'NXDOMAIN'],
    ['none.shop.svc', 'SOA', 'NXDOMAIN'],
    ['orphan.shop.svc', 'A', 'NXDOMAIN'],
    ['*.shop.svc', 'A', 'NXDOMAIN'],
    ['web.*.svc', 'A', 'NXDOMAIN'],
    ['web\\.shop.svc', 'A', 'NXDOMAIN'],
    ['db-0\\.db.shop.svc', 'A', 'NXDOMAIN'],
    ['web.shop', 'A', 'NXDOMAIN'],
    ['10-1-0-9.web.shop.svc', 'A', '10.1.0.9'],
    ['_http._tcp.web.shop.svc', 'SRV', '0 100 80 web.shop.svc'],
    ['_http._tcp.web.shop.svc', 'TXT', 'NODATA'],
    ['_http._udp.web.shop.svc', 'SRV', 'NXDOMAIN'],
    ['_tcp.web.shop.svc', 'SRV', 'NODATA'],
    ['_udp.web.shop.svc', 'SRV', 'NXDOMAIN'],
    ['_dns._udp.dual.shop.svc', 'SRV', '0 50 53 dual.shop.svc'],
    ['dual.shop.svc', 'SRV', '0 25 53 dual.shop.svc'],
    ['unnamed.shop.svc', 'SRV', '0 100 8080 unnamed.shop.svc'],
    ['_tcp.unnamed.shop.svc', 'SRV', 'NXDOMAIN'],
    ['db.shop.svc', 'A', '10.1.0.6, 10.1.0.7'],
    ['db.shop.svc', 'AAAA', '2001:db8::, 2001:db8::6'],
    ['db-0.db.shop.svc', 'A', '10.1.0.6'],
    ['db-0.db.shop.svc', 'AAAA', '2001:db8::6'],
    ['db-0.db.shop.svc', 'SRV', '0 50 5432 db-0.db.shop.svc'],
    ['10-1-0-7.db.shop.svc', 'A', '10.1.0.7'],
    ['10-1-0-7.db.shop.svc', 'AAAA', 'NODATA'],
    ['2001-db8--0.db.shop.svc', 'AAAA', '2001:db8::'],
    ['10-1-0-6.db.shop.svc', 'A', 'NXDOMAIN'],
    ['db-1.db.shop.svc', 'A', 'NXDOMAIN'],
    ['db-2.db.shop.svc', 'A', 'NXDOMAIN'],
    ['db-3.db.shop.svc', 'A', 'NXDOMAIN'],
    ['db-0.x.db.shop.svc', 'A', 'NXDOMAIN'],
    ['east.pin._zone.db.shop.svc', 'A', 'NXDOMAIN'],
    [
      '_sql._tcp.db.shop.svc',
      'SRV',
      '0 25 5432 10-1-0-7.db.shop.svc, 0 25 5432 2001-db8--0.db.shop.svc, 0 25 5432 db-0.db.shop.svc',
    ],
    ['job.shop.svc', 'A', '10.2.0.1, 10.2.0.2'],
    ['w.job.shop.svc', 'A', '10.2.0.1'],
    ['job.shop.svc', 'SRV', 'NODATA'],
    ['idle.shop.svc', 'A', 'NXDOMAIN'],
    ['named.shop.svc', 'A', '192.0.2.1, db.example.net.'],
    ['named.shop.svc', 'CNAME', 'db.example.net.'],
    ['_http._tcp.named.shop.svc', 'SRV', 'NODATA'],
    ['db-example-net.named.shop.svc', 'A', '192.0.2.1, db.example.net.'],
    ['near.named.shop.svc', 'A', '10.96.0.10, web.shop.svc'],
    ['off-example-net.named.shop.svc', 'A', 'NXDOMAIN'],
    ['0.0.0.0.in-addr.arpa.', 'PTR', 'NXDOMAIN'],
    ['mixed.shop.svc', 'A', '10.4.0.1'],
    ['mixed.shop.svc', 'SRV', '0 100 80 10-4-0-1.mixed.shop.svc'],
    ['odd.shop.svc', 'A', '10.5.0.1'],
    ['odd.shop.svc', 'SRV', '0 100 5432 10-5-0-1.odd.shop.svc'],
    ['number.shop.svc', 'A', 'NXDOMAIN'],
    ['http.tcp.web.shop.svc', 'SRV', '0 100 80 web.shop.svc'],
    ['_._tcp.unnamed.shop.svc', 'SRV', '0 100 8080 unnamed.shop.svc'],
    ['_dns._.dual.shop.svc', 'SRV', '0 50 53 dual.shop.svc'],
    ['org.shop.svc', 'CNAME', 'db.example.net.'],
    ['org.shop.svc', 'A', '192.0.2.1, db.example.net.'],
    ['org.shop.svc', 'HTTPS', 'db.example.net.'],
    ['org.shop.svc', 'SRV', 'NODATA'],
    ['example.org.shop.svc', 'A', 'NXDOMAIN'],
    ['gone.shop.svc', 'A', 'gone.example.net.'],
    ['chain.shop.svc', 'A', '10.96.0.10, near.shop.svc, web.shop.svc'],
    ['near.shop.svc', 'AAAA', 'web.shop.svc'],
    ['broken.shop.svc', 'A', 'NODATA'],
    ['loop.shop.svc', 'A', 'NODATA'],
    ['10.0.96.10.in-addr.arpa.', 'PTR', 'web.shop.svc'],
    ['10.0.96.10.in-addr.arpa.', 'A', 'NODATA'],
    ['6.0.1.10.in-addr.arpa.', 'PTR', '10-1-0-6.web.shop.svc, db-0.db.shop.svc'],
    ['1.0.2.10.in-addr.arpa.', 'PTR', 'w.job.shop.svc'],
    [REVERSE_6, 'PTR', 'db-0.db.shop.svc'],
    ['8.0.1.10.in-addr.arpa.', 'PTR', 'NXDOMAIN'],
    ['1.0.3.10.in-addr.arpa.', 'PTR', 'NXDOMAIN'],
    ['96.10.in-addr.arpa.', 'PTR', 'NODATA'],
    ['web.shop.svc.in-addr.arpa.', 'A', 'NXDOMAIN'],
    ['cluster.local.', 'A', 'NODATA'],
    ['cluster.local.', 'NS', 'ns.dns'],
    ['ns.dns', 'A', '127.0.0.1'],
    ['dns', 'A', 'NODATA'],
    ['x.ns.dns', 'A', 'NXDOMAIN'],
    ['dns-version', 'TXT', '"1.1.0"'],
    ['dns-version', 'A', 'NODATA'],
    ['svc', 'TXT', 'NODATA'],
    ['pod', 'A', 'NODATA'],
    ['empty.svc', 'A', 'NODATA'],
    ['blog.svc', 'A', 'NODATA'],
    ['nowhere.svc', 'A', 'NXDOMAIN'],
    ['shop.pod', 'A', 'NXDOMAIN'],
    ['10-1-0-9.shop.pod', 'A', 'NXDOMAIN'],
    ['www.example.org.', 'A', 'falls through'],
  ],
  {
    more(server) {
      test('a denial carries the SOA, whose serial is the time of the last change', async () => {
        const soa = `cluster.local. 5 IN SOA ns.dns.cluster.local. hostmaster.cluster.local. ${Date.UTC(2030, 0) / 1000} 7200 1800 86400 5`;
        expect(linesOf((await server().ask('x.shop.svc.cluster.local')).authority)).toEqual([soa]);
        expect(linesOf((await server().ask('cluster.local', 'SOA')).answer)).toEqual([soa]);
      });

      test('an SRV answer brings the addresses of its targets', async () => {
        const { additional } = await server().ask('_dns._udp.dual.shop.svc.cluster.local', 'SRV');
        expect(linesOf(additional)).toEqual([
          'dual.shop.svc.cluster.local. 5 IN A 10.96.0.11',
          'dual.shop.svc.cluster.local. 5 IN AAAA fd00::11',
        ]);
      });

      test('the answer keeps the letter case of the question', async () => {
        const { answer } = await server().ask('WEB.Shop.svc.cluster.local');
        expect(linesOf(answer)).toEqual(['WEB.Shop.svc.cluster.local. 5 IN A 10.96.0.10']);
      });

      test('a transfer is refused without the directive', async () => {
        expect(gistOf(await server().ask('cluster.local', 'AXFR', { tcp: true }))).toBe('REFUSED');
      });
    },
  },
);

withOptions(
  ['pods insecure', 'endpoint_pod_names', 'fallthrough in-addr.arpa ip6.arpa', 'ttl 600', 'zonal'],
  [
    ['1-2-3-4.shop.pod', 'A', '1.2.3.4'],
    ['1-2-3-4.shop.pod', 'AAAA', 'NODATA'],
    ['fd00--1.shop.pod', 'AAAA', 'fd00::1'],
    ['1-2-3-4.nowhere.pod', 'A', 'NXDOMAIN'],
    ['1-2-3-256.shop.pod', 'A', 'NXDOMAIN'],
    ['x.1-2-3-4.shop.pod', 'A', '1.2.3.4'],
    ['_http._tcp.1-2-3-4.shop.pod', 'A', '1.2.3.4'],
    ['x.y.z.1-2-3-4.shop.pod', 'A', 'NXDOMAIN'],
    ['fd00::1.shop.pod', 'AAAA', 'fd00::1'],
    ['shop.pod', 'A', 'NODATA'],
    ['db-1.db.shop.svc', 'A', '10.1.0.7'],
    ['10-1-0-7.db.shop.svc', 'A', 'NXDOMAIN'],
    ['7.0.1.10.in-addr.arpa.', 'PTR', 'db-1.db.shop.svc'],
    ['2.0.2.10.in-addr.arpa.', 'PTR', '10-2-0-2.job.shop.svc'],
    ['1.2.0.192.in-addr.arpa.', 'PTR', 'falls through'],
    ['192.in-addr.arpa.', 'SOA', 'falls through'],
    ['none.shop.svc', 'A', 'NXDOMAIN'],
    ['west.a.pin._zone.db.shop.svc', 'A', '10.1.0.6'],
    ['east.prefer._zone.db.shop.svc', 'SRV', '0 100 5432 db-1.db.shop.svc'],
    ['north.pin._zone.db.shop.svc', 'A', 'NODATA'],
    ['north.prefer._zone.db.shop.svc', 'A', '10.1.0.6, 10.1.0.7'],
    ['pin._zone.db.shop.svc', 'A', 'NODATA'],
    ['east.near._zone.db.shop.svc', 'A', 'NXDOMAIN'],
    ['east.pin._zone.web.shop.svc', 'A', 'NXDOMAIN'],
  ],
  {
    more(server) {
      test('the SOA record lives at most 300 s, and the version for 8 hours', async () => {
        expect((await server().ask('web.shop.svc.cluster.local')).answer[0].ttl).toBe(600);
        expect((await server().ask('dns-version.cluster.local', 'TXT')).answer[0].ttl).toBe(28_800);
        const { authority } = await server().ask('x.cluster.local');
        expect([authority[0].ttl, dataOf(authority)[0].split(' ').at(-1)]).toEqual([300, '600']);
      });
    },
  },
);

withOptions(
  ['pods verified', 'ignore empty_service', 'namespaces shop'],
  [
    ['10-1-0-9.shop.pod', 'A', '10.1.0.9'],
    ['fd00--9.shop.pod', 'AAAA', 'NXDOMAIN'],
    ['10-1-0-10.shop.pod', 'A', 'NXDOMAIN'],
    ['shop.pod', 'SRV', 'NODATA'],
    ['web.shop.svc', 'A', '10.96.0.10'],
    ['dual.shop.svc', 'A', 'NXDOMAIN'],
    ['org.shop.svc', 'CNAME', 'db.example.net.'],
    ['blog.svc', 'A', 'NXDOMAIN'],
    ['20.0.96.10.in-addr.arpa.', 'PTR', 'NXDOMAIN'],
  ],
);

withOptions(
  ['noendpoints', 'namespace_labels tier in (live, qa)', 'fallthrough'],
  [
    ['web.shop.svc', 'A', '10.96.0.10'],
    ['web.shop.svc', 'AAAA', 'NODATA'],
    ['db.shop.svc', 'A', 'falls through'],
    ['web.blog.svc', 'A', 'falls through'],
  ],
);

withOptions(
  ['labels app=other,app=web,!draft'],
  [
    ['web.shop.svc', 'A', '10.96.0.10'],
    ['dual.shop.svc', 'A', 'NXDOMAIN'],
  ],
);

withOptions(
  ['multicluster clusterset.local'],
  [
    ['web.shop.svc.clusterset.local.', 'A', '10.200.0.1'],
    ['web.shop.svc', 'A', '10.96.0.10'],
    ['dual.shop.svc.clusterset.local.', 'A', 'NXDOMAIN'],
    ['db.shop.svc.clusterset.local.', 'A', '10.1.0.6, 10.9.0.6'],
    ['db-0.two.db.shop.svc.clusterset.local.', 'A', '10.9.0.6'],
    ['two.db.shop.svc.clusterset.local.', 'A', 'NODATA'],
    ['db-0.db.shop.svc.clusterset.local.', 'A', 'NXDOMAIN'],
    [
      '_http._tcp.db.shop.svc.clusterset.local.',
      'SRV',
      '0 50 80 db-0.one.db.shop.svc.clusterset.local., 0 50 80 db-0.two.db.shop.svc.clusterset.local.',
    ],
    ['db.shop.svc', 'A', '10.1.0.6, 10.1.0.7'],
    ['10.0.96.10.in-addr.arpa.', 'PTR', 'web.shop.svc'],
  ],
  { zones: 'clusterset.local cluster.local 10.96.0.0/16' },
);

withOptions(
  [],
  [
    ['web.shop.svc.', 'A', '10.96.0.10'],
    ['10.0.96.10.in-addr.arpa.', 'PTR', 'web.shop.svc.'],
    ['org.shop.svc.', 'A', '192.0.2.1, db.example.net.'],
    ['.', 'NS', 'ns.dns.'],
    ['www.example.org.', 'A', 'NXDOMAIN'],
  ],
  { zones: '.' },
);
