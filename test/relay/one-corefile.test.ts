import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { chartNodeTemplate } from '../lab/chart.ts';
import type { Cluster } from '../lab/cluster.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { Fleet, LOCAL_ADDRESS, RESOLVER_ADDRESS } from '../lab/fleet.ts';
import { reverseName } from '../lab/lookups.ts';
import { endpoint, headlessService, pod, service, slice } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { NODE_CACHE_TEMPLATE } from '../lab/stock-manifests.ts';
import { describeWith } from '../lab/suite.ts';
import { gistOf } from '../support/fed-cluster.ts';
import { answering } from '../support/mock-upstream.ts';

const PUBLIC = '192.0.2.99';
const STUB = '192.0.2.77';
/** Clients that ask from loopback, so that they can be in any namespace. */
const [TENANT, OUTSIDER] = ['127.0.77.1', '127.0.77.2'];

const askOf = (server) => async (name, type?, options?) => gistOf(await server.ask(name, type, options));
const leftCount = (node, reason) => node.metric('truename_node_central_queries_total', { reason });

describeWith([...CONTROL_PLANE, 'namespaces', 'ip', 'helm'], 'a node with a relay', () => {
  let cluster: Cluster;
  let chartTemplate: string;
  let shop: string;
  let hidden: string;
  let web: string;
  let worker: string;
  let inShop: (name: string) => string;

  beforeAll(async () => {
    cluster = await sharedCluster();
    chartTemplate = await chartNodeTemplate();
    [shop, hidden] = [await cluster.newNamespace(), await cluster.newNamespace('hidden')];
    inShop = (name) => `${name}.${shop}.svc.cluster.local`;
    worker = cluster.newPodAddress();
    web = (await cluster.api.create(service(shop, 'web'))).spec.clusterIP;
    await cluster.api.createAll(
      service(hidden, 'vault'),
      headlessService(shop, 'job'),
      slice(shop, 'job', [endpoint(worker, { pod: 'worker-3' })]),
      pod(hidden, 'tenant', [TENANT], { labels: { tier: 'gold' } }),
      pod(shop, 'outsider', [OUTSIDER]),
    );
  });

  async function createFleet(files) {
    const fleet = await Fleet.create(cluster);
    await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, answering(PUBLIC));
    await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, answering(STUB), 5353);
    await startUpstreamIn(fleet.hub, '127.0.0.1', answering(STUB), 5353);
    fleet.write(files);
    return fleet;
  }

  const block = (keys, ...lines) => `${keys} {\nbind {$BIND}\n${lines.join('\n')}\n}\n`;
  const kubernetes = (...options) =>
    `kubernetes cluster.local in-addr.arpa ip6.arpa {\nkubeconfig {$KUBECONFIG}\n${options.join('\n')}\n}`;

  it('answers as the central Corefile says, follows its edits, and goes on when all else is gone', async () => {
    const corefile = (ttl) =>
      block(
        '.',
        'log',
        'import extra/*.override',
        `rewrite name exact shop.example.com ${inShop('web')}`,
        'hosts hosts.txt {\nreload 100ms\nfallthrough\n}',
        kubernetes('endpoint_pod_names', `ttl ${ttl}`, `namespaces default ${shop}`),
        'forward . /etc/resolv.conf',
      ) + block('corp.test', `forward . ${RESOLVER_ADDRESS}:5353`);
    const fleet = await createFleet({
      Corefile: corefile(17),
      'extra/a.override': `rewrite name exact ${inShop('old')} ${inShop('web')}`,
      'hosts.txt': `192.0.2.1 ${inShop('legacy')}`,
    });
    const [central, relay] = await Promise.all([fleet.startCentral(), fleet.startRelay()]);
    const [chart, stock] = [
      await fleet.startNode(chartTemplate, { name: shop }),
      await fleet.startNode(NODE_CACHE_TEMPLATE),
    ];
    const clusterNames = {
      [inShop('worker-3.job')]: worker,
      [inShop('old')]: web,
      [inShop('legacy')]: '192.0.2.1',
      [`vault.${hidden}.svc.cluster.local`]: 'NXDOMAIN',
      [`10-1-2-3.${shop}.pod.cluster.local`]: 'NXDOMAIN',
    };
    async function expectAnswers(server, outside) {
      for (const [name, gist] of Object.entries({ ...clusterNames, ...outside }))
        expect([name, await askOf(server)(name)]).toEqual([name, gist]);
      expect(await askOf(server)(reverseName(worker), 'PTR')).toBe(`${inShop('worker-3.job')}.`);
    }
    const asCentral = { 'shop.example.com': web, 'git.corp.test': STUB, 'www.example.com': PUBLIC };
    const asStock = { 'shop.example.com': PUBLIC, 'git.corp.test': PUBLIC };
    await expectAnswers(central, asCentral);
    await expectAnswers(chart, asCentral);
    await expectAnswers(stock, asStock);
    const ttlAt = async (server) => (await server.ask(inShop('web'))).answer[0]?.ttl;
    expect([await ttlAt(chart), await ttlAt(stock)]).toEqual([17, 17]);
    expect(await chart.metric('truename_node_central_queries_total')).toBe(0);
    await expect.poll(() => chart.process.output).toContain(`"A IN ${inShop('old')}. udp`);

    const [good, bypassing] = await Promise.all(
      [chart, stock].map((node) => node.command('doctor', '--json').exited),
    );
    const findingsOf = ({ stdout }) =>
      JSON.parse(stdout).findings.filter(({ area, level }) => area === 'node' && level !== 'ok');
    expect(findingsOf(good)).toEqual([]);
    expect(good.stdout).toMatch(/it answers \d+ questions as the central servers/);
    expect(
      findingsOf(bypassing).map(({ text }) =>
        /"(\w+)" does not apply to names in (\S+)/.exec(text)?.slice(1),
      ),
    ).toEqual([
      ['rewrite', 'shop.example.com.'],
      ['hosts', '.'],
      ['forward', 'corp.test.'],
    ]);

    const loner = cluster.newPodAddress();
    await cluster.api.create(pod(shop, 'loner', [loner], { spec: { nodeName: shop } }));
    const explained = async () =>
      (await chart.command('explain', 'web', '--search', '--from', loner).exited).stdout;
    await expect.poll(explained).toMatch(new RegExp(`${shop}/loner.*${web}`, 's'));

    clusterNames[inShop('legacy')] = '192.0.2.2';
    fleet.write({ 'hosts.txt': `192.0.2.2 ${inShop('legacy')}` });
    for (const node of [chart, stock])
      await expect.poll(() => askOf(node)(inShop('legacy'))).toBe('192.0.2.2');
    // A template that has gone bad does not keep the central Corefile out.
    writeFileSync(join(stock.directory, 'Corefile.base'), '. {\nnonsense\n}');
    fleet.write({ Corefile: corefile(9) });
    relay.process.signal('SIGUSR1');
    for (const node of [chart, stock]) await expect.poll(() => ttlAt(node)).toBe(9);

    await Promise.all([central.process.stop(), relay.process.stop()]);
    await expectAnswers(chart, asCentral);
    await expectAnswers(stock, asStock);
  });

  it("judges the pod by its labels, also where the answer is the central servers'", async () => {
    const sidecar = 'forward sidecar.test 127.0.0.1:5353';
    const fleet = await createFleet({
      Corefile:
        block(
          '.',
          'metadata',
          `view gold {\nexpr metadata('kubernetes/client-label/tier') == 'gold'\n}`,
          kubernetes('pods verified'),
          sidecar,
        ) +
        block(
          '.',
          `acl sidecar.test {\nblock net ${OUTSIDER}\n}`,
          kubernetes('pods verified', `namespaces ${shop}`),
          sidecar,
        ),
    });
    const [central, relay] = await Promise.all([fleet.startCentral(), fleet.startRelay()]);
    const node = await fleet.startNode(chartTemplate);
    const seenBy = (server, from) =>
      Promise.all(
        [`vault.${hidden}.svc.cluster.local`, 'a.sidecar.test'].map((name) =>
          askOf(server)(name, 'A', { from }),
        ),
      );
    const leftAtStart = await leftCount(node, 'not_reproducible');
    expect(await seenBy(central, OUTSIDER)).toEqual(['NXDOMAIN', 'REFUSED']);
    for (const from of [TENANT, OUTSIDER, '127.0.77.3'])
      expect(await seenBy(node, from)).toEqual(await seenBy(central, from));
    expect(await seenBy(node, TENANT)).toEqual([expect.stringMatching(/^10\./), STUB]);
    expect(await leftCount(node, 'not_reproducible')).toBe(leftAtStart + 3);
    const { stdout } = await node.command('explain', 'a.sidecar.test', '--from', TENANT).exited;
    expect(stdout.replace(/\s+/g, ' ')).toMatch(
      /a relay is asked in the client's name: central:Corefile:\d+ .*loopback/,
    );

    // The central servers would take the node for the client.
    await relay.process.stop();
    expect(await askOf(node)('a.sidecar.test', 'A', { from: TENANT })).toBe('SERVFAIL');
  });

  it("has a client on the host's network judged by the node's address", async () => {
    const acl = `acl {\nallow net 10.9.0.0/16 ${TENANT}\nblock\n}`;
    const fleet = await createFleet({ Corefile: block('.', acl, kubernetes()) });
    const [central] = await Promise.all([fleet.startCentral(), fleet.startRelay()]);
    const node = await fleet.startNode(chartTemplate);
    const seenFrom = (from) => askOf(node)(inShop('web'), 'A', { from });
    for (const _ of ['chain', 'table']) {
      const seen = [await seenFrom(OUTSIDER), await seenFrom(LOCAL_ADDRESS), await seenFrom(TENANT)];
      expect(seen).toEqual(['REFUSED', web, web]);
    }

    // Doctor runs on the host too, and still gets the node's own answers.
    fleet.write({ Corefile: block('.', acl, kubernetes('namespaces default')) });
    central.process.signal('SIGUSR1');
    await expect.poll(() => seenFrom(LOCAL_ADDRESS)).toBe('NXDOMAIN');
    const { stdout } = await node.command('doctor', '--json', '--name', inShop('web')).exited;
    expect(stdout).toContain(`${web} on this node, and NXDOMAIN on the central servers`);
  });

  it('asks the central servers, uncached, until a relay has their Corefile, and keeps one that it can run', async () => {
    const corefile = (address, ...more) =>
      block('.', `hosts /dev/null {\n${address} ${inShop('moving')}\nfallthrough\n}`, kubernetes(), ...more);
    const fleet = await createFleet({ Corefile: corefile('192.0.2.1') });
    const [central, bare] = await Promise.all([
      fleet.startCentral(),
      fleet.startRelay({ hasCorefile: false }),
    ]);
    const node = await fleet.startNode(NODE_CACHE_TEMPLATE);
    expect(await askOf(node)(inShop('moving'))).toBe('192.0.2.1');
    fleet.write({ Corefile: corefile('192.0.2.2') });
    central.process.signal('SIGUSR1');
    await expect.poll(() => askOf(central)(inShop('moving'))).toBe('192.0.2.2');
    expect(await askOf(node)(inShop('moving'))).toBe('192.0.2.2');
    expect((await node.command('explain', inShop('web')).exited).stdout.replace(/\s+/g, ' ')).toContain(
      'the central servers are asked: the relay has no Corefile',
    );

    await bare.process.stop();
    const relay = await fleet.startRelay();
    await expect.poll(() => node.process.output).toContain('are answered here');
    const asked = await leftCount(node, 'no_corefile');
    expect(await askOf(node)(inShop('web'))).toBe(web);
    expect(await leftCount(node, 'no_corefile')).toBe(asked);
    expect(await askOf(node)('cluster.local', 'NS')).toBe(await askOf(central)('cluster.local', 'NS'));
    expect(await leftCount(node, 'not_reproducible')).toBe(1);

    // Only the node's resolv.conf names no server.
    writeFileSync(
      join(node.directory, 'Corefile.base'),
      NODE_CACHE_TEMPLATE.replace('__PILLAR__UPSTREAM__SERVERS__', RESOLVER_ADDRESS),
    );
    node.process.signal('SIGUSR1');
    await expect.poll(() => node.process.output.split('Reloading complete').length).toBe(4);
    node.namespace.writeResolvConf('');
    fleet.write({ Corefile: corefile('192.0.2.3', 'forward . /etc/resolv.conf') });
    relay.process.signal('SIGUSR1');
    await expect
      .poll(() => node.process.output)
      .toContain('cannot run on this node, so its last good one stays');
    expect(node.process.output).toMatch(/Restart failed: central:Corefile:\d+: forward/);
    expect(await node.metric('coredns_reload_failed_total')).toBe(1);
    expect(await askOf(node)(inShop('moving'))).toBe('192.0.2.2');
    expect((await node.command('doctor').exited).status).toBe(1);

    node.namespace.writeResolvConf(`nameserver ${RESOLVER_ADDRESS}\n`);
    node.process.signal('SIGUSR1');
    await expect.poll(() => askOf(node)(inShop('moving'))).toBe('192.0.2.3');
  });
});
