import { beforeAll, describe, expect, it } from 'vitest';
import { RecordType } from '../../src/wire/constants.ts';
import type { Cluster } from '../lab/cluster.ts';
import { type KubeadmChanges, kubeadmCorefile, startDnsPod } from '../lab/dns-pod.ts';
import type { DnsServer } from '../lab/dns-server.ts';
import { lookUp, outcomeOf } from '../lab/lookups.ts';
import { endpoint, headlessService, namespaceObject, pod, service, slice } from '../lab/objects.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeServer, unlikeCoreDns } from './suite.ts';

describeServer('the options of `kubernetes`', () => {
  let cluster: Cluster;
  let ns: string;
  let other: string;
  let ips: Record<'unnamed' | 'named' | 'running' | 'finished', string>;
  let webIP: string | undefined;
  const svc = (name: string, namespace = ns) => `${name}.${namespace}.svc.cluster.local.`;
  const podName = (ip: string, namespace = ns) =>
    `${ip.replaceAll('.', '-')}.${namespace}.pod.cluster.local.`;
  const serverWith = async (changes: KubeadmChanges) =>
    (await startDnsPod(cluster.dns, { corefile: kubeadmCorefile(changes) })).server;

  beforeAll(async () => {
    cluster = await sharedCluster();
    ns = await cluster.newNamespace();
    other = await cluster.newNamespace('blog');
    const next = () => cluster.newPodAddress();
    ips = { unnamed: next(), named: next(), running: next(), finished: next() };
    await cluster.api.patch(namespaceObject(ns), { metadata: { labels: { dns: 'public' } } });
    webIP = (await cluster.api.create(service(ns, 'web', {}, { tier: 'front' }))).spec?.clusterIP;
    await cluster.api.createAll(
      service(other, 'web'),
      service(ns, 'busy'),
      slice(ns, 'busy', [endpoint(next())]),
      headlessService(ns, 'db'),
      slice(ns, 'db', [
        endpoint(ips.unnamed, { pod: 'db-0' }),
        endpoint(ips.named, { pod: 'db-1', hostname: 'main' }),
      ]),
      pod(ns, 'running', [ips.running]),
      pod(ns, 'finished', [ips.finished], { phase: 'Succeeded' }),
    );
  });

  describe('pods verified', () => {
    let server: DnsServer;
    beforeAll(async () => {
      server = await serverWith({ pods: 'pods verified' });
    });

    it('names that only have children are empty, not missing', async () => {
      for (const name of [`${ns}.pod`, `${ns}.svc`, 'pod', 'svc']) {
        for (const type of ['A', 'SRV']) {
          const reply = await server.ask(`${name}.cluster.local`, type);
          expect(outcomeOf(reply), `${type} ${name}`).toBe('NODATA');
          expect(reply.authority.map((record) => record.type)).toEqual([RecordType.SOA]);
        }
      }
      expect(await lookUp(server, podName(ips.running))).toBe(ips.running);
    });

    it('needs a pod with that address in that namespace', async () => {
      expect(await lookUp(server, podName('192.0.2.9'))).toBe('NXDOMAIN');
      expect(await lookUp(server, podName(ips.running, other))).toBe('NXDOMAIN');
    });

    it('ignores a pod that has finished', async () => {
      expect(await lookUp(server, podName(ips.finished))).toBe('NXDOMAIN');
    });

    it("without `endpoint_pod_names`, a pod's name is not an endpoint's", async () => {
      expect(await lookUp(server, svc('db'))).toContain(ips.unnamed);
      expect(await lookUp(server, svc('db-0.db'))).toBe('NXDOMAIN');
      expect(await lookUp(server, svc('main.db'))).toBe(ips.named);
    });
  });

  it("`endpoint_pod_names` uses the pod's name where there is no hostname", async () => {
    const server = await serverWith({ option: 'endpoint_pod_names' });
    expect(await lookUp(server, svc('db-0.db'))).toBe(ips.unnamed);
    expect(await lookUp(server, svc('main.db'))).toBe(ips.named);
    expect(await lookUp(server, svc('db-1.db'))).toBe('NXDOMAIN');
  });

  it('`pods disabled` denies pod names, and `ignore empty_service` Services without endpoints', async () => {
    const server = await serverWith({ pods: 'pods disabled', option: 'ignore empty_service' });
    expect(await lookUp(server, podName(ips.running))).toBe('NXDOMAIN');
    expect(await lookUp(server, svc('web'))).toBe('NXDOMAIN');
    expect(await lookUp(server, svc('busy'))).toMatch(/^10\.96\./);
  });

  it.each(['namespaces', 'namespace_labels', 'labels'] as const)(
    '`%s` hides what it leaves out',
    async (name) => {
      const selection = { namespaces: ns, namespace_labels: 'dns=public', labels: 'tier notin (back)' }[name];
      await cluster.api.patch(service(other, 'web'), { metadata: { labels: { tier: 'back' } } });
      const server = await serverWith({ option: `${name} ${selection}` });
      expect(await lookUp(server, svc('web'))).toBe(webIP);
      expect(await lookUp(server, svc('web', other))).toBe('NXDOMAIN');
    },
  );

  unlikeCoreDns('fails on headless names')('`noendpoints` denies headless names only', async () => {
    const server = await serverWith({ option: 'noendpoints' });
    expect(await lookUp(server, svc('web'))).toBe(webIP);
    expect(await lookUp(server, svc('db'))).toBe('NXDOMAIN');
  });
});
