import { expect, it } from 'vitest';
import { parseCorefile } from '../../src/corefile/parse.ts';
import { effectiveCorefile } from '../../src/node/effective-corefile.ts';
import { fallbackScript } from '../../src/node/fallback-rules.ts';
import { STAND_INS } from '../../src/node/template.ts';
import { makeOffer } from '../../src/relay/make-offer.ts';
import { formatOffer, parseOffer } from '../../src/relay/offer.ts';
import { chartNodeTemplate } from '../lab/chart.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { CENTRAL_ADDRESS, Fleet, RESOLVER_ADDRESS } from '../lab/fleet.ts';
import { reverseName } from '../lab/lookups.ts';
import { externalNameService, namespaceObject, service } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { SECOND_RELAY_ADDRESS } from '../lab/relay.ts';
import { startReplicas } from '../lab/replicated-fleet.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { NODE_CACHE_TEMPLATE } from '../lab/stock-manifests.ts';
import { describeWith } from '../lab/suite.ts';
import { untilSaved } from '../state/saved-files.ts';
import { gistOf } from '../support/fed-cluster.ts';
import { answering, denying } from '../support/mock-upstream.ts';
import { podOf } from '../support/tenants.ts';
import { planOf } from '../support/test-server.ts';

const PUBLIC = '192.0.2.99';
/** Clients that ask from loopback, so that they can be in any namespace. */
const CLIENTS = ['127.0.78.1', '127.0.78.2', '127.0.78.3'];

describeWith([...CONTROL_PLANE, 'namespaces', 'ip', 'helm'], 'a fleet with a policy', () => {
  it("applies it on any template, never asks in a pod's place, and reports through every relay", async () => {
    const cluster = await sharedCluster();
    const [shop, blog] = [await cluster.newNamespace(), await cluster.newNamespace('blog')];
    const names = CLIENTS.map((_, index) => `${shop}-node-${index}`);
    const vault = (await cluster.api.create(service(blog, 'vault'))).spec.clusterIP;
    await cluster.api.createAll(
      externalNameService(shop, 'tunnel', 'secret.evil.test'),
      ...CLIENTS.map((client, index) =>
        podOf('Deployment', shop, 'web', client, { spec: { nodeName: names[index] } }),
      ),
    );
    const fleet = await Fleet.create(cluster);
    const upstream = await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, (query) =>
      query.name.startsWith('www.') ? answering(PUBLIC)(query) : denying(),
    );
    await startUpstreamIn(fleet.hub, '127.0.0.1', answering(PUBLIC), 5353);
    const central = await startUpstreamIn(fleet.hub, CENTRAL_ADDRESS, denying);
    fleet.write({
      Corefile: `. {
        bind {$BIND}
        policy {
          tenants tenant
          allow ${shop} good.test
        }
        kubernetes cluster.local in-addr.arpa {
          kubeconfig {$KUBECONFIG}
        }
        forward . /etc/resolv.conf
      }
      near.good.test {
        bind {$BIND}
        forward . 127.0.0.1:5353
      }`,
    });
    const { run } = await startReplicas(cluster, fleet);
    const nodes = [
      await fleet.startNode(await chartNodeTemplate(), { name: names[0] }),
      await fleet.startNode(NODE_CACHE_TEMPLATE, { name: names[1], relayAddress: SECOND_RELAY_ADDRESS }),
    ];
    const askers = nodes.map(
      (node, index) => async (name, type?) => gistOf(await node.ask(name, type, { from: CLIENTS[index] })),
    );
    for (const [index, ask] of askers.entries()) {
      expect(await nodes[index].metric('truename_cluster_objects', { kind: 'pods' })).toBe(1);
      expect(await ask('www.good.test')).toBe(PUBLIC);
      for (const name of [
        `vault.${blog}.svc.cluster.local`,
        'www.evil.test',
        `tunnel.${shop}.svc.cluster.local`,
        'typo.good.test',
      ])
        expect(await ask(name), name).toBe('NXDOMAIN');
      expect(await ask(reverseName(vault), 'PTR')).toBe('NXDOMAIN');
      expect(await ask('cluster.local', 'NS')).toBe('ns.dns.cluster.local.');
      expect(gistOf(await nodes[index].ask(`vault.${blog}.svc.cluster.local`))).toBe(vault);
    }
    expect(await askers[0]('www.near.good.test')).toBe(PUBLIC);
    expect(upstream.queries.filter(({ name }) => name.endsWith('evil.test.'))).toEqual([]);
    expect(
      central.queries.filter(({ name }) => /^(?:cluster\.local|.*\.svc\..*|.*good\.test)\.$/.test(name)),
    ).toEqual([]);

    for (const name of [shop, blog])
      await cluster.api.patch(namespaceObject(name), { metadata: { labels: { tenant: shop } } });
    for (const ask of askers) await expect.poll(() => ask(`vault.${blog}.svc.cluster.local`)).toBe(vault);

    const typos = async () => {
      const { status, stdout } = await run('top', '--since', '10m', '--fleet', '--namespace', shop, '--json');
      const { rows, missing } = JSON.parse(stdout);
      const absent = missing.filter(({ name }) => name.startsWith(shop) || name.includes('relay'));
      return { status, absent, row: rows.find(({ name }) => name === 'typo.good.test.') };
    };
    await expect.poll(typos, { timeout: 20_000 }).toMatchObject({
      status: 4,
      absent: [{ name: names[2], reason: 'not connected to a relay that reported' }],
      row: { workload: 'deployment/web', cause: 'NXDOMAIN', clients: 2 },
    });
  }, 120_000);

  it('holds on a node that restarts without a relay or a fallback, while the central servers reply', async () => {
    const cluster = await sharedCluster();
    const [shop, blog] = [await cluster.newNamespace(), await cluster.newNamespace('blog')];
    const [name, client] = [`${shop}-node`, '127.0.78.9'];
    const vault = (await cluster.api.create(service(blog, 'vault'))).spec.clusterIP;
    const own = (await cluster.api.create(service(shop, 'own'))).spec.clusterIP;
    await cluster.api.create(podOf('Deployment', shop, 'web', client, { spec: { nodeName: name } }));
    const fleet = await Fleet.create(cluster);
    // They exempt the node, and so would tell it anything.
    await startUpstreamIn(fleet.hub, CENTRAL_ADDRESS, answering(vault));
    fleet.write({
      Corefile:
        '. {\n bind {$BIND}\n policy {\n tenants tenant\n}\n kubernetes cluster.local {\n kubeconfig {$KUBECONFIG}\n}\n}',
    });
    const [relay, template, state] = [
      await fleet.startRelay(),
      await chartNodeTemplate(),
      scratchDirectory(),
    ];
    const options = { token: await fleet.nodeToken(name), env: { TRUENAME_STATE_DIR: state } };
    const first = await fleet.startNode(template, options);
    await untilSaved(state, { offer: 'tenants', pods: 'web', namespaces: blog, services: `own.${shop}` });
    await relay.process.stop();
    await first.process.stop();

    const node = await fleet.launchNode(template, { ...options, namespace: first.namespace });
    const gist = (id) =>
      node.ask(`${id}.svc.cluster.local`, 'A', { from: client, timeout: 200 }).then(gistOf, () => 'silence');
    const seen = new Set();
    const hidden = async () => seen.add(await gist(`vault.${blog}`)).has('NXDOMAIN') || seen.has(vault);
    await expect.poll(hidden, { timeout: 60_000 }).toBe(true);
    expect([...seen]).not.toContain(vault);
    await expect.poll(() => gist(`own.${shop}`)).toBe(own);
  }, 120_000);
});

it.each([
  [
    'a template with its own kubernetes',
    '. {\n policy {\n deny * .\n}\n whoami\n}',
    '. {\n kubernetes cluster.local\n}',
  ],
  [
    'an offer without blocks',
    '.:1053 {\n policy\n whoami\n}\n.:2053 {\n whoami\n}',
    'cluster.local {\n forward . 192.0.2.1\n}',
  ],
])('the central policy reaches %s', async (_, central, template) => {
  const received = { offer: parseOffer(formatOffer(makeOffer(await planOf(central)))), digest: 'd' };
  const written = parseCorefile(template, 'template', { defaultPort: 53, environment: {} });
  const { blocks, hasPolicy, hash } = effectiveCorefile(written, received, { ...STAND_INS, hasRelay: true });
  expect(blocks[0].directives.map(({ name }) => name).slice(1)).toEqual(['policy', 'workloads']);
  expect([hasPolicy, hash === written.hash]).toEqual([true, false]);
});

it("under a policy, the fallback lends the node's address to no client from another node", () => {
  const plan = {
    family: 4,
    localAddresses: [],
    nodeAddresses: ['10.0.0.5'],
    uplink: 'eth0',
    clients: ['10.0.0.0/8'],
    port: 53,
    service: '10.96.0.10',
    servers: [],
  };
  expect(fallbackScript(plan)).toContain('masquerade fully-random');
  const script = fallbackScript({ ...plan, hasPolicy: true });
  expect(script).not.toContain('masquerade fully-random');
  expect(script).toContain('iifname != "eth0" ip saddr 10.0.0.0/8');
});
