import { beforeAll, describe, expect, it } from 'vitest';
import { Rcode } from '../../src/wire/constants.ts';
import { CHART_SITE, Release } from '../lab/chart.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { metricIn } from '../lab/http.ts';
import { RunningPod } from '../lab/kubelet.ts';
import { compileResolver, LIBC_CLIENTS, podResolvConf, type Resolver } from '../lab/libc-clients.ts';
import { outcomeOf } from '../lab/lookups.ts';
import { type Host, RESOLVER, Site } from '../lab/node-site.ts';
import { headlessService, pod, service } from '../lab/objects.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { waitFor } from '../lab/waiting.ts';
import { ask } from '../support/dns-client.ts';
import { address, denying, type ReceivedQuery, soa } from '../support/mock-upstream.ts';

const LOCAL = '169.254.20.10';

const OUTSIDE: Record<string, string[] | 'SERVFAIL'> = {
  'www.example.net.': ['192.0.2.1', '2001:db8::1'],
  'old.example.net.': ['192.0.2.2'],
  'wiki.eng.corp.example.': ['192.0.2.3', '2001:db8::3'],
  'wiki.eng.team.example.': ['192.0.2.4', '2001:db8::4'],
  'git.eng.team.example.': ['192.0.2.5', '2001:db8::5'],
  'git.eng.': ['192.0.2.6', '2001:db8::6'],
  'empty.example.net.corp.example.': [],
  'empty.example.net.': ['192.0.2.7'],
  'broken.example.net.corp.example.': 'SERVFAIL',
  'broken.example.net.': ['192.0.2.8'],
  'mixed.example.net.corp.example.': ['2001:db8::9'],
  'mixed.example.net.': ['192.0.2.9'],
  'db-0.db.': ['192.0.2.66'],
};

function outside({ name, type }: ReceivedQuery) {
  const entry = OUTSIDE[name];
  if (entry === 'SERVFAIL') return { rcode: Rcode.SERVFAIL };
  const answer = entry?.map((text) => address(name, text)).filter((record) => record.type === type);
  return answer ? { answer, authority: answer.length > 0 ? [] : [soa('.')] } : denying();
}

describeWith([...CHART_SITE, ...LIBC_CLIENTS], 'search-path completion', () => {
  const resolvers: Record<string, Resolver> = {};
  /** The same pods on a node with the option and on one without. */
  const nodes: Record<string, { server: RunningPod; pods: Record<string, Host> }> = {};
  let shop: string;
  let blog: string;

  beforeAll(async () => {
    const cluster = await sharedCluster();
    [shop, blog] = await Promise.all([cluster.newNamespace(), cluster.newNamespace('blog')]);
    await cluster.api.createAll(service(shop, 'web'), service(blog, 'posts'), headlessService(shop, 'db'));
    OUTSIDE[`posts.${blog}.`] = ['192.0.2.66'];
    for (const libc of ['glibc', 'musl'] as const) resolvers[libc] = await compileResolver(libc);
    const site = await Site.create(shop);
    await startUpstreamIn(site.router.namespace, RESOLVER, outside);
    const release = await Release.install(cluster, {
      shape: 'daemonset',
      node: { completeSearchPath: true },
    });
    const central = await site.addNode();
    await central.register(cluster);
    const relay = await RunningPod.start(cluster, central, await release.workload('relay'));

    async function addNode(setting: 'on' | 'off') {
      const node = await site.addNode(`nameserver ${RESOLVER}\nsearch corp.example\n`);
      await node.register(cluster);
      const pods: Record<string, Host> = { host: node };
      async function addPod(name: string, resolvConf: string, spec?: object) {
        pods[name] = await node.addPod(resolvConf);
        const options = { spec: { nodeName: node.name, ...spec } };
        if (spec) await cluster.api.create(pod(shop, `${name}-${setting}`, pods[name].addresses, options));
      }
      const usual = podResolvConf(LOCAL, shop, ['corp.example']);
      await addPod('unknown', usual);
      await addPod('team', podResolvConf(LOCAL, shop, ['corp.example', 'team.example']), {
        dnsConfig: { searches: ['team.example'] },
      });
      await addPod('ndots', podResolvConf(LOCAL, shop, ['corp.example'], 2), {
        dnsConfig: { options: [{ name: 'ndots', value: '2' }] },
      });
      const own = [`${shop}.svc.cluster.local`, 'team.example'];
      await addPod('own', `nameserver ${LOCAL}\nsearch ${own.join(' ')}\noptions ndots:5 timeout:20\n`, {
        dnsPolicy: 'None',
        dnsConfig: { nameservers: [LOCAL], searches: own, options: [{ name: 'ndots', value: '5' }] },
      });
      const hostNetwork = { nodeName: node.name, hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' };
      await cluster.api.create(pod(shop, `host-${setting}`, node.addresses, { spec: hostNetwork }));
      await addPod('usual', usual, {});

      const workload = await release.workload('node');
      const [container] = workload.spec.template.spec.containers;
      container.args = container.args
        .map((arg) => arg.replace(/^--relay=.*/, `--relay=${relay.host.addresses[0]}:8443`))
        .concat(`--complete-search-path=${setting === 'on'}`);
      nodes[setting] = { server: await RunningPod.start(cluster, node, workload), pods };
    }
    await addNode('on');
    await addNode('off');
    await waitFor(
      'the pods to arrive',
      async () => (await firstStep('usual', 'www.example.net')) !== 'NXDOMAIN',
    );
  }, 300_000);

  async function firstStep(client: string, name: string, type = 'A', server = LOCAL) {
    const reply = await nodes.on.pods[client].namespace.inside(() =>
      ask({ host: server, port: 53 }, `${name}.${shop}.svc.cluster.local`, type),
    );
    return outcomeOf(reply);
  }

  /** What getaddrinfo gave, and how many pairs of A and AAAA queries it took. */
  async function lookUp(setting: string, libc: string, client: string, name: string) {
    const { server, pods } = nodes[setting];
    const queries = async () =>
      metricIn(await server.metrics(9253), 'coredns_dns_requests_total', { type: 'A' });
    const before = await queries();
    const found = await resolvers[libc](pods[client], name);
    return { found, roundTrips: (await queries()) - before };
  }

  describe.each(['glibc', 'musl'])('with %s', (libc) => {
    it.each([
      ['usual', 'www.example.net', '192.0.2.1 2001:db8::1', 5],
      ['usual', 'old.example.net', '192.0.2.2', 5],
      ['usual', 'wiki.eng', '192.0.2.3 2001:db8::3', 4],
      ['usual', 'git.eng', '192.0.2.6 2001:db8::6', 5],
      ['team', 'wiki.eng', '192.0.2.3 2001:db8::3', 4],
      ['team', 'git.eng', '192.0.2.5 2001:db8::5', 5],
      ['own', 'wiki.eng', '192.0.2.4 2001:db8::4', 2],
      ['ndots', 'git.eng', '192.0.2.6 2001:db8::6', 5],
    ])('the %s pod finds %s in one round trip', async (client, name, found, roundTrips) => {
      expect(await lookUp('off', libc, client, name)).toEqual({ found, roundTrips });
      expect(await lookUp('on', libc, client, name)).toEqual({ found, roundTrips: 1 });
    });

    it.each([
      ['unknown', 'www.example.net'],
      ['ndots', 'www.example.net'],
      ['usual', 'web'],
      ['usual', 'missing.example.net'],
      ['usual', 'empty.example.net'],
    ])('the %s pod searches for %s as it always did', async (client, name) => {
      expect(await lookUp('on', libc, client, name)).toEqual(await lookUp('off', libc, client, name));
    });

    it('the same name wins where address types or zones compete', async () => {
      for (const name of ['mixed.example.net', `posts.${blog}`]) {
        const { found } = await lookUp('on', libc, 'usual', name);
        expect(found).toBe((await lookUp('off', libc, 'usual', name)).found);
        expect(found).toMatch(/^(2001:db8::9|10\.96\.[\d.]+)$/);
      }
    });
  });

  it('leaves alone failures, host-network clients, other types, and pods that a Service lacks', async () => {
    expect(await firstStep('usual', 'www.example.net')).toBe('192.0.2.1, www.example.net.');
    expect(await firstStep('usual', 'broken.example.net')).toBe('NXDOMAIN');
    expect(await firstStep('usual', 'empty.example.net')).toBe('NXDOMAIN');
    expect(await firstStep('host', 'www.example.net', 'A', nodes.on.pods.host.addresses[0])).toBe('NXDOMAIN');
    expect(await firstStep('usual', 'www.example.net', 'MX')).toBe('NXDOMAIN');
    expect(await firstStep('usual', 'db-0.db')).toBe('NXDOMAIN');
  });
});
