import { describe, expect, it } from 'vitest';
import { formatAddress } from '../../src/base/address.ts';
import { byAddress } from '../../src/chain/client-class.ts';
import { makeReply } from '../../src/chain/reply.ts';
import { Router } from '../../src/server/router.ts';
import { namespaceObject, pod, service } from '../lab/objects.ts';
import { range } from '../lab/waiting.ts';
import { dataOf, rcodeOf } from '../support/dns-client.ts';
import { FedCluster } from '../support/fed-cluster.ts';
import { records, scripted } from '../support/scripted-plugin.ts';
import { expectSameWithTableOnAndOff } from '../support/table-property.ts';
import { startServer } from '../support/test-server.ts';

const CLIENTS = range(6).map((index) => `127.0.0.${index + 2}`);
const NAMESPACES = ['shop', 'blog'];
const OBJECTS = NAMESPACES.flatMap((name, index) => [
  namespaceObject(name),
  service(name, 'web', { clusterIP: `10.96.0.${index + 1}`, clusterIPs: [`10.96.0.${index + 1}`] }),
]);
const KUBERNETES = 'kubernetes cluster.local {\n pods verified\n }';
const lookups = (server, result) => server.runtime.metric('truename_table_lookups_total', { result });
const saying = (text) => makeReply('scripted', { answer: records(`a. TXT "${text}"`) });

/** Every directive that classifies, with clients taking different ways through them. */
const everything = `
. {
  metadata
  view tenant {
    expr metadata('kubernetes/client-label/tier') == 'gold' && !incidr(client_ip(), '127.0.0.7/32')
  }
  ${KUBERNETES}
  rewrite edns0 local append 0xffee {protocol}
  template ANY ANY example { answer "{{ .Name }} 5 TXT {{ .Meta \\"kubernetes/client-namespace\\" }}" }
}
. {
  metadata
  log . "{remote} {name} {rcode} {/kubernetes/client-namespace}"
  acl example {
    allow net 127.0.0.2
    block net 127.0.0.2/31
    filter net 127.0.0.4
  }
  autopath @kubernetes
  ${KUBERNETES}
  template ANY ANY { rcode NXDOMAIN }
}`;

describe('replies that depend on the class of client', () => {
  it('are the same with the table on and off while pods change', async () => {
    const cluster = new FedCluster(OBJECTS);
    const steps = 600;
    const hits = await expectSameWithTableOnAndOff(everything, {
      provisions: cluster.provisions,
      names: ['web.blog.shop.svc.cluster.local', 'a.example'],
      types: ['A'],
      clients: CLIENTS,
      clientOptions: [{ code: 0xffee, data: 'mine' }],
      steps,
      async between(_, random) {
        if (random.below(10) > 0) return;
        const address = CLIENTS[random.below(CLIENTS.length)];
        const labels = { tier: random.below(3) === 0 ? 'gold' : 'tin' };
        cluster.remove(...NAMESPACES.map((namespace) => pod(namespace, `at-${address}`, [address])));
        if (random.below(4) > 0)
          cluster.put(pod(NAMESPACES[random.below(2)], `at-${address}`, [address], { labels }));
      },
    });
    expect(hits).toBeGreaterThan(steps / 3);
  });

  it.each([
    ['acl', 'acl {\n allow net 127.0.0.2/31\n allow net 127.0.0.4/30\n block\n }'],
    ['view', "view inside {\n expr incidr(client_ip(), '127.0.0.0/24')\n }"],
    [
      'a view on a label',
      "metadata\n view shop {\n expr metadata('kubernetes/client-namespace') == 'shop'\n }",
    ],
    ['rewrite edns0 subnet', 'rewrite edns0 subnet set 24 56'],
    ['rewrite edns0 local', 'rewrite edns0 local append 0xffee abc'],
    ['autopath', 'autopath @kubernetes', 'web.blog.shop'],
  ])('are worked out once for a whole class with %s', async (_title, lines, name = 'web.blog') => {
    const { provisions } = new FedCluster([
      ...OBJECTS,
      ...CLIENTS.map((from) => pod('shop', `at-${from}`, [from])),
    ]);
    const server = await startServer(`. {\n ${lines}\n ${KUBERNETES}\n}`, { provisions });
    for (const from of CLIENTS) {
      const { answer } = await server.ask(`${name}.svc.cluster.local`, 'A', { from });
      expect(dataOf(answer)).toContain('10.96.0.2');
    }
    expect([lookups(server, 'miss'), lookups(server, 'hit')]).toEqual([1, CLIENTS.length - 1]);
  });

  it('are not stored for the class that a client joined while it waited', async () => {
    let tier = 'tin';
    const waiting = [];
    const byTier = (_client, reader) => {
      reader.dependOn('tier');
      return tier;
    };
    const plugins = scripted((_query, trail) => {
      const reply = saying(trail.classify(byTier));
      trail.dependOnConfiguration();
      return waiting.length > 0 ? reply : new Promise((release) => waiting.push(() => release(reply)));
    });
    const server = await startServer('. {\n scripted\n}', { plugins });
    const first = server.ask('a');
    await expect.poll(() => waiting.length).toBe(1);
    tier = 'gold';
    server.runtime.versions.bump('tier');
    waiting[0]();
    expect([await first, await server.ask('a')].map(({ answer }) => dataOf(answer))).toEqual([
      ['"tin"'],
      ['"gold"'],
    ]);
  });

  it('stay right past the limit on classes', async () => {
    const byLongName = (client) => byAddress(client).repeat(5000);
    const plugins = scripted((_query, trail) => {
      trail.dependOnConfiguration();
      return saying(formatAddress(trail.classify(byLongName).slice(0, 4)));
    });
    const server = await startServer('. {\n scripted\n}', { plugins });
    for (const from of range(300).map((step) => `127.0.1.${1 + ((step >> 1) % 50)}`)) {
      expect(dataOf((await server.ask('a', 'A', { from })).answer)).toEqual([`"${from}"`]);
    }
    expect(lookups(server, 'hit')).toBeGreaterThanOrEqual(150);
  });

  it('keep their classes through a server inside the server', async () => {
    const isEven = ({ address }) => address.charCodeAt(3) % 2 === 0;
    const routeFor = (view, filter) => {
      const handler = (_query, trail) => {
        trail.dependOnConfiguration();
        return saying(view);
      };
      return { server: 'inner', zone: '.', view, filter, chain: { handler, reporters: [] } };
    };
    const configure = () => (host) => {
      const routes = [
        routeFor('even', { matches: (_query, trail) => trail.classify(isEven) }),
        routeFor('odd'),
      ];
      const inner = new Router(
        host.versions,
        { server: 'inner', port: 0, allowsAnyClass: false },
        routes,
        [],
      );
      host.use(() => (query, trail) => inner.dispatch(query, trail.enter(inner)));
    };
    const server = await startServer('. {\n inner\n}', {
      plugins: [{ name: 'inner', before: 'whoami', configure }],
    });
    const said = [];
    for (const from of CLIENTS) said.push(...dataOf((await server.ask('a', 'A', { from })).answer));
    expect(said).toEqual(range(3).flatMap(() => ['"even"', '"odd"']));
    expect(lookups(server, 'miss')).toBe(2);
  });

  it('follow a reload', async () => {
    const corefile = (net) => `. {\n acl {\n block net ${net}\n }\n template ANY ANY { rcode NXDOMAIN }\n}`;
    const server = await startServer(corefile(CLIENTS[0]));
    const rcodes = () =>
      Promise.all(CLIENTS.slice(0, 2).map((from) => server.ask('a', 'A', { from }).then(rcodeOf)));
    expect(await rcodes()).toEqual(['REFUSED', 'NXDOMAIN']);
    await server.reload(corefile(CLIENTS[1]));
    expect(await rcodes()).toEqual(['NXDOMAIN', 'REFUSED']);
  });
});
