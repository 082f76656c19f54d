import { beforeAll, beforeEach, expect, it } from 'vitest';
import type { Cluster } from '../lab/cluster.ts';
import { kubeadmCorefile, startDnsPod } from '../lab/dns-pod.ts';
import type { DnsServer } from '../lab/dns-server.ts';
import { FaultProxy } from '../lab/fault-proxy.ts';
import { caughtUp, lookUp, reverseName } from '../lab/lookups.ts';
import { type Endpoint, endpoint, headlessService, pod, service, slice } from '../lab/objects.ts';
import { releaseLater } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { inParallel, range, waitFor } from '../lab/waiting.ts';
import { describeServer, unlikeCoreDns } from './suite.ts';

describeServer('live pods are never denied, and others never served', () => {
  let cluster: Cluster;
  let proxy: FaultProxy;
  let server: DnsServer;
  let ns: string;
  let ip: string;
  let worker: Endpoint;
  const host = (name: string) => `${name}.job.${ns}.svc.cluster.local.`;
  const write = (name: string, ...endpoints: Endpoint[]) =>
    cluster.api.replace(slice(ns, 'job', endpoints, { name }));
  const settle = () => caughtUp(cluster, server);
  /** Other suites share the API server but not this proxy. Only confirmations select by Service. */
  const reads = () =>
    proxy.requests.filter(({ url, isWatch }) => !isWatch && url.searchParams.has('labelSelector'));

  /**
   * A stalled machine may overrun a confirmation's deadline. That denial is within the contract, says so
   * with a TTL of 1, and is asked again as a client would. Any other denial stands.
   */
  async function lookUpConfirmed(name: string) {
    await waitFor('a confirmation in time', async () => (await server.ask(name)).authority[0]?.ttl !== 1);
    return lookUp(server, name);
  }

  beforeAll(async () => {
    cluster = await sharedCluster();
    proxy = await FaultProxy.start(cluster);
    ({ server } = await startDnsPod(proxy.dns, {
      corefile: kubeadmCorefile({ option: 'endpoint_pod_names' }),
    }));
  });

  beforeEach(async () => {
    ns = await cluster.newNamespace('mpi');
    ip = cluster.newPodAddress();
    worker = endpoint(ip, { pod: 'worker' });
    await cluster.api.createAll(
      headlessService(ns, 'job'),
      slice(ns, 'job', [worker], { name: 'one' }),
      slice(ns, 'job', [], { name: 'two' }),
    );
    await settle();
  });

  unlikeCoreDns('remembers the denial')('a name that was asked before its pod existed', async () => {
    const late = cluster.newPodAddress();
    expect(await lookUp(server, host('late'))).toBe('NXDOMAIN');
    await write('two', endpoint(late, { pod: 'late' }));
    await settle();
    expect(await lookUp(server, host('late'))).toBe(late);
  });

  unlikeCoreDns('denies it in the gap')(
    'an endpoint that leaves one slice before it joins another',
    async () => {
      let inTheGap: string;
      let leftAt: number;
      // The grace period is finite. If a stalled machine outlasts it, the endpoint leaves once more.
      do {
        await write('one', worker);
        await settle();
        leftAt = performance.now();
        await write('one');
        await settle();
        inTheGap = await lookUp(server, host('worker'));
      } while (performance.now() - leftAt >= 1500);
      expect(inTheGap).toBe(ip);
      await write('two', worker);
      await settle();
      expect(await lookUp(server, host('worker'))).toBe(ip);
    },
  );

  it('an endpoint that joins one slice before it leaves another', async () => {
    await write('two', worker);
    await settle();
    expect(await lookUp(server, host('worker'))).toBe(ip);
    await write('one');
    await settle();
    expect(await lookUp(server, host('worker'))).toBe(ip);
  });

  unlikeCoreDns('trusts the late watch')('a pod whose watch event has not arrived', async () => {
    const late = cluster.newPodAddress();
    releaseLater(proxy.holdWatches());
    await write('two', endpoint(late, { pod: 'late' }));
    expect(await lookUpConfirmed(host('late'))).toBe(late);
    expect(await lookUp(server, host('never'))).toBe('NXDOMAIN');
  });

  it('a pod that is really removed is denied in the end', async () => {
    await write('one');
    await settle();
    await expect.poll(() => lookUp(server, host('worker'))).toBe('NXDOMAIN');
  });

  for (const state of [{ ready: false }, { terminating: true }]) {
    unlikeCoreDns('serves it from the cache')(
      `a pod leaves at once when ${JSON.stringify(state)}`,
      async () => {
        expect(await lookUp(server, host('worker'))).toBe(ip);
        await write('one', endpoint(ip, { pod: 'worker', ...state }));
        await settle();
        expect(await lookUp(server, host('worker'))).toBe('NXDOMAIN');
      },
    );
  }

  for (const heirService of ['job', 'other']) {
    unlikeCoreDns('serves it from the cache')(
      `an address that went to a pod of Service ${heirService}`,
      async () => {
        expect(await lookUp(server, host('worker'))).toBe(ip);
        await write('one');
        await cluster.api.createAll(
          headlessService(ns, 'other'),
          slice(ns, heirService, [endpoint(ip, { pod: 'heir' })], { name: 'three' }),
        );
        await settle();
        expect(await lookUp(server, host('worker'))).toBe('NXDOMAIN');
        expect(await lookUp(server, reverseName(ip), 'PTR')).toBe(
          `heir.${heirService}.${ns}.svc.cluster.local.`,
        );
      },
    );
  }

  it('a search-path miss causes no read', async () => {
    await cluster.api.create(service(ns, 'web'));
    await settle();
    const before = reads().length;
    for (const name of ['www.example.net', 'example.net', 'none', 'a.b.job', 'none.web', `job.${ns}`]) {
      for (const suffix of [`${ns}.svc.cluster.local`, 'cluster.local']) {
        expect(await lookUp(server, `${name}.${suffix}`)).toBe('NXDOMAIN');
      }
    }
    expect(reads()).toHaveLength(before);
  });

  unlikeCoreDns('never reads')('missing names under a headless Service share their reads', async () => {
    const before = reads().length;
    const outcomes = await inParallel(range(600), 100, (n) => lookUp(server, host(`none-${n}`)));
    expect(new Set(outcomes)).toEqual(new Set(['NXDOMAIN']));
    expect(reads().length - before).toBeGreaterThan(0);
    expect(reads().length - before).toBeLessThan(200);
  });

  it('pods follow the real controller: ready, unready, ready again, deleted', async () => {
    const labels = { app: 'real' };
    const address = cluster.newPodAddress();
    await cluster.api.create(headlessService(ns, 'real', { selector: labels, ports: [] }));
    const real = await cluster.api.create(pod(ns, 'real-0', [address], { labels }));
    // A new type each time keeps any cache out of it.
    let type = 2000;
    const exists = async () =>
      (await lookUp(server, `real-0.real.${ns}.svc.cluster.local`, `TYPE${type++}`)) === 'NODATA';
    await expect.poll(exists).toBe(true);
    await cluster.api.setReady(real, false);
    await expect.poll(exists).toBe(false);
    await cluster.api.setReady(real, true);
    await expect.poll(exists).toBe(true);
    await cluster.api.delete(real);
    await expect.poll(exists).toBe(false);
  });
});
