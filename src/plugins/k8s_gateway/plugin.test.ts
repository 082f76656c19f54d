import { promises as dns } from 'node:dns';
import { beforeAll, describe, expect, it, vi } from 'vitest';
import { operateHere } from '../../../test/admin/support.ts';
import { balancer, gateway, ingress, route, withMetadata } from '../../../test/lab/gateway-objects.ts';
import { endpoint, externalNameService, headlessService, service, slice } from '../../../test/lab/objects.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { range } from '../../../test/lab/waiting.ts';
import { linesOf } from '../../../test/support/dns-client.ts';
import { FedCluster, gistOf } from '../../../test/support/fed-cluster.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { address, answering, denying, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { KINDS, loadKind } from '../../cluster/kinds.ts';
import { RecordType } from '../../wire/constants.ts';
import { makeRecord, textData } from '../../wire/records.ts';

const [LB, OTHER_LB, OUTSIDE] = ['198.51.100.1', '198.51.100.2', '192.0.2.1'];
const HOSTNAME = 'coredns.io/hostname';

const born = (year, object) => withMetadata(object, { creationTimestamp: `${year}-01-01T00:00:00Z` });
const annotated = (object, annotations) => withMetadata(object, { annotations });
const labelled = (object, labels) => withMetadata(object, { labels });
const corefileOf = (options = '', rest = '', zones = 'example.com') =>
  `. {\nk8s_gateway ${zones} {\n${options.replaceAll('; ', '\n')}\n}\nkubernetes cluster.local\n${rest}\n}`;

async function serve(objects, ...parts) {
  const cluster = new FedCluster(objects);
  const server = await startServer(corefileOf(...parts), { provisions: cluster.provisions });
  const gist = async (name, type?) => gistOf(await server.ask(name, type));
  /** Keys are a name, or a name and a type. */
  async function expectAnswers(expected) {
    const found = {};
    for (const key of Object.keys(expected)) found[key] = await gist(...(key.split(' ') as [string]));
    expect(found).toEqual(expected);
  }
  return { cluster, server, gist, expectAnswers };
}

/** No query of these tests may reach the machine's own resolver. */
const systemLookUp = vi
  .spyOn(dns, 'lookup')
  .mockResolvedValue([{ address: '203.0.113.7', family: 4 }] as never);

beforeAll(() => Promise.all(KINDS.map(loadKind)));

describe('k8s_gateway', () => {
  it('serves hosts, wildcards and Services, and denies no name that has something at or below it', async () => {
    const { server, expectAnswers } = await serve([
      ingress('shop', 'web', ['web.example.com', 'a.deep.example.com', 'short', 'www.other.org'], [LB]),
      ingress('shop', 'dual', ['dual.example.com', '*.apps.example.com'], [OTHER_LB, '2001:db8::1']),
      ingress('shop', 'pending', ['pending.example.com'], []),
      labelled(ingress('shop', 'off', ['off.example.com'], [LB]), { 'k8s-gateway.dns/ignore': 'true' }),
      balancer('shop', 'db', [LB]),
      balancer('shop', 'chosen', [LB], { externalIPs: ['203.0.113.9'] }),
      annotated(balancer('shop', 'named', [LB]), { [HOSTNAME]: 'One.example.com, two, not valid,*.any' }),
      annotated(balancer('shop', 'ext', [LB]), {
        'external-dns.alpha.kubernetes.io/hostname': 'e.example.com.',
      }),
      annotated(service('shop', 'inner', { clusterIP: '10.96.0.5' }), { [HOSTNAME]: 'inner.example.com' }),
      annotated(headlessService('shop', 'pods'), { 'k8s-gateway.dns/resolve-endpoints': 'true' }),
      slice('shop', 'pods', [endpoint('10.1.0.1'), endpoint('10.1.0.2', { ready: false })]),
    ]);
    await expectAnswers({
      'WEB.example.com': LB,
      'web.example.com AAAA': 'NODATA',
      'web.example.com TXT': 'NODATA',
      'web.example.com SOA': 'NODATA',
      'short.example.com': LB,
      'dual.example.com AAAA': '2001:db8::1',
      'x.apps.example.com': OTHER_LB,
      'y.x.apps.example.com': 'NXDOMAIN',
      'apps.example.com': 'NODATA',
      'deep.example.com': 'NODATA',
      'example.com': 'NODATA',
      'other.org.example.com': 'NXDOMAIN',
      'missing.example.com MX': 'NXDOMAIN',
      'pending.example.com': 'NXDOMAIN',
      'off.example.com': 'NXDOMAIN',
      'db.shop.example.com': LB,
      'shop.example.com': 'NODATA',
      'chosen.shop.example.com': '203.0.113.9',
      'one.example.com': LB,
      'two.example.com': LB,
      'x.any.example.com': LB,
      'named.shop.example.com': 'NXDOMAIN',
      'e.example.com': LB,
      'inner.example.com': 'NXDOMAIN',
      'pods.shop.example.com': '10.1.0.1',
      'www.other.org': 'SERVFAIL',
    });
    expect(linesOf((await server.ask('web.example.com')).answer)).toEqual([`web.example.com. 60 IN A ${LB}`]);
  });

  it("has the original's SOA, and name servers that need no grant", async () => {
    const objects = [balancer('kube-system', 'dns1', [LB]), balancer('dns', 'two', [OTHER_LB])];
    const { server } = await serve(objects, 'ttl 5; secondary two.dns; grant shop shop.example.com');
    const { answer, additional } = await server.ask('example.com', 'NS');
    expect(linesOf([...answer, ...additional, ...(await server.ask('example.com', 'SOA')).answer])).toEqual([
      'example.com. 60 IN NS dns1.kube-system.example.com.',
      'example.com. 60 IN NS two.dns.example.com.',
      `dns1.kube-system.example.com. 60 IN A ${LB}`,
      `two.dns.example.com. 60 IN A ${OTHER_LB}`,
      'example.com. 60 IN SOA dns1.kube-system.example.com. hostmaster.dns1.kube-system.example.com. 12345 7200 1800 86400 60',
    ]);
  });

  it('serves a route only for the hosts that its Gateway has accepted and listens for', async () => {
    const edge = { name: 'edge', namespace: 'infra' };
    const moved = route('HTTPRoute', 'shop', 'moved', ['moved.example.com'], edge);
    const { cluster, gist, expectAnswers } = await serve(
      [
        gateway('infra', 'edge', [LB], { apps: '*.apps.example.com', any: undefined }),
        route('HTTPRoute', 'shop', 'web', ['web.example.com'], edge),
        route('TLSRoute', 'shop', 'tls', ['*.tls.example.com'], edge),
        route('GRPCRoute', 'shop', 'rpc', ['a.b.apps.example.com', 'rpc.example.com'], {
          ...edge,
          sectionName: 'apps',
        }),
        route('HTTPRoute', 'shop', 'refused', ['refused.example.com'], edge, false),
        route('HTTPRoute', 'shop', 'mesh', ['mesh.example.com'], { ...edge, group: '', kind: 'Service' }),
        { ...moved, spec: { ...moved.spec, parentRefs: [{ name: 'other' }] } },
        ingress('shop', 'unwatched', ['ingress.example.com'], [LB]),
      ],
      'resources HTTPRoute TLSRoute GRPCRoute',
    );
    await expectAnswers({
      'web.example.com': LB,
      'x.tls.example.com': LB,
      'a.b.apps.example.com': LB,
      ...Object.fromEntries(
        ['rpc', 'refused', 'mesh', 'moved', 'ingress'].map((it) => [`${it}.example.com`, 'NXDOMAIN']),
      ),
    });
    cluster.put(gateway('infra', 'edge', [OTHER_LB]));
    expect(await gist('web.example.com')).toBe(OTHER_LB);
  });

  it('filters by class and label, and reads DNSEndpoints and Nodes', async () => {
    const endpoints = [
      { dnsName: 'a.example.com', recordType: 'A', targets: [LB, 'odd'] },
      { dnsName: 'b.example.com', recordType: 'TXT', targets: ['hello'] },
    ];
    const addresses = Object.entries({ Hostname: 'n1', InternalIP: '10.0.0.1', ExternalIP: OTHER_LB });
    const { expectAnswers } = await serve(
      [
        ingress('shop', 'in', ['in.example.com'], [LB], 'nginx'),
        ingress('shop', 'out', ['out.example.com'], [LB]),
        gateway('shop', 'edge', [LB]),
        route('HTTPRoute', 'shop', 'web', ['route.example.com'], { name: 'edge' }),
        labelled(balancer('shop', 'in', [LB]), { tier: 'web' }),
        balancer('shop', 'out', [LB]),
        { kind: 'DNSEndpoint', metadata: { namespace: 'shop', name: 'e' }, spec: { endpoints } },
        {
          kind: 'Node',
          metadata: { name: 'n1' },
          status: { addresses: addresses.map(([type, address]) => ({ type, address })) },
        },
      ],
      'resources Ingress Service HTTPRoute DNSEndpoint Node; ingressClasses nginx; gatewayClasses other; ' +
        'serviceLabelSelectors a=b "tier in (web)"; nodeAddressType ExternalIP',
    );
    await expectAnswers({
      'in.example.com': LB,
      'out.example.com': 'NXDOMAIN',
      'route.example.com': 'NXDOMAIN',
      'in.shop.example.com': LB,
      'out.shop.example.com': 'NXDOMAIN',
      'a.example.com': LB,
      'a.example.com TXT': 'NODATA',
      'b.example.com': 'NODATA',
      'b.example.com TXT': '"hello"',
      'n1.example.com': OTHER_LB,
    });
  });

  it("gives the addresses of a load balancer's host name, and ends a loop", async () => {
    const upstream = await startUpstream((query) =>
      query.name === 'broken.example.net.' ? { rcode: 2 } : answering(OUTSIDE, 7)(query),
    );
    const objects = ['lb.example.net', 'broken.example.net', 'self.example.com'].map((host) =>
      ingress('shop', host, [`${host.split('.')[0]}.example.com`], [host]),
    );
    objects.push(
      ingress('shop', 'apps', ['*.apps.example.com'], ['router.apps.example.com']),
      ingress('shop', 'loop', ['loop.example.com'], ['back.example.com']),
      ingress('shop', 'back', ['back.example.com'], ['loop.example.com']),
    );
    const { server, expectAnswers } = await serve(objects, '', `forward . ${upstream.address}`);
    expect(linesOf((await server.ask('lb.example.com')).answer)).toEqual([
      `lb.example.com. 7 IN A ${OUTSIDE}`,
    ]);
    await expectAnswers({
      'lb.example.com AAAA': 'NODATA',
      'broken.example.com': 'SERVFAIL',
      'self.example.com': OUTSIDE,
      'any.apps.example.com': OUTSIDE,
      'loop.example.com': 'SERVFAIL',
    });
  });

  it("asks the system's resolver where the Corefile resolves no outside name", async () => {
    const { gist } = await serve([ingress('shop', 'web', ['web.example.com'], ['lb.example.net'])]);
    expect([await gist('web.example.com'), await gist('web.example.com', 'AAAA')]).toEqual([
      '203.0.113.7',
      'NODATA',
    ]);
    expect(systemLookUp.mock.calls).toEqual([['lb.example.net', { all: true }]]);
  });

  it('with cluster_ips, leads to the Service behind the load balancer and gives aliases', async () => {
    const controller = born(2021, balancer('infra', 'nginx', [LB], { clusterIP: '10.96.0.80' }));
    const alias = (object) => annotated(object, { [HOSTNAME]: `${object.metadata.name}.example.com` });
    const { cluster, gist, expectAnswers } = await serve(
      [
        controller,
        born(2020, balancer('infra', 'mail', [LB], { clusterIP: '10.96.0.25', ports: [{ port: 25 }] })),
        service('evil', 'thief', { clusterIP: '10.96.0.66', externalIPs: [LB], ports: [{ port: 443 }] }),
        balancer('infra', 'elb', ['elb.example.net'], { clusterIPs: ['10.96.0.81', 'fd00::81'] }),
        ingress('shop', 'web', ['web.example.com'], [LB]),
        ingress('shop', 'aws', ['aws.example.com'], ['elb.example.net']),
        ingress('shop', 'cloud', ['cloud.example.com'], [OTHER_LB]),
        alias(service('shop', 'db', { clusterIP: '10.96.0.5' })),
        alias(headlessService('shop', 'pods')),
        slice('shop', 'pods', [endpoint('10.1.0.1')]),
        alias(externalNameService('shop', 'link', 'db.shop.svc.cluster.local')),
      ],
      'cluster_ips',
    );
    await expectAnswers({
      'web.example.com': '10.96.0.80',
      'aws.example.com AAAA': 'fd00::81',
      'cloud.example.com': OTHER_LB,
      'db.example.com': '10.96.0.5',
      'db.shop.example.com': 'NXDOMAIN',
      'pods.example.com': '10.1.0.1',
      'link.example.com': '10.96.0.5',
      'mail.infra.example.com': '10.96.0.25',
    });
    cluster.put({ ...controller, spec: { ...controller.spec, clusterIP: '10.96.0.90' } });
    expect(await gist('web.example.com')).toBe('10.96.0.90');
  });

  it('keeps a namespace to its grants, and everyone out of the cluster domain', async () => {
    const hosts = ['a.shop.test', 'bank.test', '*.test', 'x.y.svc.cluster.local'];
    const { expectAnswers } = await serve(
      [
        born(2020, ingress('evil', 'all', hosts, [OTHER_LB])),
        born(2021, ingress('shop', 'all', hosts, [LB])),
        ingress('root', 'all', ['x.y.svc.cluster.local', '*.y.svc.cluster.local'], [LB]),
      ],
      'grant shop shop.test; grant root .',
      '',
      '.',
    );
    await expectAnswers({
      'a.shop.test': LB,
      'shop.test': LB,
      'bank.test': 'NXDOMAIN',
      'x.y.svc.cluster.local': 'NXDOMAIN',
    });
  });

  it('with fallthrough, overrides only addresses, and at once over what is cached', async () => {
    const upstream = await startUpstream(({ name, type }) => {
      if (name.startsWith('inside.')) return denying();
      if (type === RecordType.TXT)
        return { answer: [makeRecord(name, type, 60, textData(['token' as never]))] };
      return { answer: [address(name, type === RecordType.A ? OUTSIDE : '2001:db8::9')] };
    });
    const web = ingress('shop', 'web', ['web.example.com', 'inside.example.com', '*.w.example.com'], [LB]);
    const { cluster, expectAnswers } = await serve([], 'fallthrough', `cache\nforward . ${upstream.address}`);
    const outside = {
      'web.example.com': OUTSIDE,
      'web.example.com AAAA': '2001:db8::9',
      'web.example.com TXT': '"token"',
      'x.w.example.com': OUTSIDE,
      'inside.example.com MX': 'NXDOMAIN',
    };
    await expectAnswers(outside);
    await expectAnswers(outside);
    cluster.put(web);
    await expectAnswers({
      'web.example.com': LB,
      'web.example.com AAAA': 'NODATA',
      'web.example.com TXT': '"token"',
      'x.w.example.com': LB,
      '_acme-challenge.w.example.com TXT': '"token"',
      'inside.example.com MX': 'NODATA',
    });
    cluster.remove(web);
    await expectAnswers(outside);
  });

  it('denies nothing while a kind is unread, and holds up neither cluster names nor a reload', async () => {
    const [cluster, clock] = [new FedCluster(), new ManualClock()];
    const starting = startServer(corefileOf(), { provisions: cluster.provisions, clock });
    await expect.poll(() => cluster.feeds.size).toBe(2);
    const [core, ingresses] = [...cluster.feeds.keys()];
    await cluster.relist([balancer('shop', 'db', [LB], { clusterIP: '10.96.0.5' })], undefined, [core]);
    await clock.advance(5000);
    const server = await starting;
    const gists = async (...names) => (await Promise.all(names.map((name) => server.ask(name)))).map(gistOf);
    const names = ['db.shop.svc.cluster.local', 'db.shop.example.com', 'web.example.com'];
    expect(await gists(...names)).toEqual(['10.96.0.5', LB, 'SERVFAIL']);
    expect(server.runtime.logLines.join()).toContain('still waiting for ingresses');
    expect(await server.reload(corefileOf('ttl 1'))).toBe(true);
    await cluster.relist([ingress('shop', 'web', ['web.example.com'], [LB])], undefined, [ingresses]);
    expect(await gists(...names)).toEqual(['10.96.0.5', LB, LB]);
    expect(cluster.opened).toBe(2);
  });

  it('reads the manifests of a "kubernetes" in a later block, and follows an edit', async () => {
    const file = (target) => JSON.stringify(ingress('shop', 'web', ['web.example.com'], [target]));
    const corefile = 'example.com {\nk8s_gateway\n}\n. {\nkubernetes cluster.local {\nmanifests m\n}\n}';
    const server = await startServer(corefile, { files: { 'm/web.json': file(LB) } });
    expect(gistOf(await server.ask('web.example.com'))).toBe(LB);
    server.writeFile('m/web.json', file(OTHER_LB));
    await expect
      .poll(async () => gistOf(await server.ask('web.example.com')), { timeout: 10_000 })
      .toBe(OTHER_LB);
    expect(server.runtime.logLines.join()).not.toContain('no records come');
  });

  it('answers the same with the table on and off', async () => {
    const upstream = await startUpstream(answering());
    const hosts = ['a.example.com', '*.example.com', 'x.b.example.com', 'a'];
    const objects = [
      ...hosts.flatMap((host, index) =>
        ['one', 'two'].map((namespace, age) =>
          born(2020 + age, ingress(namespace, `i${index}`, [host], [`198.51.100.${index + age}`])),
        ),
      ),
      ...range(3).map((index) =>
        balancer('b', `s${index}`, [`198.51.100.${index}`], { clusterIP: `10.96.0.${index + 1}` }),
      ),
    ];
    for (const options of ['cluster_ips', 'fallthrough']) {
      const cluster = new FedCluster([]);
      const hits = await expectSameWithTableOnAndOff(
        corefileOf(options, `cache\nforward . ${upstream.address}`),
        {
          names: ['a', 'b', 'x.b', 's1.b'].map((name) => `${name}.example.com`),
          types: ['A', 'A', 'A', 'TXT'],
          steps: 400,
          provisions: cluster.provisions,
          between(_, random) {
            if (random.below(8) === 0)
              cluster[random.below(2) ? 'put' : 'remove'](objects[random.below(objects.length)]);
          },
        },
      );
      expect(hits).toBeGreaterThan(50);
    }
  });

  it.each([
    ['.', 'cluster_ips', 'could take over any site'],
    ['example.com com', 'cluster_ips', 'in the zone "com."'],
    ['example.com', 'grant shop', 'too few arguments'],
    ['example.com', 'grant * example.com', 'the name of one namespace'],
    ['example.com', 'grant shop *.example.com', 'takes in all below it'],
    ['example.com', 'ttl 3601', 'from 0 to 3600'],
    ['example.com', 'serviceLabelSelectors ""', 'a label selector'],
    ['example.com', 'kubeconfig missing', 'missing'],
  ])('refuses %s with %s', async (zones, options, cause) => {
    expect((await checkCorefile(corefileOf(options, '', zones))).errors).toEqual([
      expect.stringContaining(cause),
    ]);
  });

  it('takes the root zone with a grant, and warns of a resource that it does not know', async () => {
    expect(
      await checkCorefile(corefileOf('cluster_ips; grant a a.test; resources Ingress Pod', '', '.')),
    ).toEqual({
      errors: [],
      warnings: [expect.stringContaining('"Pod" is no resource')],
    });
  });
});

describeWith([], 'two namespaces that claim one name', () => {
  it('leave it to that of the older object, and explain names both', async () => {
    const oldest = born(2020, annotated(balancer('shop', 'first', [LB]), { [HOSTNAME]: 'web' }));
    const cluster = new FedCluster([
      born(2021, ingress('blog', 'second', ['web.example.com'], [OTHER_LB])),
      born(2022, ingress('shop', 'third', ['web.example.com'], ['198.51.100.3'])),
      born(2019, ingress('old', 'without-address', ['web.example.com'], [])),
      oldest,
    ]);
    const { server, run } = await operateHere(corefileOf(), { provisions: cluster.provisions });
    expect(gistOf(await server.ask('web.example.com'))).toBe('198.51.100.3');
    const { stdout } = await run('explain', 'web.example.com.');
    const text = stdout.replace(/\s+/g, ' ');
    expect(text).toContain('Ingress shop/third has web.example.com.');
    expect(text).toContain(
      'Ingress blog/second claims web.example.com. in vain, since Service shop/first is older',
    );
    cluster.remove(oldest);
    expect(gistOf(await server.ask('web.example.com'))).toBe(OTHER_LB);
  });
});
