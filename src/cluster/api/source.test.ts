import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import type { Cluster } from '../../../test/lab/cluster.ts';
import { DnsServer } from '../../../test/lab/dns-server.ts';
import { FaultProxy, type SeenRequest } from '../../../test/lab/fault-proxy.ts';
import { lookUp } from '../../../test/lab/lookups.ts';
import { endpoint, pod, service, slice } from '../../../test/lab/objects.ts';
import { CONTROL_PLANE } from '../../../test/lab/programs.ts';
import { scratchDirectory } from '../../../test/lab/resources.ts';
import { sharedCluster } from '../../../test/lab/shared-cluster.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { range } from '../../../test/lab/waiting.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { answering, startUpstream } from '../../../test/support/mock-upstream.ts';
import { RecordingSink } from '../../../test/support/recording-sink.ts';
import { testRuntime } from '../../../test/support/test-runtime.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { type Clock, systemClock } from '../../base/clock.ts';
import type { Wanted } from '../feed.ts';
import { openApiSource } from './source.ts';

const RESTARTS = 'truename_kubernetes_watch_restarts_total';
const isWatch = (request: SeenRequest) => request.isWatch;
const isList = ({ isWatch, url }: SeenRequest) => !isWatch && url.searchParams.get('limit') !== '1';

describeWith(CONTROL_PLANE, 'following the API server', () => {
  let cluster: Cluster;
  beforeAll(async () => {
    cluster = await sharedCluster();
  });

  /** A source that has listed the Services a, b and c, and watches. */
  async function following({ clock = systemClock as Clock, wanted = {} as Partial<Wanted> } = {}) {
    const namespace = await cluster.newNamespace();
    const proxy = await FaultProxy.start(cluster);
    const tokenFile = join(scratchDirectory({ token: cluster.dns.token }), 'token');
    const file = proxy.kubeconfig();
    writeFileSync(file, readFileSync(file, 'utf8').replace(/token: .*/, `tokenFile: ${tokenFile}`));
    const named = (name: string) => service(namespace, name, { clusterIP: 'None' }, { test: namespace });
    await cluster.api.createAll(...['a', 'b', 'c'].map(named));
    const runtime = testRuntime(clock);
    const sink = new RecordingSink();
    const source = await openApiSource({ kubeconfig: { file } }, runtime);
    onTestFinished(() => source.close());
    const selectors = { labelSelector: `test=${namespace}`, namespaceSelector: '', podsOnNode: '' };
    source.start({ kinds: ['services'], ...selectors, podLabels: false, ...wanted }, sink);
    const holds = (names: string) =>
      expect.poll(() => sink.names('services', namespace).join('')).toBe(names);
    const restarted = (reason: string) =>
      expect.poll(() => runtime.metric(RESTARTS, { reason })).toBeGreaterThan(0);
    await holds('abc');
    await expect.poll(() => proxy.openWatches.length).toBe(wanted.kinds?.length ?? 1);
    const add = (name: string) => cluster.api.create(named(name));
    const drop = (name: string) => cluster.api.delete(named(name));
    return { namespace, proxy, tokenFile, runtime, sink, source, holds, restarted, add, drop };
  }

  it('lists and watches what the selectors pick, and counts its requests as CoreDNS does', async () => {
    const { namespace, runtime, holds, add, drop } = await following();
    await cluster.api.create(service(namespace, 'unlabelled'));
    await add('d');
    await drop('a');
    await holds('bcd');
    const prefix = 'coredns_kubernetes_rest_client';
    expect(runtime.metric(`${prefix}_requests_total`, { code: '200', method: 'GET' })).toBeGreaterThanOrEqual(
      2,
    );
    expect(runtime.metric(`${prefix}_request_duration_seconds`, { verb: 'GET' })).toBeGreaterThanOrEqual(2);
    expect(runtime.metric(`${prefix}_rate_limiter_duration_seconds`)).toBeGreaterThanOrEqual(1);
  });

  it("asks only for one node's pods, and for the selected namespaces", async () => {
    const { namespace, sink } = await following({
      wanted: {
        kinds: ['services', 'pods', 'namespaces'],
        labelSelector: '',
        podsOnNode: 'chosen',
        namespaceSelector: 'kubernetes.io/metadata.name=default',
      },
    });
    await cluster.api.createAll(
      pod(namespace, 'there', []),
      pod(namespace, 'here', [], { spec: { nodeName: 'chosen' } }),
    );
    await expect.poll(() => sink.names('pods', namespace)).toEqual(['here']);
    expect(sink.names('namespaces')).toEqual(['default']);
  });

  it('notices a black hole within 11 s, and goes on where it was', async () => {
    const clock = new ManualClock();
    const { proxy, sink, holds, restarted, add } = await following({ clock });
    await expect.poll(() => sink.ages.size).toBe(1);
    proxy.blackHole();
    await add('d');
    await clock.advance(11_000);
    await restarted('silent');
    await clock.advance(250);
    await holds('abcd');
    expect(sink.commits).toHaveLength(1);
  });

  it('stays away for as long as Retry-After says', async () => {
    const clock = new ManualClock();
    const { proxy, holds, restarted, add } = await following({ clock });
    proxy.inject(() => true, { status: 429, retryAfter: 7 });
    proxy.cutConnections();
    await restarted('broken');
    await clock.advance(250);
    await restarted('throttled');
    const requests = proxy.requests.length;
    await clock.advance(7000);
    await add('d');
    expect(proxy.requests).toHaveLength(requests);
    await clock.advance(500);
    await holds('abcd');
  });

  it.each([
    ['410 as an event', { errorEvent: 410 }],
    ['410 as a status', { status: 410 }],
  ])('lists again after %s, and sees what was deleted meanwhile', async (_, fault) => {
    const { proxy, sink, holds, drop } = await following();
    const release = proxy.holdWatches();
    await drop('b');
    proxy.inject(isWatch, fault);
    proxy.cutConnections();
    release();
    await holds('ac');
    expect(sink.commits).toHaveLength(2);
    expect(proxy.requests.findLast(isList)?.url.searchParams.get('resourceVersionMatch')).toBe(
      'NotOlderThan',
    );
  });

  it.each([
    ['an expired continue token', { status: 410 }],
    ['a cut in mid-list', { cutAfterBytes: 200 }],
  ])('never delivers a part of a list, despite %s', async (_, fault) => {
    const { namespace, proxy, sink, holds, drop } = await following();
    const seen: string[] = [];
    sink.onChange = () => seen.push(sink.names('services', namespace).join(''));
    proxy.holdWatches();
    await drop('a');
    // As from a cache that is behind, which makes the next list a paged one.
    proxy.inject(({ url }) => url.searchParams.has('resourceVersionMatch'), { status: 504 });
    proxy.inject(({ url }) => url.searchParams.has('continue'), fault);
    proxy.inject(isList, { rewrite: (url) => url.searchParams.set('limit', '1') }, 100);
    proxy.inject(isWatch, { errorEvent: 410 });
    proxy.cutConnections();
    await holds('bc');
    expect(seen).toEqual(['bc']);
    expect(proxy.requests.filter(({ url }) => url.searchParams.has('continue')).length).toBeGreaterThan(1);
  });

  it('gets an event again that was cut in the middle', async () => {
    const { proxy, runtime, holds, add } = await following();
    proxy.inject(isWatch, { cutAfterBytes: 60 });
    proxy.cutConnections();
    await add('d');
    await holds('abcd');
    expect(runtime.metric(RESTARTS, { reason: 'broken' })).toBeGreaterThanOrEqual(2);
  });

  it('lets the data grow old while every watch is accepted and then cut', async () => {
    const { proxy, runtime, sink, add } = await following();
    const restarts = () => runtime.metric(RESTARTS, { reason: 'broken' });
    proxy.inject(isWatch, { cutAfterBytes: 60 }, 100);
    proxy.cutConnections();
    await add('d');
    await expect.poll(restarts).toBeGreaterThanOrEqual(2);
    sink.ages.clear();
    await expect.poll(restarts).toBeGreaterThan(restarts());
    expect(sink.ages.size).toBe(0);
  });

  it('reads the token again after a 401', async () => {
    const { proxy, tokenFile, holds, restarted, add } = await following();
    writeFileSync(tokenFile, 'revoked');
    proxy.cutConnections();
    await restarted('unauthorized');
    writeFileSync(tokenFile, cluster.dns.token);
    await add('d');
    await holds('abcd');
  });

  it('lists again when the server is at an earlier version than we are', async () => {
    const { namespace, proxy, holds, restarted } = await following();
    const object = service(namespace, 'z');
    object.metadata = { ...object.metadata, resourceVersion: '99999999999999999999' };
    proxy.writeToWatches('services', `${JSON.stringify({ type: 'ADDED', object })}\n`);
    await holds('abcz');
    proxy.cutConnections();
    await restarted('restored');
    await holds('abc');
  });

  it('skips an object that makes no sense, and lists again after a line that is no event', async () => {
    const { namespace, proxy, sink, holds, restarted } = await following();
    const events = [
      { type: 'MODIFIED', object: service(namespace, 'a', { clusterIP: 'banana' }) },
      { type: 'ADDED', object: 5 },
      { type: 'ODD' },
    ];
    proxy.writeToWatches('services', events.map((event) => `${JSON.stringify(event)}\n`).join(''));
    await holds('bc');
    await expect.poll(() => sink.skips).toHaveLength(3);
    proxy.writeToWatches('services', '<html>\n');
    await restarted('malformed');
    await holds('abc');
  });

  it("reads one Service's slices with kubeadm's role, and of a large one only those that are new to it", async () => {
    const wanted = { labelSelector: '', kinds: ['services', 'endpointslices'] };
    const { namespace, proxy, sink, source } = await following({ wanted });
    const release = proxy.holdWatches();
    const part = (name: string, size = 2) =>
      slice(
        namespace,
        'a',
        range(size).map((index) =>
          endpoint(cluster.newPodAddress(), { hostname: `worker-${name}-${index}` }),
        ),
        { name },
      );
    await cluster.api.createAll(part('x'), part('y'), part('z'), slice(namespace, 'b', []));
    async function read() {
      proxy.requests.length = 0;
      const slices = await source.readSlices({ namespace, name: 'a' }, new AbortController().signal);
      const fetched = proxy.requests.flatMap(({ url }) => url.searchParams.get('fieldSelector') ?? []);
      return {
        names: slices
          .map(({ name }) => name)
          .sort()
          .join(''),
        fetched,
        slices,
      };
    }
    const first = await read();
    expect(first.names).toBe('xyz');
    expect((await read()).slices[0]).toBe(first.slices[0]);
    const changed = await cluster.api.replace(part('y', 1));
    const afterChange = await read();
    expect(afterChange).toMatchObject({ names: 'xyz', fetched: ['metadata.name=y'] });
    expect(afterChange.slices.at(-1)?.version).toBe(changed.metadata?.resourceVersion);

    release();
    await cluster.api.create(part('last', 1));
    await expect.poll(() => sink.names('endpointslices', namespace)).toContain('last');
    expect(await read()).toMatchObject({ names: '', fetched: [] });
  });

  it('makes no read while the API server has asked for a pause', async () => {
    const clock = new ManualClock();
    const { namespace, proxy, source } = await following({ clock });
    const read = () => source.readSlices({ namespace, name: 'a' }, new AbortController().signal);
    proxy.inject(({ resource }) => resource === 'endpointslices', { status: 429, retryAfter: 2 });
    await expect(read()).rejects.toThrow('status 429');
    await expect(read()).rejects.toThrow('asked for a pause');
    await clock.advance(2000);
    expect(await read()).toEqual([]);
  });

  it('turns to another API server when a reload finds it in the same kubeconfig', async () => {
    const [first, second] = [await FaultProxy.start(cluster), await FaultProxy.start(cluster)];
    const file = first.kubeconfig();
    const corefile = `. {\n kubernetes cluster.local {\n kubeconfig ${file}\n }\n }`;
    const server = await startServer(corefile);
    writeFileSync(file, readFileSync(second.kubeconfig()));
    expect(await server.reload(corefile.replace('{', '{\n errors'))).toBe(true);
    await expect.poll(() => [first.openWatches.length, second.openWatches.length]).toEqual([0, 3]);
  });

  it('starts without the API server, fails cluster names and readiness, and recovers', async () => {
    const namespace = await cluster.newNamespace();
    const web = await cluster.api.create(service(namespace, 'web'));
    const upstream = await startUpstream(answering('192.0.2.7'));
    const proxy = await FaultProxy.start(cluster);
    proxy.refuse();
    const server = await DnsServer.start(`. {
      bind 127.0.0.1
      ready {$READY}
      kubernetes cluster.local {
        kubeconfig ${proxy.kubeconfig()}
        startup_timeout 100ms
      }
      cache 30
      forward . 127.0.0.1:${upstream.port}
    }`);
    const name = `web.${namespace}.svc.cluster.local`;
    expect(await lookUp(server, name)).toBe('SERVFAIL');
    expect(await lookUp(server, 'www.example.net')).toBe('192.0.2.7');
    expect((await server.probe('ready')).status).toBe(503);
    proxy.accept();
    await server.untilReady();
    expect(await lookUp(server, name)).toBe(web.spec?.clusterIP);
    proxy.refuse();
    expect(await lookUp(server, name, 'A', { tcp: true })).toBe(web.spec?.clusterIP);
  });
});
