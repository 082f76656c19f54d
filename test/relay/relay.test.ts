import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { RelayProvider } from '../../src/relay/provider.ts';
import { truename } from '../commands/command.ts';
import { Child } from '../lab/child.ts';
import type { Cluster } from '../lab/cluster.ts';
import { DnsServer, TRUENAME } from '../lab/dns-server.ts';
import { FaultProxy } from '../lab/fault-proxy.ts';
import { httpRequest } from '../lab/http.ts';
import { lookUp } from '../lab/lookups.ts';
import { endpoint, headlessService, namespaceObject, node, pod, service, slice } from '../lab/objects.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { RelayLab, type RelayProcess } from '../lab/relay.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { sharedCluster } from '../lab/shared-cluster.ts';
import { describeWith } from '../lab/suite.ts';
import { range } from '../lab/waiting.ts';
import { ask } from '../support/dns-client.ts';
import { freePort } from '../support/free-port.ts';
import { RecordingSink } from '../support/recording-sink.ts';
import { testRuntime } from '../support/test-runtime.ts';

const TAINT = 'example.org/dns-not-ready';

const corefile = (option = '') => `. {
  bind 127.0.0.1
  ready {$READY}
  prometheus {$METRICS}
  kubernetes cluster.local {
    startup_timeout 100ms
    ${option}
  }
  cache 30
}`;

describeWith(CONTROL_PLANE, 'the relay', () => {
  let cluster: Cluster;
  let lab: RelayLab;
  let proxy: FaultProxy;
  let relay: RelayProcess;
  let token: string;
  let dnsPort: number;

  beforeAll(async () => {
    cluster = await sharedCluster();
    lab = await RelayLab.create(cluster);
    proxy = await FaultProxy.start(cluster);
    token = await lab.nodeToken();
    dnsPort = await freePort();
    const directory = scratchDirectory({
      Corefile: `.:${dnsPort} {\nbind 127.0.0.1\nkubernetes cluster.local\n}`,
    });
    const args = ['--remove-taint', TAINT, '-conf', join(directory, 'Corefile')];
    relay = await lab.startRelay({ apiPort: proxy.dns.port, args });
  });

  async function startNode(urls = [relay.url], nodeToken = token) {
    const server = await DnsServer.start(corefile(), {
      command: TRUENAME,
      args: lab.flagsFor(urls, nodeToken),
    });
    await server.untilReady();
    return server;
  }

  function request(path: string, bearer?: string, method = 'GET', to = relay) {
    const headers = bearer ? { authorization: `Bearer ${bearer}` } : {};
    return httpRequest(to.url + path, { method, headers, ca: lab.authority.cert });
  }

  it('spends no handshake and no review on a node until it has listed the cluster', async () => {
    const [gate, port] = [await FaultProxy.start(cluster), await freePort()];
    const release = gate.inject(({ resource }) => resource === 'services', { status: 500 }, 1000);
    const starting = lab.startRelay({ apiPort: gate.dns.port, port });
    const knock = () => request('/v1/none', token, 'GET', { url: `https://127.0.0.1:${port}` });
    await expect.poll(() => gate.requests.length).toBeGreaterThan(0);
    await expect(knock()).rejects.toMatchObject({ code: expect.stringMatching(/ECONNRESET|EPIPE/) });
    expect(gate.requests.filter(({ resource }) => resource === 'tokenreviews')).toEqual([]);
    release();
    await starting;
    expect((await knock()).status).toBe(404);
  });

  it('gives nothing for no token, a wrong audience, another account, or an expired, altered or revoked token', async () => {
    const [header, payload, signature] = token.split('.');
    const claims = JSON.parse(Buffer.from(payload, 'base64url').toString());
    const altered = (change: object) =>
      [header, Buffer.from(JSON.stringify({ ...claims, ...change })).toString('base64url'), signature].join(
        '.',
      );
    const revoked = await lab.nodeToken('gone');
    await cluster.api.delete(pod(lab.namespace, 'dns-gone', []));
    const cases = [
      [undefined, 401, 'token is needed'],
      [cluster.admin.token, 401, 'token is needed'],
      [await lab.nodeToken(undefined, { audiences: ['other'] }), 401, 'audience'],
      [await cluster.api.tokenFor(lab.namespace, 'stranger', { audiences: ['truename'] }), 403, '--allow'],
      [altered({ exp: claims.iat - 1 }), 401, 'expired'],
      [altered({ exp: claims.exp + 1 }), 401, 'does not accept'],
    ] as const;
    for (const [bearer, status, message] of cases) {
      for (const path of ['/v1/feed?services=all', '/v1/slices/default/kubernetes']) {
        expect(await request(path, bearer)).toEqual({ status, body: expect.stringContaining(message) });
      }
    }
    const review = {
      apiVersion: 'authentication.k8s.io/v1',
      kind: 'TokenReview',
      spec: { token: revoked, audiences: ['truename'] },
    };
    await expect.poll(() => cluster.api.create(review)).toHaveProperty('status.error');
    expect((await request('/v1/feed?services=all', revoked)).status).toBe(401);
    expect((await request('/v1/feed?secrets=all', token)).status).toBe(400);
  });

  it('serves nodes and its own DNS from one watch per kind, and follows a recreated Service', async () => {
    const namespace = await cluster.newNamespace();
    const name = `web.${namespace}.svc.cluster.local`;
    const server = await startNode();
    for (let round = 0; round < 2; round++) {
      const web = await cluster.api.create(service(namespace, 'web'));
      await expect.poll(() => lookUp(server, name)).toBe(web.spec?.clusterIP);
      await expect
        .poll(async () => (await ask({ host: '127.0.0.1', port: dnsPort }, name)).answer)
        .toHaveLength(1);
      await cluster.api.delete(web);
    }
    await expect.poll(() => lookUp(server, name)).toBe('NXDOMAIN');
    await expect
      .poll(() => proxy.openWatches.map(({ resource }) => resource).sort())
      .toEqual(['endpointslices', 'namespaces', 'services']);
  });

  it("confirms denials while the relay's watches are late", async () => {
    const namespace = await cluster.newNamespace();
    const address = cluster.newPodAddress();
    const first = endpoint(cluster.newPodAddress(), { hostname: 'first' });
    await cluster.api.createAll(headlessService(namespace, 'job'), slice(namespace, 'job', [first]));
    const server = await startNode();
    const domain = `job.${namespace}.svc.cluster.local`;
    await expect.poll(() => lookUp(server, domain)).toBe(first.addresses[0]);
    onTestFinished(proxy.holdWatches());
    await cluster.api.replace(slice(namespace, 'job', [first, endpoint(address, { hostname: 'second' })]));
    // On a loaded machine a read may miss its deadline, but none may confirm this denial.
    await expect.poll(() => lookUp(server, `second.${domain}`)).toBe(address);
    const absent = () => server.metric('truename_cluster_confirmations_total', { outcome: 'absent' });
    expect(await absent()).toBe(0);
    expect(await lookUp(server, domain), 'the watch is still held').toBe(first.addresses[0]);
    await expect
      .poll(async () => (await lookUp(server, `third.${domain}`)) === 'NXDOMAIN' && absent())
      .toBeTruthy();
  });

  it('keeps a node answering while every relay is down, and brings it up to date afterwards', async () => {
    const namespace = await cluster.newNamespace();
    const domain = `${namespace}.svc.cluster.local`;
    const old = await cluster.api.create(service(namespace, 'old'));
    const own = await lab.startRelay();
    const server = await startNode([own.url, `https://127.0.0.1:${await freePort()}`]);
    await expect.poll(() => lookUp(server, `old.${domain}`)).toBe(old.spec?.clusterIP);
    await own.process.stop();
    const fresh = await cluster.api.create(service(namespace, 'fresh'));
    await cluster.api.delete(old);
    const age = () => server.metric('truename_cluster_data_age_seconds', { kind: 'services' });
    const ageBefore = await age();
    await expect.poll(() => server.metric('truename_relay_client_feeds')).toBe(0);
    await expect.poll(age).toBeGreaterThan(ageBefore + 0.2);
    expect(await lookUp(server, `old.${domain}`, 'A', { tcp: true })).toBe(old.spec?.clusterIP);
    await lab.startRelay({ port: own.port });
    await expect.poll(() => lookUp(server, `fresh.${domain}`)).toBe(fresh.spec?.clusterIP);
    await expect.poll(() => lookUp(server, `old.${domain}`)).toBe('NXDOMAIN');
  });

  it('removes that taint alone, from the node that the token names, once its server is ready', async () => {
    const other = { key: 'example.org/other', effect: 'NoSchedule' };
    const taints = [{ key: TAINT, effect: 'NoSchedule' }, other, { key: TAINT, effect: 'NoExecute' }];
    const [mine, theirs] = ['mine', 'theirs'].map((name) => node(`${lab.namespace}-${name}`, { taints }));
    await cluster.api.createAll(mine, theirs);
    const keysOn = async (each: typeof mine) =>
      (await cluster.api.get(each)).spec?.taints
        ?.map(({ key }) => key)
        .filter((key) => key.startsWith('example'));
    const nodeToken = await lab.nodeToken(mine.metadata?.name);

    const withoutFlag = await lab.startRelay();
    expect((await request('/v1/ready', nodeToken, 'POST', withoutFlag)).status).toBe(200);
    expect((await request('/v1/ready', token, 'POST')).status, 'a token without a node').toBe(403);
    await withoutFlag.process.stop();
    const server = await DnsServer.start(corefile(), {
      command: TRUENAME,
      args: lab.flagsFor([withoutFlag.url], nodeToken),
    });
    expect(await lookUp(server, 'kubernetes.default.svc.cluster.local')).toBe('SERVFAIL');
    expect(await keysOn(mine)).toHaveLength(3);
    await lab.startRelay({ port: withoutFlag.port, args: ['--remove-taint', TAINT] });
    await expect.poll(() => keysOn(mine)).toEqual([other.key]);
    expect((await server.probe('ready')).status).toBe(200);
    expect(await keysOn(theirs)).toHaveLength(3);
  });

  it('tells a node of the pods on the node that its token names, whichever it asks for', async () => {
    const namespace = await cluster.newNamespace();
    const nodeName = `${namespace}-node`;
    const dnsConfig = { searches: ['corp.example'], options: [{ name: 'ndots', value: '2' }] };
    await cluster.api.create(pod(namespace, 'elsewhere', [cluster.newPodAddress()]));
    const tokenFile = join(scratchDirectory({ token: await lab.nodeToken(nodeName) }), 'token');
    const provider = RelayProvider.fromFlags({
      urls: [relay.url],
      caFile: lab.authority.certFile,
      tokenFile,
    });
    const source = await (provider as RelayProvider).open(testRuntime());
    onTestFinished(() => source.close());
    const sink = new RecordingSink();
    source.start(
      { kinds: ['pods'], labelSelector: '', namespaceSelector: '', podsOnNode: 'node-0', podLabels: false },
      sink,
    );
    const own = await cluster.api.create(
      pod(namespace, 'own', [cluster.newPodAddress()], { spec: { nodeName, dnsConfig } }),
    );
    await expect
      .poll(() => sink.all('pods'))
      .toMatchObject([
        {
          name: 'own',
          dnsPolicy: 'ClusterFirst',
          dnsConfig: { searches: ['corp.example'], options: ['ndots:2'] },
        },
      ]);
    await cluster.api.delete(own);
    await expect.poll(() => sink.all('pods')).toEqual([]);
  });

  it('selects by labels, and verifies pods of other nodes, on watches that the nodes share', async () => {
    const team = await cluster.newNamespace('team');
    const [shown, hidden] = [`${team}-shown`, `${team}-hidden`];
    const [address, unlabelled] = [cluster.newPodAddress(), cluster.newPodAddress()];
    await cluster.api.createAll(namespaceObject(shown, { team }), namespaceObject(hidden));
    const web = await cluster.api.create(service(shown, 'web', {}, { team }));
    await cluster.api.createAll(service(shown, 'other'), service(hidden, 'web', {}, { team }));
    const options = `labels team=${team}\nnamespace_labels team=${team}\npods verified`;
    const start = () =>
      DnsServer.start(corefile(options), { command: TRUENAME, args: lab.flagsFor([relay.url], token) });
    const servers = [await start(), await start()];
    const member = await cluster.api.create(pod(shown, 'member', [address], { labels: { team } }));
    await cluster.api.create(pod(shown, 'stranger', [unlabelled]));
    const podName = (of: string) => `${of.replaceAll('.', '-')}.${shown}.pod.cluster.local`;
    for (const server of servers) {
      await expect.poll(() => lookUp(server, podName(address))).toBe(address);
      const names = [`web.${shown}`, `other.${shown}`, `web.${hidden}`].map(
        (name) => `${name}.svc.cluster.local`,
      );
      expect(await Promise.all([...names, podName(unlabelled)].map((name) => lookUp(server, name)))).toEqual([
        web.spec?.clusterIP,
        ...Array(3).fill('NXDOMAIN'),
      ]);
    }
    await cluster.api.delete(member);
    await expect.poll(() => lookUp(servers[0], podName(address))).toBe('NXDOMAIN');
    const selected = () =>
      proxy.openWatches.filter(({ url }) => url.search.includes(team)).map(({ resource }) => resource);
    await expect.poll(() => selected().sort()).toEqual(['endpointslices', 'namespaces', 'pods', 'services']);
  });

  it('passes in check what starts, for a relay and for a node', async () => {
    const template =
      '.:53 {\n bind __PILLAR__LOCAL__DNS__\n forward cluster.local __PILLAR__CLUSTER__DNS__\n}';
    const central =
      '. {\n rewrite name a.example b.example\n kubernetes cluster.local {\n pods verified\n }\n forward corp tls://192.0.2.1\n}';
    const { certFile, keyFile } = lab.authority.issue(['127.0.0.1']);
    const check = (args: string[], env = {}) =>
      truename(['check', ...args], { files: { Corefile: central, base: template }, env });
    const asRelay = ['--listen=:8443', `--tls-cert=${certFile}`, '--allow=a/b', '-conf=Corefile'];
    const asNode = [
      'node',
      '-localip=169.254.20.10',
      '-basecorefile=base',
      '-central=Corefile',
      ...lab.flagsFor([relay.url], token),
    ];
    const [good, badKey, node, lost] = await Promise.all([
      check([...asRelay, `--tls-key=${keyFile}`]),
      check([...asRelay, `--tls-key=${certFile}`]),
      check(asNode, { KUBE_DNS_SERVICE_HOST: '10.96.0.53' }),
      check(asNode),
    ]);
    expect([good, badKey, node, lost].map(({ status }) => status)).toEqual([0, 1, 0, 1]);
    expect(good.stdout).toContain('Corefile:6: nodes leave this line to the central servers');
    expect(badKey.stdout).toContain('are not a certificate and its key');
    expect(node.stdout).toContain('central:Corefile:2: "rewrite" does not apply to names in a.example.');
    expect(lost.stdout).toContain('-upstreamsvc');
  });

  it.each([
    ['relay --listen :0 --tls-cert a --tls-key b', '--allow NAMESPACE/NAME is required'],
    ['relay --listen :0 --tls-cert a --tls-key b --allow x', '--allow takes NAMESPACE/NAME'],
    ['--relay https://127.0.0.1:1', 'must be given together'],
    ['--relay http://127.0.0.1:1 --relay-ca a --relay-token b', 'in the clear'],
  ])('refuses the arguments %s', async (args, message) => {
    expect(await new Child([...TRUENAME, ...args.split(' ')]).exited).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(message),
    });
  });
});

describeWith([...CONTROL_PLANE, 'prlimit'], 'a relay with few descriptors', () => {
  it('answers probes while idle connections outnumber them', async () => {
    const lab = await RelayLab.create(await sharedCluster());
    const relay = await lab.startRelay({ command: ['prlimit', '--nofile=200', ...TRUENAME] });
    const sockets = range(250).map(() => connect(relay.port, '127.0.0.1').on('error', () => {}));
    onTestFinished(() => {
      for (const socket of sockets) socket.destroy();
    });
    await Promise.any(sockets.map((socket) => once(socket.resume(), 'close')));
    expect(await relay.metric('truename_relay_feeds')).toBe(0);
  });
});
