import { describe, expect, test } from 'vitest';
import { endpoint, namespaceObject, pod, service, slice } from '../../../test/lab/objects.ts';
import { rcodeOf } from '../../../test/support/dns-client.ts';
import { FedCluster, slimmed } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { answering, denying, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { findingsOf, podOf } from '../../../test/support/tenants.ts';
import { testRuntime } from '../../../test/support/test-runtime.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { parseAddress } from '../../base/address.ts';
import { ClusterStore } from '../../cluster/store/store.ts';
import { WORKLOADS } from '../../cluster/workloads.ts';
import { Rcode } from '../../wire/constants.ts';
import { History, MAX_ROWS } from './history.ts';
import { Sampler } from './sampler.ts';
import { MAX_WORKLOADS, WorkloadSeries } from './series.ts';

const [WEB, NIGHTLY, NOBODY] = ['127.0.0.2', '127.0.0.3', '127.0.0.4'];
const WEB_POD = podOf('Deployment', 'shop', 'web', WEB);
const OBJECTS = [
  namespaceObject('shop'),
  namespaceObject('jobs'),
  service('shop', 'db', { clusterIP: '10.96.0.1' }),
  WEB_POD,
  podOf('CronJob', 'jobs', 'nightly', NIGHTLY, { spec: { dnsConfig: { searches: ['corp.test'] } } }),
];
const withMetadata = (object, metadata) => ({ ...object, metadata: { ...object.metadata, ...metadata } });
const withStatus = (object, status) => ({ ...object, status: { ...object.status, ...status } });

async function start() {
  const clock = new ManualClock();
  const cluster = new FedCluster(OBJECTS);
  const held = [];
  const upstream = await startUpstream((query) => {
    if (query.name === 'broken.test.') return { rcode: Rcode.SERVFAIL };
    if (query.name === 'slow.test.')
      return new Promise((resolve) => held.push(() => resolve(answering()(query))));
    return /^(?:www\.example\.net|wiki\.corp\.test)\.$/.test(query.name) ? answering()(query) : denying();
  });
  const forward = `forward . ${upstream.address}`;
  const corefile = `stub.test {\n bind 127.0.0.1\n ${forward}\n}\n. {\n bind 127.0.0.1\n workloads\n kubernetes cluster.local\n cache 30\n ${forward}\n}`;
  const server = await startServer(corefile, { clock, provisions: cluster.provisions });
  /** As a resolver does with ndots:5. */
  async function search(
    stem,
    from = WEB,
    domains = ['shop.svc.cluster.local', 'svc.cluster.local', 'cluster.local'],
  ) {
    for (const domain of [...domains, '']) {
      const reply = await server.ask(`${stem}.${domain}`, 'A', { from });
      if (reply.rcode !== Rcode.NXDOMAIN) return rcodeOf(reply);
    }
    return 'NXDOMAIN';
  }
  const rows = (inquiry?) =>
    findingsOf(server, inquiry).rows.map(
      (row) => `${row.namespace} ${row.workload} ${row.name} ${row.cause}`,
    );
  const callerAt = (address) => server.server.provided(WORKLOADS)[0].callerAt(parseAddress(address));
  return { clock, cluster, server, upstream, corefile, held, search, rows, callerAt };
}

describe('a client', () => {
  const owned = (kind, name, labels = {}) =>
    withMetadata(pod('shop', 'p', ['10.1.0.1'], { labels }), {
      ownerReferences: [{ kind, name, controller: true }],
    });

  test.each([
    [podOf('Deployment', 'shop', 'web', '10.1.0.1'), 'Deployment web'],
    [podOf('StatefulSet', 'shop', 'db', '10.1.0.1'), 'StatefulSet db'],
    [podOf('DaemonSet', 'shop', 'agent', '10.1.0.1'), 'DaemonSet agent'],
    [podOf('CronJob', 'shop', 'nightly', '10.1.0.1'), 'CronJob nightly'],
    [podOf('Job', 'shop', 'backup-20270101', '10.1.0.1'), 'Job backup-20270101'],
    [owned('ReplicaSet', 'plain-set'), 'ReplicaSet plain-set'],
    [owned('Node', 'node-0'), 'Pod p'],
    [owned('Job', 'odd\nname'), 'Pod p'],
    [pod('shop', 'alone', ['10.1.0.1']), 'Pod alone'],
  ])('is known by its workload, also in what is saved (%#)', (object, wanted) => {
    const store = new ClusterStore(['pods'], testRuntime());
    const given = slimmed('pods', withStatus(object, { hostIP: '10.0.0.1' }));
    store.upsert('pods', given);
    expect(`${given.workloadKind} ${given.workload}`).toBe(wanted);
    expect([...store.objectsOf('pods')]).toEqual([given]);
  });

  test('at a reused address is never taken for the old owner', async () => {
    const { clock, cluster, callerAt } = await start();
    const heir = podOf('Job', 'jobs', 'heir', WEB);
    const who = () => callerAt(WEB).workload || callerAt(WEB).nature;
    const seen = [who()];
    const after = async (change) => {
      await change();
      seen.push(who());
    };
    const deletionTimestamp = new Date(clock.wallTime() + 30_000).toISOString();
    await after(() => cluster.put(heir));
    await after(() => cluster.put(withMetadata(WEB_POD, { deletionTimestamp })));
    await after(() => cluster.remove(heir));
    await after(() => clock.advance(42_000));
    await after(() => cluster.put(WEB_POD));
    await after(() =>
      cluster.put(
        withStatus(WEB_POD, { conditions: [{ type: 'PodReadyToStartContainers', status: 'False' }] }),
      ),
    );
    await after(() => cluster.put(withStatus(WEB_POD, { phase: 'Succeeded' })));
    expect(seen).toEqual(['web', 'unknown', 'heir', 'web', 'unknown', 'web', 'unknown', 'unknown']);
  });

  test("on a node's network is the host", async () => {
    const { cluster, callerAt } = await start();
    const natures = () => ['10.0.0.1', '10.0.0.2', '127.0.0.1'].map((address) => callerAt(address).nature);
    expect(natures()).toEqual(['unknown', 'unknown', 'host']);
    cluster.put(
      withStatus(WEB_POD, { hostIP: '10.0.0.1' }),
      pod('jobs', 'cni', ['10.0.0.2'], { spec: { hostNetwork: true } }),
    );
    expect(natures()).toEqual(['host', 'host', 'host']);
  });
});

describe('the history', () => {
  test('has a typo, and no step of a search that succeeded', async () => {
    const { clock, search, rows } = await start();
    const jobs = ['jobs.svc.cluster.local', 'svc.cluster.local', 'cluster.local', 'corp.test'];
    for (let round = 0; round < 3; round++) {
      for (const stem of ['db', 'db.shop', 'www.example.net', 'db.shop.svc.cluster.local'])
        expect(await search(stem)).toBe('NOERROR');
      expect(await search('wiki', NIGHTLY, jobs)).toBe('NOERROR');
      expect(await search('db.shpo')).toBe('NXDOMAIN');
      expect(await search('db.shop')).toBe('NOERROR');
    }
    await clock.advance(2000);
    expect(rows()).toEqual(['shop deployment/web db.shpo. NXDOMAIN']);
  });

  test('keeps a name apart from another search whose name begins it', async () => {
    const { clock, search, rows } = await start();
    for (const stem of ['api', 'api.strpie.com']) expect(await search(stem)).toBe('NXDOMAIN');
    await clock.advance(2000);
    expect(rows().sort()).toEqual(
      ['api.', 'api.strpie.com.'].map((name) => `shop deployment/web ${name} NXDOMAIN`),
    );
  });

  test('of one replica among several has no step whose search went on elsewhere', async () => {
    const { clock, cluster, server, rows } = await start();
    cluster.put(
      service('jobs', 'dns', { clusterIP: '10.96.0.10' }),
      slice('jobs', 'dns', [endpoint('127.0.0.1'), endpoint('10.1.0.9')]),
    );
    const steps = ['www.example.net.shop.svc', 'example.net.svc', 'www.example.org', 'dns.jobs.shop.svc'];
    const others = ['db.shpo', 'dbb.shop.svc.cluster.local', 'db-9.db.shop.svc.cluster.local'];
    for (const name of [...steps.map((step) => `${step}.cluster.local`), ...others]) {
      expect(rcodeOf(await server.ask(name, 'A', { from: WEB }))).toBe('NXDOMAIN');
      await clock.advance(2000);
    }
    cluster.put(
      podOf('Job', 'jobs', 'hasty', NOBODY, {
        spec: { dnsConfig: { options: [{ name: 'ndots', value: '1' }] } },
      }),
    );
    await server.ask('db.shop', 'A', { from: NOBODY });
    await clock.advance(2000);
    expect(rows()).toEqual(others.map((name) => `shop deployment/web ${name}. NXDOMAIN`));
  });

  test('names the upstream that is slow or fails, and not the steps that led there', async () => {
    const { clock, server, upstream, held, search, rows } = await start();
    expect(await search('broken.test')).toBe('SERVFAIL');
    const slow = search('slow.test');
    await expect.poll(() => held.length).toBeGreaterThan(0);
    await clock.advance(1500);
    expect(rows()).toEqual([`shop deployment/web broken.test. SERVFAIL from upstream ${upstream.address}`]);
    for (const release of held) release();
    expect(await slow).toBe('NOERROR');
    await clock.advance(20_000);
    expect(rows().slice(1)).toEqual([
      `shop deployment/web slow.test. slow reply from upstream ${upstream.address}`,
    ]);
    expect(server.runtime.metric('truename_workload_slow_responses_total', { workload: 'web' })).toBe(1);
  });

  test('covers every block, filters, lasts an hour and carries over a reload', async () => {
    const { clock, server, corefile, rows } = await start();
    await server.ask('old.stub.test', 'A', { from: WEB });
    await clock.advance(20 * 60_000);
    for (const from of [NIGHTLY, NOBODY]) await server.ask('new.test', 'A', { from });
    await clock.advance(2000);
    expect(await server.reload(corefile.replace('cache 30', 'cache 31'))).toBe(true);
    const [old, nightly, stranger] = [
      'shop deployment/web old.stub.test. NXDOMAIN',
      'jobs cronjob/nightly new.test. NXDOMAIN',
      ' (unknown) new.test. NXDOMAIN',
    ];
    expect(rows()).toEqual([old, nightly, stranger]);
    expect(rows({ since: 600_000 })).toEqual([nightly, stranger]);
    expect(rows({ namespace: 'shop' })).toEqual([old]);
    for (const client of [WEB, WEB_POD.metadata.name, 'web', 'deployment/web'])
      expect(rows({ client })).toEqual([old]);
    await clock.advance(41 * 60_000);
    expect(rows()).toEqual([nightly, stranger]);
  });

  test("groups a flood by its suffix, and keeps another pod's single denial", async () => {
    const { clock, server, rows } = await start();
    for (let index = 0; index < 1200; index++)
      await server.ask(`r${index}.x${index}.flood.test`, 'A', { from: NIGHTLY });
    await server.ask('typo.test', 'A', { from: WEB });
    await clock.advance(2000);
    expect(rows().sort()).toEqual([
      'jobs cronjob/nightly *.flood.test. NXDOMAIN',
      'jobs cronjob/nightly *.flood.test. over 200 queries a second',
      'shop deployment/web typo.test. NXDOMAIN',
    ]);
    const { count } = findingsOf(server).rows.find((row) => row.kind === 'denial');
    expect(Math.abs(count - 1200)).toBeLessThan(120);
  });

  test('keeps the heaviest rows when 100,000 clients have troubles', () => {
    const history = new History(new ManualClock());
    const callerOf = (index) => ({
      nature: 'pod',
      address: String(index).padStart(16),
      namespace: 'a',
      pod: `p${index}`,
      workloadKind: 'Pod',
      workload: `p${index}`,
    });
    const trouble = { kind: 'denial', cause: 'NXDOMAIN' };
    history.add(callerOf(0), 'heavy.test.', trouble, 500, 0);
    for (let index = 1; index < 100_000; index++) history.add(callerOf(index), 'rare.test.', trouble, 1, 0);
    const { rows, isPartial } = history.find({ topic: 'history', since: 3_600_000 });
    expect([history.size <= MAX_ROWS, rows[0].name, isPartial]).toEqual([true, 'heavy.test.', true]);
  });

  test('samples a million denials with few picks, and counts them about right', () => {
    const sampler = new Sampler();
    const weights = Array.from({ length: 1_000_000 }, (_, index) => sampler.weigh(index + 1)).filter(Boolean);
    expect(weights.length).toBeLessThan(4096);
    expect(weights.reduce((sum, weight) => sum + weight) / 1e6).toBeCloseTo(1, 0.7);
  });
});

describe('the metrics', () => {
  test('count by namespace, workload and rcode', async () => {
    const { server, search } = await start();
    for (const from of [WEB, WEB, NOBODY]) await search('db.shop', from);
    const count = (labels) => server.runtime.metric('truename_workload_responses_total', labels);
    expect(
      ['NOERROR', 'NXDOMAIN'].map((rcode) => count({ namespace: 'shop', workload: 'web', rcode })),
    ).toEqual([2, 2]);
    expect(count({ workload: '(unknown)' })).toBe(2);
  });

  test('have a bounded number of series, and idle ones make room', () => {
    const { metrics, metric } = testRuntime();
    const series = new WorkloadSeries(metrics);
    const size = () => [...metrics.collect()[0].series()].length;
    for (let index = 0; index < 100_000; index++)
      series.cellsOf({ nature: 'pod', namespace: `n${index % 5000}`, workload: `w${index}` }, 0)[0].value++;
    expect([size(), metric('truename_workload_responses_total')]).toEqual([2 * MAX_WORKLOADS + 1, 100_000]);
    series.sweep();
    series.sweep();
    expect(size()).toBe(0);
  });

  test('are the same with the table on and off', async () => {
    const hits = await expectSameWithTableOnAndOff('. {\n workloads\n kubernetes cluster.local\n}', {
      provisions: new FedCluster(OBJECTS).provisions,
      names: ['db.shop.svc.cluster.local', 'none.shop.svc.cluster.local', 'other.test'],
    });
    expect(hits).toBeGreaterThan(30);
  });
});

test('cluster names are answered while the pods cannot be read', async () => {
  const cluster = new FedCluster();
  const corefile = '. {\n workloads\n kubernetes cluster.local {\n startup_timeout 0s\n}\n}';
  const server = await startServer(corefile, { provisions: cluster.provisions });
  await cluster.relist(OBJECTS, ['namespaces', 'services', 'endpointslices']);
  expect(rcodeOf(await server.ask('db.shop.svc.cluster.local', 'A', { from: WEB }))).toBe('NOERROR');
  await cluster.relist(OBJECTS, ['pods']);
  await server.ask('db.shop.svc.cluster.local', 'A', { from: WEB });
  const count = (workload) => server.runtime.metric('truename_workload_responses_total', { workload });
  expect([count('(unknown)'), count('web')]).toEqual([1, 1]);
});

test('"pods verified" lends its pods, and without the directive none are watched', async () => {
  const kindsWith = async (lines) => {
    const cluster = new FedCluster(OBJECTS);
    await startServer(`. {\n ${lines}\n}`, { provisions: cluster.provisions });
    return [...cluster.feeds.values()].filter(({ kinds }) => kinds.includes('pods')).length;
  };
  expect([
    await kindsWith('kubernetes'),
    await kindsWith('workloads\n kubernetes {\n pods verified\n}'),
  ]).toEqual([0, 1]);
});

test.each([
  ['workloads all', 'too many arguments'],
  ['workloads {\n slow quickly\n}', 'a duration'],
  ['workloads\n workloads {\n flood 5\n}', 'applies to every block'],
])('%j is refused', async (text, words) => {
  expect((await checkCorefile(`. {\n ${text}\n}`)).errors).toEqual([expect.stringContaining(words)]);
});
