import { expect, test } from 'vitest';
import {
  endpoint,
  externalNameService,
  headlessService,
  pod,
  service,
  slice,
} from '../../../test/lab/objects.ts';
import { linesOf } from '../../../test/support/dns-client.ts';
import { FedCluster } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { testRuntime } from '../../../test/support/test-runtime.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { parseAddress } from '../../base/address.ts';
import { ClusterStore } from '../../cluster/store/store.ts';
import { RecordType } from '../../wire/constants.ts';
import { readSoa } from '../../wire/records.ts';
import { Catalog } from './catalog.ts';
import { findRecords } from './records.ts';
import { viewOf } from './view.ts';

const DB_0 = endpoint('10.1.0.6', { hostname: 'db-0', pod: 'db-0' });
const OTHERS = [
  endpoint('10.1.0.7', { pod: 'db-1' }),
  endpoint('10.1.0.8', { hostname: 'db-2', pod: 'db-2', ready: false }),
];
const OBJECTS = [
  service('shop', 'dns', { clusterIP: '10.96.0.10' }),
  slice('shop', 'dns', [endpoint('127.0.0.1', { pod: 'dns-abc' }), endpoint('10.1.0.6', { pod: 'db-0' })]),
  headlessService('shop', 'db'),
  slice('shop', 'db', [DB_0, ...OTHERS]),
  externalNameService('shop', 'org', 'example.net'),
  pod('shop', 'client', ['127.0.0.2'], { labels: { 'example.com/team': 'blue' } }),
];

async function serve(directives, options = '') {
  const cluster = new FedCluster(OBJECTS);
  const corefile = `. {\n bind 127.0.0.1\n ${directives}\n kubernetes cluster.local in-addr.arpa {\n ${options}\n }\n }`;
  return {
    cluster,
    server: await startServer(corefile, { clock: new ManualClock(), provisions: cluster.provisions }),
  };
}

test('the name server is the Service in front of this server', async () => {
  const { server } = await serve('');
  const { answer, additional } = await server.ask('cluster.local', 'NS');
  expect(linesOf([...answer, ...additional])).toEqual([
    'cluster.local. 5 IN NS dns.shop.svc.cluster.local.',
    'dns.shop.svc.cluster.local. 5 IN A 10.96.0.10',
  ]);
});

test('a transfer holds each record once, and the next change gets a new serial', async () => {
  const { cluster, server } = await serve('transfer {\n to *\n }');
  const transfer = async (zone) => (await server.ask(zone, 'AXFR', { tcp: true })).answer;
  const short = (records) =>
    linesOf(records.slice(1, -1)).map((line) =>
      line.replaceAll('.cluster.local.', '').replace(/ \d+ IN/, ''),
    );
  const forward = await transfer('cluster.local');
  expect(short(forward)).toEqual([
    'cluster.local. NS dns.shop.svc',
    'ns.dns A 10.96.0.10',
    'dns-version TXT "1.1.0"',
    'dns.shop.svc A 10.96.0.10',
    'dns.shop.svc SRV 0 100 80 dns.shop.svc',
    '_http._tcp.dns.shop.svc SRV 0 100 80 dns.shop.svc',
    'db.shop.svc A 10.1.0.6',
    'db.shop.svc A 10.1.0.7',
    'db.shop.svc SRV 0 50 80 db-0.db.shop.svc',
    'db.shop.svc SRV 0 50 80 10-1-0-7.db.shop.svc',
    '_http._tcp.db.shop.svc SRV 0 50 80 db-0.db.shop.svc',
    '_http._tcp.db.shop.svc SRV 0 50 80 10-1-0-7.db.shop.svc',
    'db-0.db.shop.svc A 10.1.0.6',
    '10-1-0-7.db.shop.svc A 10.1.0.7',
    'org.shop.svc CNAME example.net.',
  ]);
  expect(short(await transfer('in-addr.arpa')).filter((line) => line.startsWith('6.0.1.10'))).toEqual([
    '6.0.1.10.in-addr.arpa. PTR 10-1-0-6.dns.shop.svc',
    '6.0.1.10.in-addr.arpa. PTR db-0.db.shop.svc',
  ]);
  cluster.remove(OBJECTS[0]);
  expect(readSoa((await transfer('cluster.local'))[0].data).serial).toBe(readSoa(forward[0].data).serial + 1);
});

test('metadata labels describe the name and the pod that asks', async () => {
  const labels = [
    'kind',
    'namespace',
    'service',
    'port-name',
    'protocol',
    'client-pod-name',
    'client-label/example.com/team',
  ];
  const format = labels.map((label) => `{/kubernetes/${label}}`).join(' ');
  const { server } = await serve(`metadata\n log . "${format}"`, 'pods verified');
  for (const from of ['127.0.0.2', '127.0.0.3'])
    await server.ask('_http._tcp.db.shop.svc.cluster.local', 'SRV', { from });
  await server.close();
  expect(server.runtime.logLines.filter((line) => line.includes('http tcp'))).toEqual([
    '[INFO] svc shop db http tcp client blue',
    '[INFO] svc shop db http tcp - -',
  ]);
});

async function catalogOf() {
  const clock = new ManualClock();
  const cluster = new FedCluster();
  const store = new ClusterStore(['services', 'endpointslices'], testRuntime(clock));
  cluster.feeds.set(store, store);
  await cluster.relist(OBJECTS);
  await clock.advance(30_000);
  const zones = ['cluster.local.'];
  const options = {
    zones,
    primaryZone: zones[0],
    multiclusterZones: [],
    ttl: 5,
    endpoints: true,
    labelSelector: '',
    namespaceSelector: '',
  };
  return { clock, cluster, catalog: new Catalog({ store }, options, clock, []) };
}

function explanationOf(catalog, labels) {
  const lines = [];
  const reader = { dependOn() {}, explain: (_plugin, line) => lines.push(line) };
  findRecords(catalog, {
    name: `${labels}.svc.cluster.local.`,
    type: RecordType.A,
    zone: 'cluster.local.',
    reader,
    limit: 9,
  });
  return lines.join('\n');
}

test.each([
  [
    'db-0.db.shop',
    'Service shop/db is headless; unchanged here for 30 s\npod shop/db-0 at 10.1.0.6 is ready in slice db-0',
  ],
  ['none.shop', 'no such Service: shop/none'],
  ['db.blog', 'no such namespace: blog'],
  ['db-2.db.shop', 'pod shop/db-2 at 10.1.0.8 is not ready'],
  ['db-1.db.shop', 'the pod has no hostname: pod shop/db-1 at 10.1.0.7 goes by 10-1-0-7'],
  ['db-9.db.shop', 'none of its 3 endpoints is named db-9'],
  ['dns-abc.dns.shop', 'the Service is not headless'],
])('the explanation of %s says why', async (name, words) => {
  expect(explanationOf((await catalogOf()).catalog, name)).toContain(words);
});

test('the explanation tells of grace', async () => {
  const { clock, cluster, catalog } = await catalogOf();
  cluster.put(slice('shop', 'db', OTHERS));
  await clock.advance(500);
  expect(explanationOf(catalog, 'db-0.db.shop')).toContain(
    'held in grace for 1.5 s more: it left slice db-0 0.5 s ago',
  );
});

test('the view names a client by its endpoints, and lists every name', async () => {
  const view = viewOf((await catalogOf()).catalog, 'a test');
  expect(view.podNameAt(parseAddress('10.1.0.6'))).toEqual({ namespace: 'shop', name: 'db-0' });
  expect(view.podNameAt(parseAddress('10.1.0.99'))).toBeUndefined();
  expect([...view.questions()]).toContainEqual({
    name: 'db-0.db.shop.svc.cluster.local.',
    type: RecordType.A,
  });
  expect(view.age()).toBe(30_000);
});
