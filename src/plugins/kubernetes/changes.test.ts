import { describe, expect, test } from 'vitest';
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
import { FedCluster, gistOf, slimmed } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { answering, denying, startUpstream } from '../../../test/support/mock-upstream.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { MAX_IN_GRACE } from '../../cluster/store/grace.ts';
import { StatusError } from '../../net/http-errors.ts';
import { ExtendedError, Flag, OptionCode } from '../../wire/constants.ts';

const corefileWith = (options = '', rest = '') =>
  `. {\n kubernetes cluster.local in-addr.arpa {\n endpoint_pod_names\n ttl 30\n ${options}\n }\n cache 30\n ${rest}\n }`;
const withMetadata = (object, metadata) => ({ ...object, metadata: { ...object.metadata, ...metadata } });

const JOB = headlessService('shop', 'job');
const WORKER = endpoint('10.1.0.1', { pod: 'w-0' });
const jobSlice = (endpoints, name = 'job-0') => slice('shop', 'job', endpoints, { name });

async function start(objects, { options = '', rest = '', readSlices = undefined } = {}) {
  const clock = new ManualClock();
  const cluster = new FedCluster(objects, readSlices);
  const server = await startServer(corefileWith(options, rest), { clock, provisions: cluster.provisions });
  const ask = (name, type, more) =>
    server.ask(name.endsWith('.') ? name : `${name}.shop.svc.cluster.local`, type, more);
  const gist = async (name, type) => gistOf(await ask(name, type));
  const hits = () => server.runtime.metric('truename_table_lookups_total', { result: 'hit' });
  return { clock, cluster, server, ask, gist, hits, metric: server.runtime.metric };
}

describe('a change', () => {
  test('of a Service shows at once in every record, also where the reverse name was denied upstream', async () => {
    const upstream = await startUpstream(denying);
    const web = (clusterIP) => service('shop', 'web', { clusterIP });
    const { cluster, gist } = await start([web('10.96.0.1')], {
      options: 'fallthrough in-addr.arpa',
      rest: `forward . 127.0.0.1:${upstream.port}`,
    });
    const all = () =>
      Promise.all([
        gist('web'),
        gist('1.0.96.10.in-addr.arpa.', 'PTR'),
        gist('2.0.96.10.in-addr.arpa.', 'PTR'),
      ]);
    const name = 'web.shop.svc.cluster.local.';
    expect(await all()).toEqual(['10.96.0.1', name, 'NXDOMAIN']);
    cluster.remove(web('10.96.0.1'));
    expect(await all()).toEqual(['NXDOMAIN', 'NXDOMAIN', 'NXDOMAIN']);
    cluster.put(web('10.96.0.2'));
    expect(await all()).toEqual(['10.96.0.2', 'NXDOMAIN', name]);
    cluster.put(externalNameService('shop', 'web', 'db.shop.svc.cluster.local'));
    expect(await all()).toEqual(['NODATA', 'NXDOMAIN', 'NXDOMAIN']);
    cluster.put(service('shop', 'db', { clusterIP: '10.96.0.3' }));
    expect(await gist('web')).toBe('10.96.0.3, db.shop.svc.cluster.local.');
  });

  test('of a namespace or a pod shows at once', async () => {
    const web = service('shop', 'web', { clusterIP: '10.96.0.1' });
    const { cluster, gist } = await start([web], { options: 'pods verified\n namespace_labels live' });
    const all = () => Promise.all([gist('web'), gist('10-1-0-9.shop.pod.cluster.local.')]);
    expect(await all()).toEqual(['NXDOMAIN', 'NXDOMAIN']);
    cluster.put(namespaceObject('shop'));
    expect(await all()).toEqual(['10.96.0.1', 'NXDOMAIN']);
    cluster.put(pod('shop', 'p', ['10.1.0.9']));
    expect(await all()).toEqual(['10.96.0.1', '10.1.0.9']);
    cluster.put(pod('shop', 'p', ['10.1.0.9'], { phase: 'Failed' }));
    expect(await all()).toEqual(['10.96.0.1', 'NXDOMAIN']);
    cluster.remove(namespaceObject('shop'));
    expect(await all()).toEqual(['NXDOMAIN', 'NXDOMAIN']);
  });

  test("of one pod leaves its neighbours' stored answers alone, and so does a relist", async () => {
    const { clock, cluster, ask, gist, hits } = await start([JOB, jobSlice([WORKER])]);
    const serial = async () => Number(dataOf((await ask('none')).authority)[0].split(' ')[2]);
    await gist('w-0.job');
    const first = await serial();
    await clock.advance(7000);
    const grown = jobSlice([endpoint('10.1.0.2', { pod: 'w-1' }), WORKER]);
    cluster.put(grown);
    await clock.advance(3000);
    await cluster.relist([JOB, grown]);
    expect([await gist('w-0.job'), await serial(), hits()]).toEqual(['10.1.0.1', first + 7, 2]);
  });

  test('is timed from its trigger, but not when a snapshot brings it', async () => {
    const triggered = (time) =>
      withMetadata(jobSlice([WORKER]), {
        annotations: { 'endpoints.kubernetes.io/last-change-trigger-time': time },
      });
    const { cluster, server } = await start([JOB, triggered('2020-01-01T00:00:00Z')]);
    cluster.put(triggered('2029-12-31T23:59:58Z'));
    const family = server.runtime.metrics
      .collect()
      .find(({ description }) => /programming/.test(description.name));
    expect([...family.series()].map(({ labelValues, cell }) => [labelValues, cell.sum])).toEqual([
      [['headless_with_selector'], 2],
    ]);
  });
});

describe('an endpoint that vanishes', () => {
  test('while ready is served for 2 s with a TTL of 1', async () => {
    const { clock, cluster, ask, gist, metric } = await start([JOB, jobSlice([WORKER])]);
    await gist('w-0.job');
    cluster.remove(jobSlice([]));
    await clock.advance(1999);
    expect(linesOf((await ask('w-0.job')).answer)).toEqual([
      'w-0.job.shop.svc.cluster.local. 1 IN A 10.1.0.1',
    ]);
    expect(metric('truename_cluster_endpoints_in_grace')).toBe(1);
    await clock.advance(1);
    expect([await gist('w-0.job'), metric('truename_cluster_endpoints_in_grace')]).toEqual(['NXDOMAIN', 0]);
  });

  const other = slice('shop', 'other', [endpoint('10.1.0.1', { pod: 'heir' })]);
  test.each([
    [
      'it turns up unready',
      (it) => it.put(jobSlice([{ ...WORKER, conditions: { ready: false } }], 'job-1')),
      'NXDOMAIN',
    ],
    [
      'its name goes to another address',
      (it) => it.put(jobSlice([endpoint('10.1.0.2', { pod: 'w-0' })])),
      '10.1.0.2',
    ],
    ['its address goes to a pod of another Service', (it) => it.put(other), 'NXDOMAIN'],
    [
      'its address goes to a pod of no Service',
      (it) => it.put(pod('blog', 'heir', ['10.1.0.1'])),
      'NXDOMAIN',
    ],
    ['its Service is replaced', (it) => it.put(withMetadata(JOB, { uid: 'next' })), 'NXDOMAIN'],
  ])('leaves at once when %s', async (_, change, wanted) => {
    const { cluster, gist } = await start([JOB, jobSlice([WORKER])], { options: 'pods verified' });
    cluster.put(jobSlice([]));
    expect(await gist('w-0.job')).toBe('10.1.0.1');
    change(cluster);
    expect(await gist('w-0.job')).toBe(wanted);
  });

  test.each([
    [
      'it was terminating',
      [JOB, jobSlice([endpoint('10.1.0.1', { pod: 'w-0', ready: true, terminating: true })])],
    ],
    ['its address has just gone to another pod', [JOB, jobSlice([WORKER]), other]],
    [
      'its slice belonged to an earlier Service',
      [
        withMetadata(JOB, { uid: 'new' }),
        withMetadata(jobSlice([WORKER]), { ownerReferences: [{ kind: 'Service', uid: 'old' }] }),
      ],
    ],
  ])('gets no grace if %s', async (_, objects) => {
    const { cluster, gist } = await start(objects);
    expect(await gist('w-0.job')).toBe('10.1.0.1');
    cluster.remove(jobSlice([]));
    expect(await gist('w-0.job')).toBe('NXDOMAIN');
  });

  test("keeps its grace if it has long shared its node's address with another pod", async () => {
    const { clock, cluster, gist } = await start([JOB, jobSlice([WORKER]), other]);
    await clock.advance(60_000);
    cluster.put(jobSlice([]));
    expect(await gist('w-0.job')).toBe('10.1.0.1');
  });
});

function manySlices(count) {
  return Array.from({ length: count / 100 }, (_, high) =>
    jobSlice(
      Array.from({ length: 100 }, (_, low) =>
        endpoint(`10.2.${high}.${low}`, { pod: `w-${high * 100 + low}` }),
      ),
      `job-${high}`,
    ),
  );
}

describe('a Service of 5,000 endpoints', () => {
  test('fills a TCP message, truncates over UDP, and finds each pod', async () => {
    const { ask, gist } = await start([JOB, ...manySlices(5000)]);
    for (const type of ['A', 'SRV']) {
      const whole = await ask('job', type, { tcp: true });
      expect([whole.flags & Flag.TC, whole.size > 65_400]).toEqual([Flag.TC, true]);
      expect(new Set(dataOf(whole.answer)).size).toBe(whole.answer.length);
      const cut = await ask('job', type);
      expect([cut.flags & Flag.TC, cut.size <= 1232]).toEqual([Flag.TC, true]);
    }
    expect([await gist('w-4999.job'), await gist('w-5000.job')]).toEqual(['10.2.49.99', 'NXDOMAIN']);
  });

  test('comes whole over TCP once it has shrunk to fit', async () => {
    const slices = manySlices(5000);
    const { clock, cluster, ask } = await start([JOB, ...slices]);
    cluster.remove(...slices.slice(40));
    await clock.advance(2000);
    const { flags, answer } = await ask('job', 'A', { tcp: true });
    expect([flags & Flag.TC, answer.length]).toEqual([0, 4000]);
  });
});

describe('a relist', () => {
  test('takes many turns, in none of which a name is missing', async () => {
    const before = manySlices(2000);
    const { cluster, gist } = await start([JOB, ...before]);
    const [store] = cluster.feeds.keys();
    const shifted = before.map((it, index) => ({
      ...it,
      endpoints: before[(index + 1) % before.length].endpoints,
    }));
    let done = false;
    void cluster.relist(shifted, ['endpointslices']).then(() => {
      done = true;
    });
    let turns = 0;
    for (; !done; turns++) {
      expect(new Set(store.local.endpoints.ofService('job.shop').map((it) => it.endpoint.pod)).size).toBe(
        2000,
      );
      await new Promise(setImmediate);
    }
    expect(turns).toBeGreaterThan(2);
    expect([await gist('w-0.job'), store.endpointsInGrace]).toEqual(['10.2.0.0', 0]);
  });

  test('that finds everything gone holds a bounded number of endpoints in grace', async () => {
    const { clock, cluster, metric } = await start([JOB, ...manySlices(MAX_IN_GRACE + 500)]);
    await cluster.relist([], ['endpointslices']);
    expect(metric('truename_cluster_endpoints_in_grace')).toBe(MAX_IN_GRACE);
    await clock.advance(2000);
    expect(metric('truename_cluster_endpoints_in_grace')).toBe(0);
  });
});

describe('a denial under a headless Service', () => {
  const EXTERNAL = 'k8s_external ext.test {\n headless\n }';
  const timingOut = () => Promise.reject(new StatusError(504, {}));

  test('is checked against the source, and no other denial is', async () => {
    const reads = [];
    const readSlices = async ({ name }) => {
      reads.push(name);
      return [slimmed('endpointslices', withMetadata(jobSlice([WORKER]), { resourceVersion: '7' }))];
    };
    const web = service('shop', 'web', { clusterIP: '10.96.0.1' });
    const { gist } = await start([JOB, web], { readSlices });
    for (const name of ['x.web', 'x.none', 'x.y.job', '_x.job', '_http._x.job', '_x._tcp.web'])
      expect(await gist(name)).toBe('NXDOMAIN');
    expect([await gist('w-0.job'), reads]).toEqual(['10.1.0.1', ['job']]);
  });

  test.each([
    ['job', 'A', '10.1.0.1'],
    ['job', 'AAAA', 'NODATA'],
    ['_http._tcp.job', 'SRV', '0 100 80 w-0.job.shop.svc.cluster.local.'],
    ['_tcp.job', 'SRV', 'NODATA'],
    ['_sql._tcp.job', 'SRV', 'NXDOMAIN'],
    ['job.shop.ext.test.', 'A', '10.1.0.1'],
    ['w-0.job.shop.ext.test.', 'A', '10.1.0.1'],
    ['_http._tcp.job.shop.ext.test.', 'SRV', '0 100 80 w-0.job.shop.ext.test.'],
  ])('of %s %s becomes %s when the source is ahead', async (name, type, wanted) => {
    const ahead = slimmed('endpointslices', withMetadata(jobSlice([WORKER]), { resourceVersion: '7' }));
    const { gist } = await start([JOB], { readSlices: async () => [ahead], rest: EXTERNAL });
    expect(await gist(name, type)).toBe(wanted);
  });

  test('is SERVFAIL if the source timed out, unless the name is on the way to a Service', async () => {
    const objects = [
      JOB,
      service('job', 'web', { clusterIP: '10.96.0.1' }),
      externalNameService('shop', 'alias', 'w-0.job.shop.svc.cluster.local'),
    ];
    const { clock, ask, gist, metric } = await start(objects, { readSlices: timingOut, rest: EXTERNAL });
    for (const name of ['w-0.job', 'job', '_http._tcp.job', 'alias', 'w-0.job.shop.ext.test.']) {
      const reply = await ask(name);
      expect([gistOf(reply), reply.edns.options[0].data.charCodeAt(1)], name).toEqual([
        'SERVFAIL',
        ExtendedError.NO_REACHABLE_AUTHORITY,
      ]);
      await clock.advance(1000);
    }
    expect(await gist('web.job')).toBe('NXDOMAIN');
    expect(metric('truename_cluster_confirmations_total', { outcome: 'doubtful' })).toBe(5);
  });

  test.each([
    [answering('192.0.2.7'), '192.0.2.7'],
    [denying, 'SERVFAIL'],
  ])('that is doubtful and falls through can be answered, but not denied', async (script, wanted) => {
    const rest = `forward . 127.0.0.1:${(await startUpstream(script)).port}`;
    const { gist } = await start([JOB], { readSlices: timingOut, options: 'fallthrough', rest });
    expect(await gist('w-0.job')).toBe(wanted);
  });

  test('lasts 1 s if the source cannot say', async () => {
    const { ask } = await start([JOB], { readSlices: () => Promise.reject(new Error('down')) });
    const [soa] = linesOf((await ask('w-0.job')).authority);
    expect(soa).toMatch(/^cluster\.local\. 1 IN SOA .* 1$/);
  });
});

describe('the store', () => {
  test('gives SERVFAIL until every kind is in, and lets only names that fall through go on', async () => {
    const objects = [service('shop', 'web', { clusterIP: '10.96.0.1' })];
    const { clock, cluster, ask, gist, metric } = await start(undefined, {
      options: 'startup_timeout 0s\n fallthrough in-addr.arpa',
      rest: `forward . 127.0.0.1:${(await startUpstream(denying)).port}`,
    });
    await cluster.relist(objects, ['services', 'namespaces']);
    const early = await ask('web');
    const [{ code, data }] = early.edns.options;
    expect([gistOf(early), code, data.charCodeAt(1)]).toEqual([
      'SERVFAIL',
      OptionCode.EXTENDED_ERROR,
      ExtendedError.NOT_READY,
    ]);
    expect(data).toContain('waiting for endpointslices');
    expect(await gist('1.0.96.10.in-addr.arpa.', 'PTR')).toBe('NXDOMAIN');
    expect(metric('truename_cluster_synced')).toBe(0);

    await cluster.relist(objects, ['endpointslices']);
    expect([await gist('web'), await gist('1.0.96.10.in-addr.arpa.', 'PTR')]).toEqual([
      '10.96.0.1',
      'web.shop.svc.cluster.local.',
    ]);
    await clock.advance(4000);
    cluster.put(...objects);
    const age = (kind) => metric('truename_cluster_data_age_seconds', { kind });
    expect([age('services'), age('endpointslices'), metric('truename_cluster_synced')]).toEqual([0, 4, 1]);
  });

  test('is shared between blocks, carries over a reload, and closes with its last user', async () => {
    const { cluster, server, gist } = await start([JOB, jobSlice([WORKER])]);
    expect(await server.reload(`${corefileWith('pods insecure')}\n other.test {\n kubernetes\n }`)).toBe(
      true,
    );
    expect([await gist('w-0.job'), await gist('10-1-0-1.job.shop.svc.other.test.')]).toEqual([
      '10.1.0.1',
      '10.1.0.1',
    ]);
    expect(cluster.opened).toBe(1);
    await server.reload('. {\n whoami\n }');
    expect(cluster.feeds.size).toBe(0);
  });
});
