import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { CHART, CHART_SITE, Release } from '../lab/chart.ts';
import type { Cluster } from '../lab/cluster.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { metricIn } from '../lab/http.ts';
import { RunningPod } from '../lab/kubelet.ts';
import { compileResolver, LIBC_CLIENTS, podResolvConf, type Resolver } from '../lab/libc-clients.ts';
import { type Host, RESOLVER, Site, type SiteNode } from '../lab/node-site.ts';
import { node as nodeObject, service } from '../lab/objects.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { installStockDns } from '../lab/stock-manifests.ts';
import { describeWith } from '../lab/suite.ts';
import { answering, denying } from '../support/mock-upstream.ts';

const LOCAL = '169.254.20.10';
const TAINT = 'example.com/dns-not-ready';
const MONITORING = {
  serviceMonitor: { enabled: true },
  alerts: { enabled: true },
  dashboard: { enabled: true },
};
const NET_BIND_SERVICE = '0000000000000400';

/** Without the operator's schemas, so the API server checks only the objects' metadata. */
const customResource = (kind: string, group = 'monitoring.coreos.com', version = 'v1') => {
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  };
};

describeWith([...CHART_SITE, ...LIBC_CLIENTS], 'the images in a cluster', () => {
  let cluster: Cluster;
  let glibc: Resolver;
  let shop: string;
  let web: string;
  let sites = 0;

  beforeAll(async () => {
    [cluster, glibc] = await Promise.all([sharedCluster(), compileResolver('glibc')]);
    shop = await cluster.newNamespace();
    web = (await cluster.api.create(service(shop, 'web'))).spec.clusterIP;
    await cluster.api.createAll(
      customResource('ServiceMonitor'),
      customResource('PrometheusRule'),
      customResource('CiliumLocalRedirectPolicy', 'cilium.io', 'v2'),
    );
  });

  /** A node with kube-proxy and a client pod, and another for the central servers. */
  async function createSite(backEnd: 'nft' | 'legacy', taints: string[] = []) {
    const site = await Site.create(`${shop}-${sites++}`);
    const [worker, other] = await Promise.all([site.addNode(), site.addNode()]);
    await startUpstreamIn(site.router.namespace, RESOLVER, (query) =>
      query.name === 'www.example.net.' ? answering()(query) : denying(),
    );
    await Promise.all([worker.register(cluster, taints), other.register(cluster, taints)]);
    const [client] = await Promise.all([worker.addPod(), worker.startKubeProxy(cluster, backEnd)]);
    return { worker, other, client };
  }

  async function lookUp(client: Host, server: string, name = 'web') {
    client.namespace.writeResolvConf(podResolvConf(server, shop));
    return glibc(client, name);
  }

  const untilRouted = (worker: SiteNode, backEnd: 'nft' | 'legacy', to: RunningPod, port: number) =>
    expect
      .poll(() => worker.rules(backEnd), { interval: 200 })
      .toMatch(new RegExp(`-A KUBE-SEP.* --to-destination ${to.host.addresses[0]}:${port}`));

  /** Lookups at each address make no conntrack entry, and the node sends nothing to a DNS port. */
  async function expectAnsweredOnNode(worker: SiteNode, client: Host, servers: string[]) {
    await worker.namespace.run(['conntrack', '--flush']);
    let sent: () => Promise<number>;
    const sentForLookups = async () => {
      sent = await worker.countQueriesLeaving();
      for (const server of servers) expect(await lookUp(client, server)).toBe(web);
      return sent();
    };
    // A server that has just started also probes its upstreams for loops.
    await expect.poll(sentForLookups).toBe(0);
    expect(await worker.trackedQueries(client.addresses)).toEqual([]);
    expect(await lookUp(client, LOCAL, 'www.example.net')).toBe('192.0.2.1');
    expect(await sent()).toBeGreaterThan(0);
  }

  async function expectFallback(pod: RunningPod, client: Host, servers: string[]) {
    await expect.poll(() => pod.output).toContain('go to the pods of the Service');
    await pod.container.stop('SIGKILL');
    for (const server of servers) expect(await lookUp(client, server)).toBe(web);
    expect(await lookUp(pod.host, LOCAL)).toBe(web);
    pod.host.namespace.writeResolvConf(`nameserver ${RESOLVER}\n`);
  }

  it('run in the stock manifests, without a relay and then with one', async () => {
    const [{ worker, other, client }, release] = await Promise.all([
      createSite('legacy'),
      Release.install(cluster, { shape: 'both' }),
    ]);
    const { clusterIp, coredns, nodeCache } = await installStockDns(cluster, release.namespace);
    const [central, relay] = await Promise.all([
      RunningPod.start(cluster, other, coredns),
      RunningPod.start(cluster, other, await release.workload('relay')),
    ]);
    const { container } = central;
    expect(['Uid', 'CapPrm', 'NoNewPrivs'].map((field) => container.status(field))).toEqual([
      '65532',
      NET_BIND_SERVICE,
      '1',
    ]);
    await expect
      .poll(() => worker.rules('legacy'), { interval: 200 })
      .toMatch(/kube-dns-upstream:dns-tcp -> /);

    const plain = await RunningPod.start(cluster, worker, nodeCache);
    expect(plain.output).toContain('use the legacy back end');
    expect(plain.output.match(/with -relay this node would answer them itself/g)).toHaveLength(1);
    expect(await lookUp(client, clusterIp)).toBe(web);
    expect(await worker.trackedQueries(client.addresses)).toEqual([]);
    expect(await lookUp(client, LOCAL, 'late')).toBe('not found');
    const late = await cluster.api.create(service(shop, 'late'));
    // The template's cache would keep the denial for 30 s.
    await expect.poll(() => lookUp(client, LOCAL, 'late'), { timeout: 20_000 }).toBe(late.spec.clusterIP);
    await expectFallback(plain, client, [LOCAL, clusterIp]);

    // What the manual tells an operator to add to the stock pod.
    const ours = (await release.workload('node')).spec.template.spec;
    const stock = nodeCache.spec.template.spec;
    stock.serviceAccountName = ours.serviceAccountName;
    stock.volumes.push(ours.volumes.find(({ name }) => name === 'relay'));
    stock.containers[0].volumeMounts.push(
      ours.containers[0].volumeMounts.find(({ name }) => name === 'relay'),
    );
    stock.containers[0].args.push(...ours.containers[0].args.filter((arg) => arg.startsWith('--relay')));
    await untilRouted(worker, 'legacy', relay, 8443);
    await RunningPod.start(cluster, worker, nodeCache);
    await expectAnsweredOnNode(worker, client, [LOCAL, clusterIp]);
  }, 240_000);

  it('come up as a daemonset when every node is tainted, and are not ready before they can answer', async () => {
    const values = { shape: 'daemonset', node: { startupTaint: TAINT }, monitoring: MONITORING };
    const [{ worker, other, client }, release] = await Promise.all([
      createSite('nft', [TAINT, 'CriticalAddonsOnly']),
      Release.install(cluster, values),
    ]);
    const clusterIp = await release.clusterIp();
    const secret = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { namespace: release.namespace, name: 'truename-relay' },
    };
    const { data } = await cluster.api.get(secret);
    await release.upgrade({ ...values, node: { startupTaint: TAINT, localIPs: [LOCAL, clusterIp] } });
    expect((await cluster.api.get(secret)).data).toEqual(data);
    const taintsOf = async ({ name }: SiteNode) =>
      (await cluster.api.get(nodeObject(name))).spec.taints.map(({ key }) => key);

    const node = await RunningPod.launch(cluster, worker, await release.workload('node'));
    await expect.poll(() => node.output).toContain('no central server replies');
    expect(await node.passes(node.object.spec.containers[0].startupProbe)).toBe(false);
    expect(await taintsOf(worker)).toContain(TAINT);

    const relay = await RunningPod.start(cluster, other, await release.workload('relay'));
    await node.untilReady();
    await expect.poll(() => taintsOf(worker)).not.toContain(TAINT);
    expect(await taintsOf(worker)).toContain('CriticalAddonsOnly');
    expect(await taintsOf(other)).toContain(TAINT);
    expect(['CapPrm', 'NoNewPrivs'].map((field) => node.container.status(field))).toEqual([
      '0000000000003400',
      '1',
    ]);

    const servers = [LOCAL, clusterIp, ...worker.addresses];
    await expectAnsweredOnNode(worker, client, servers);
    await lookUp(client, LOCAL, 'www.example.net');
    const exposed = (await node.metrics(9253)) + (await relay.metrics(9154));
    const monitoring = ['alerts.yaml', 'dashboard.json'].map((file) =>
      readFileSync(join(CHART, 'files', file), 'utf8'),
    );
    const used = new Set(monitoring.join().match(/\b(coredns|truename|process)_\w+/g));
    // These two have no series before the first such reply, which their directives' tests bring about.
    for (const name of ['truename_workload_slow_responses_total', 'truename_policy_denials_total'])
      expect(used.delete(name)).toBe(true);
    expect([...used].filter((name) => !new RegExp(`^${name}[ {]`, 'm').test(exposed))).toEqual([]);

    await expect.poll(() => node.output).toContain(`go to [${relay.host.addresses[1]}]:53`);
    await expectFallback(node, client, servers);
    expect(relay.output + node.output).not.toMatch(/forbidden|\[ERROR\]/i);
  }, 240_000);

  it('serve as a deployment, and as both once the release is upgraded', async () => {
    const [{ worker, other, client }, release] = await Promise.all([
      createSite('nft'),
      Release.install(cluster, { shape: 'deployment', monitoring: MONITORING }),
    ]);
    const server = await RunningPod.start(cluster, other, await release.workload('server'));
    await untilRouted(worker, 'nft', server, 53);
    // kube-proxy may still be at work when its first rule shows.
    await expect.poll(async () => lookUp(client, await release.clusterIp())).toBe(web);
    expect(await worker.trackedQueries(client.addresses)).not.toEqual([]);
    expect(metricIn(await server.metrics(9153), 'coredns_dns_requests_total')).toBeGreaterThanOrEqual(2);

    await release.upgrade({ shape: 'both', monitoring: MONITORING });
    const relay = await RunningPod.start(cluster, other, await release.workload('relay'));
    await untilRouted(worker, 'nft', relay, 8443);
    const node = await RunningPod.start(cluster, worker, await release.workload('node'));
    await expectAnsweredOnNode(worker, client, [LOCAL]);
    await expectFallback(node, client, [LOCAL, worker.addresses[0]]);
    expect(server.output + relay.output).not.toMatch(/forbidden|\[ERROR\]/i);
  }, 240_000);

  it('serve on each node as ordinary pods, for a local redirect', async () => {
    const [{ worker, other, client }, release] = await Promise.all([
      createSite('nft'),
      Release.install(cluster, { shape: 'daemonset', node: { localRedirect: true } }),
    ]);
    const relay = await RunningPod.start(cluster, other, await release.workload('relay'));
    await untilRouted(worker, 'nft', relay, 8443);
    const node = await RunningPod.start(cluster, worker, await release.workload('node'));
    expect(['Uid', 'CapPrm'].map((field) => node.container.status(field))).toEqual([
      '65532',
      NET_BIND_SERVICE,
    ]);
    await relay.container.stop('SIGKILL');
    for (const address of node.host.addresses) expect(await lookUp(client, address)).toBe(web);
    expect(await worker.allRules()).not.toMatch(/TRUENAME|table ip truename/);
    expect(node.output).not.toContain('[ERROR]');
  }, 240_000);
});
