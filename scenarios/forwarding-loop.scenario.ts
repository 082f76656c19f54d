import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startUpstreamIn } from '../test/lab/dns-pod.ts';
import { DnsServer } from '../test/lab/dns-server.ts';
import { lookUp } from '../test/lab/lookups.ts';
import { NetworkNamespace } from '../test/lab/namespace.ts';
import { NAMESPACES } from '../test/lab/programs.ts';
import { scoped, scratchDirectory } from '../test/lab/resources.ts';
import { range, waitFor } from '../test/lab/waiting.ts';
import { answering } from '../test/support/mock-upstream.ts';
import { CLUSTER_FILES, SERVICE_ADDRESS, SERVICE_NAME } from '../test/support/small-cluster.ts';
import type { Report, Scenario } from './scenario.ts';
import { clusterCorefile, percentWithin, timeLookups } from './support/outside-names.ts';

/*
 * The incident: a pod inherits its node's resolv.conf, which names a resolver that leads back to the
 * pod. The server noticed, exited, and was restarted into the same loop, so that no name resolved at all.
 */

const POD = '10.244.0.53';
const DNSMASQ = '10.244.0.1';
const GOOD = '10.244.0.2';
const REPLICA = '10.244.0.3';
const ADDRESS = '192.0.2.1';
/** Longer than the server takes to see a changed resolv.conf. */
const SETTLE = 1500;

const resolvConf = (...hosts: string[]): string => hosts.map((host) => `nameserver ${host}\n`).join('');

interface Network {
  readonly pod: NetworkNamespace;
  readonly node: NetworkNamespace;
}

/** Opens or closes one way back to the pod. */
type SetLoop = (looping: boolean) => void;

async function createNetwork(): Promise<Network> {
  const [pod, node] = [await NetworkNamespace.create(), await NetworkNamespace.create()];
  await NetworkNamespace.link(
    { namespace: pod, device: 'eth0', addresses: [`${POD}/24`] },
    { namespace: node, device: 'pod0', addresses: [DNSMASQ, GOOD, REPLICA].map((host) => `${host}/24`) },
  );
  await startUpstreamIn(node, GOOD, answering(ADDRESS));
  return { pod, node };
}

function startIn(
  namespace: NetworkNamespace,
  more: string,
  options = '',
  host = '127.0.0.1',
): Promise<DnsServer> {
  const corefile = clusterCorefile('/etc/resolv.conf', options, more).replace('{$METRICS}', ':9153');
  return DnsServer.start(corefile, { namespace, host, files: CLUSTER_FILES });
}

async function openWay({ pod, node }: Network, upstream: string): Promise<SetLoop> {
  if (upstream !== DNSMASQ) return (looping) => pod.writeResolvConf(resolvConf(looping ? upstream : GOOD));
  const servers = join(scratchDirectory({ servers: '' }), 'servers');
  const flags = '--no-daemon --conf-file= --no-resolv --no-hosts --bind-interfaces'.split(' ');
  const dnsmasq = node.spawn([
    'dnsmasq',
    ...flags,
    `--listen-address=${DNSMASQ}`,
    `--servers-file=${servers}`,
  ]);
  await dnsmasq.waitFor('start', () => dnsmasq.output.includes('cleared cache'));
  pod.writeResolvConf(resolvConf(DNSMASQ));
  return (looping) => {
    writeFileSync(servers, `server=${looping ? POD : GOOD}\n`);
    dnsmasq.signal('SIGHUP');
  };
}

/** Every UDP datagram sent in a server's namespace, by the kernel's count. */
async function datagramsIn(namespace: NetworkNamespace): Promise<number> {
  const counts = /^Udp: \d+ \d+ \d+ (\d+)/m.exec(await namespace.run(['cat', '/proc/net/snmp']));
  return Number(counts?.[1]);
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

const loopLines = (server: DnsServer): string[] =>
  server.process.output.match(/.*forwarding loop: upstream.*/g) ?? [];

async function story(upstream: string, later: boolean, directive: string): Promise<Record<string, number>> {
  const network = await createNetwork();
  const setLoop = await openWay(network, upstream);
  setLoop(!later);
  const server = await startIn(network.pod, directive);
  if (later) {
    await waitFor('an answer', async () => (await lookUp(server, 'before.example.net')) === ADDRESS);
    setLoop(true);
    await sleep(SETTLE);
  }

  const first = lookUp(server, 'first.example.net');
  const found = await timed(() => waitFor('the loop to be found', () => loopLines(server).length > 0));
  await first;
  const datagrams = await datagramsIn(network.pod);
  let slowest = 0;
  let wrong = 0;
  for (const index of range(50)) {
    const time = await timed(
      async () => (wrong += Number((await lookUp(server, `${index}.example.net`)) !== 'SERVFAIL')),
    );
    slowest = Math.max(slowest, time);
    wrong += Number((await lookUp(server, SERVICE_NAME)) !== SERVICE_ADDRESS);
  }
  // Each name is still sent, since the upstream may have it. It goes out, and is refused when it comes back.
  const extraPackets = ((await datagramsIn(network.pod)) - datagrams - 2 * 2 * 50) / 50;
  const explained = loopLines(server).filter((line) =>
    new RegExp(`${upstream}:53 .*cause.*Remedy`).test(line),
  );
  const unreported = Number(
    explained.length !== 1 || (await server.metric('truename_forward_loop_quarantined')) !== 1,
  );

  setLoop(false);
  let serial = 0;
  const resolves = async (): Promise<boolean> =>
    (await lookUp(server, `${serial++}.example.org`)) === ADDRESS;
  const back = await timed(() => waitFor('outside names', resolves, { interval: 100 }));
  return { found, slowest, wrong, datagrams, extraPackets, unreported, back };
}

async function everyWayBack(report: Report): Promise<void> {
  const results: Record<string, number>[] = [];
  for (const upstream of ['127.0.0.53', '127.0.0.11', DNSMASQ]) {
    for (const later of [false, true]) {
      for (const directive of ['loop', ''])
        results.push(await scoped(() => story(upstream, later, directive)));
    }
  }
  const worst = (figure: string): number => Math.max(...results.map((result) => result[figure] as number));
  report.atMost(`worst of ${results.length} loops: found after`, worst('found'), 2000, 'ms');
  report.atMost('datagrams from the start until then', worst('datagrams'), 30);
  report.atMost('an outside name then fails within', worst('slowest'), 500, 'ms');
  report.atMost('packets that each such name causes', worst('extraPackets'), 3);
  report.atMost('cluster names that fail, or outside names that do not', worst('wrong'), 0);
  report.atMost('loops without exactly one log line and the metric', worst('unreported'), 0);
  report.atMost('outside names return after the repair within', worst('back'), 30_000, 'ms');
}

async function besideGoodUpstream(report: Report, policy: string): Promise<void> {
  const { pod } = await createNetwork();
  pod.writeResolvConf(resolvConf('127.0.0.53', GOOD));
  const server = await startIn(pod, '', `policy ${policy}`);
  const lookups = { rate: 50, name: (serial: number) => `${serial}.example.net`, expected: ADDRESS };
  const times = await timeLookups(server, lookups, () => sleep(3000));
  report.atLeast(
    `beside a good upstream, ${policy}: resolved within 1 s`,
    percentWithin(times, 1000),
    100,
    '%',
  );
  report.equal(`beside a good upstream, ${policy}: loops found`, loopLines(server).length, 1);
}

async function throughReplica(report: Report): Promise<void> {
  const { pod, node } = await createNetwork();
  pod.writeResolvConf(resolvConf(REPLICA));
  node.writeResolvConf(resolvConf(POD));
  const replicas = [await startIn(pod, ''), await startIn(node, `bind ${REPLICA}`, '', REPLICA)];
  report.equal(
    'through a replica: one query',
    await lookUp(replicas[0] as DnsServer, 'www.example.net'),
    'SERVFAIL',
  );
  await sleep(5000);
  let packets = 0;
  for (const replica of replicas) {
    for (const kind of ['hits', 'misses'])
      packets += await replica.metric(`coredns_proxy_conn_cache_${kind}_total`);
  }
  report.atMost('through a replica: upstream packets in the next 5 s', packets, 10);
  report.atLeast('through a replica: loops found', replicas.flatMap(loopLines).length, 1);
}

export default {
  title: 'resolv.conf leads back to the server: directly, through dnsmasq, or through another replica',
  needs: [...NAMESPACES, 'dnsmasq'],
  async run(report): Promise<void> {
    await everyWayBack(report);
    for (const policy of ['random', 'round_robin', 'sequential'])
      await scoped(() => besideGoodUpstream(report, policy));
    await throughReplica(report);
  },
} satisfies Scenario;
