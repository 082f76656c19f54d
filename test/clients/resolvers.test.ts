import { createSocket } from 'node:dgram';
import { on, once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { beforeAll, beforeEach, expect, it } from 'vitest';
import { Flag } from '../../src/wire/constants.ts';
import { decodeMessage } from '../../src/wire/decode.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import { framed } from '../../src/wire/frames.ts';
import { run } from '../lab/child.ts';
import { startUpstreamIn } from '../lab/dns-pod.ts';
import { DnsServer } from '../lab/dns-server.ts';
import { NetworkNamespace } from '../lab/namespace.ts';
import { namespaceObject, service } from '../lab/objects.ts';
import { NAMESPACES } from '../lab/programs.ts';
import { scratchDirectory } from '../lab/resources.ts';
import { describeWith } from '../lab/suite.ts';
import { dataOf, makeQuery, rcodeOf } from '../support/dns-client.ts';
import { answering, denying, type MockUpstream, soa } from '../support/mock-upstream.ts';

const DNS = '10.96.0.10';
const UPSTREAM = '10.0.0.2';
const WEB = 'web.shop.svc.cluster.local';
const CLUSTER_SUFFIXES = ['shop.svc.cluster.local', 'svc.cluster.local', 'cluster.local'];

// A long timeout and one attempt: a lost reply fails the test instead of being asked for again.
const resolvConf = (options = '') => `nameserver ${DNS}
search ${CLUSTER_SUFFIXES.join(' ')} corp.example
options ndots:5 timeout:30 attempts:1 ${options}
`;

const COREFILE = `.:53 {
  bind ${DNS}
  kubernetes cluster.local {
    manifests objects
  }
  cache 30
  forward . ${UPSTREAM}
}`;

const FILES = {
  'objects/shop.json': JSON.stringify(namespaceObject('shop')),
  'objects/web.json': JSON.stringify(
    service('shop', 'web', { clusterIP: '10.96.0.20', clusterIPs: ['10.96.0.20'] }),
  ),
};

const NODE_LOOK_UP = `
  const [name, times] = process.argv.slice(1);
  for (let left = Number(times); left > 0; left--) {
    const found = await dns.promises.lookup(name, { all: true }).catch(() => [{ address: 'not found' }]);
    console.log(found.map(({ address }) => address).join(' '));
  }`;

/** Node's other resolver, c-ares, which does not search. */
const NODE_RESOLVE = `
  const both = await Promise.allSettled([dns.promises.resolve4('${WEB}'), dns.promises.resolve6('${WEB}')]);
  console.log(both.map(({ value, reason }) => value ?? reason.code).join(' '));`;

const node = (script: string) => [
  process.execPath,
  '--input-type=module',
  '--eval',
  `import dns from 'node:dns';${script}`,
];
const knowsWww = (otherwise) => (query) =>
  query.name === 'www.example.net.' ? answering()(query) : otherwise(query);

describeWith([...NAMESPACES, 'gcc', 'musl-gcc'], "a pod's resolvers", () => {
  const clients = { node: node(NODE_LOOK_UP) };
  let pod: NetworkNamespace;
  let upstream: MockUpstream;
  let server: DnsServer;

  beforeAll(async () => {
    const directory = scratchDirectory();
    for (const [library, ...compiler] of [
      ['glibc', 'gcc'],
      ['musl', 'musl-gcc', '-static'],
    ]) {
      clients[library] = [join(directory, library)];
      await run([...compiler, '-o', ...clients[library], join(import.meta.dirname, 'look-up.c')]);
    }
  });

  beforeEach(async () => {
    pod = await NetworkNamespace.create({ resolvConf: resolvConf(), addresses: [DNS, UPSTREAM] });
    upstream = await startUpstreamIn(pod, UPSTREAM, knowsWww(denying));
    server = await DnsServer.start(COREFILE, { namespace: pod, host: DNS, files: FILES });
    await expect.poll(async () => rcodeOf(await server.ask(WEB))).toBe('NOERROR');
  });

  /** The distinct results of that many lookups. */
  async function lookUp(library: string, name: string, times: number) {
    const lines = (await pod.run([...clients[library], name, `${times}`])).trim().split('\n');
    expect(lines).toHaveLength(times);
    return [...new Set(lines)];
  }

  it('the search passes the cluster suffixes and finds an outside name', async () => {
    for (const suffix of CLUSTER_SUFFIXES) {
      for (const type of ['A', 'AAAA'])
        expect(rcodeOf(await server.ask(`www.example.net.${suffix}`, type))).toBe('NXDOMAIN');
    }
    for (const library of ['musl', 'glibc', 'node'])
      expect(await lookUp(library, 'www.example.net', 3)).toEqual(['192.0.2.1']);
    expect(upstream.queries.filter(({ name }) => name.endsWith('cluster.local.'))).toEqual([]);
  });

  it("an upstream's NODATA is relayed as it is, where musl gives up and glibc goes on", async () => {
    upstream.script = knowsWww(() => ({ authority: [soa('corp.example')] }));
    expect(await lookUp('musl', 'www.example.net', 3)).toEqual(['not found']);
    expect(await lookUp('glibc', 'www.example.net', 3)).toEqual(['192.0.2.1']);
    const reply = await server.ask('www.example.net.corp.example');
    expect([rcodeOf(reply), reply.answer]).toEqual(['NOERROR', []]);
  });

  it('glibc accepts a kept NODATA from an upstream that offers no recursion', async () => {
    upstream.script = ({ message }) =>
      encodeMessage({ ...message, flags: Flag.QR | Flag.AA, authority: [soa('corp.example')] });
    expect(await lookUp('glibc', 'db.corp.example.', 3)).toEqual(['not found']);
  });

  it('every resolver gets both replies when it asks for A and AAAA together', async () => {
    for (const library of ['glibc', 'musl', 'node'])
      expect(await lookUp(library, 'web', 1000)).toEqual(['10.96.0.20']);
    expect(await pod.run(node(NODE_RESOLVE))).toBe('10.96.0.20 ENODATA\n');
    pod.writeResolvConf(resolvConf('use-vc'));
    expect(await lookUp('glibc', 'web', 20)).toEqual(['10.96.0.20']);
  });

  const pairOf = (id: number) =>
    ['A', 'AAAA'].map((type, index) => encodeMessage(makeQuery(WEB, type, { id: id + index })));

  function expectPair(replies: Buffer[], id: number) {
    const seen = replies.map((bytes) => decodeMessage(bytes)).sort((one, other) => one.id - other.id);
    expect(seen.map((reply) => [reply.id, rcodeOf(reply), ...dataOf(reply.answer)])).toEqual([
      [id, 'NOERROR', '10.96.0.20'],
      [id + 1, 'NOERROR'],
    ]);
  }

  it('1,000 pairs from one UDP socket, and a pair in one TCP write, get two replies each', async () => {
    const udp = createSocket('udp4');
    await pod.during(() => once(udp.bind(0), 'listening'));
    const datagrams = on(udp, 'message');
    for (let id = 0; id < 2000; id += 2) {
      for (const query of pairOf(id)) udp.send(query, 53, DNS);
      expectPair([(await datagrams.next()).value[0], (await datagrams.next()).value[0]], id);
    }
    udp.close();

    const tcp = pod.inside(() => connect(53, DNS));
    const received = Buffer.concat(await tcp.end(Buffer.concat(pairOf(7).map(framed))).toArray());
    const firstEnd = 2 + received.readUInt16BE(0);
    expectPair([received.subarray(2, firstEnd), received.subarray(firstEnd + 2)], 7);
  });
});
