import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Child, Command } from '../test/lab/child.ts';
import { startUpstreamIn } from '../test/lab/dns-pod.ts';
import { TRUENAME } from '../test/lab/dns-server.ts';
import { NetworkNamespace } from '../test/lab/namespace.ts';
import { scratchDirectory } from '../test/lab/resources.ts';
import { NODE_CACHE_TEMPLATE } from '../test/lab/stock-manifests.ts';
import { ask } from '../test/support/dns-client.ts';
import { denying } from '../test/support/mock-upstream.ts';
import { cpuSecondsOf } from './machine.ts';
import { printTable } from './results.ts';
import type { Settings } from './settings.ts';

const LOCAL = '169.254.20.10';
const UPSTREAM = '10.96.0.11';
/** Past the work that follows a start. */
const SETTLING_TIME = 20_000;
/** One period of the slowest thing that either does, which is to check its rules. */
const IDLE_SECONDS = 60;
const MAX_RSS = 55;
const MAX_MILLICORES = 1;

/** On a node of its own, with the stock template. The address is there already, since a kernel may lack dummy links. */
async function startOnNode(command: Command): Promise<Child> {
  const node = await NetworkNamespace.create({
    addresses: [LOCAL, UPSTREAM],
    resolvConf: `nameserver ${UPSTREAM}\n`,
  });
  await startUpstreamIn(node, UPSTREAM, denying);
  const directory = scratchDirectory({ 'Corefile.base': NODE_CACHE_TEMPLATE });
  const flags = [
    `-localip=${LOCAL}`,
    '-setupinterface=false',
    '-upstreamsvc=kube-dns-upstream',
    `-basecorefile=${join(directory, 'Corefile.base')}`,
    `-conf=${join(directory, 'Corefile')}`,
  ];
  const env = {
    KUBE_DNS_UPSTREAM_SERVICE_HOST: UPSTREAM,
    TRUENAME_STATE_DIR: directory,
    PATH: `${process.env.PATH}:/usr/sbin:/sbin`,
  };
  const server = node.spawn([...command, ...flags], { env });
  await server.waitFor('answer', () =>
    node.inside(() => ask({ host: LOCAL, port: 53 }, 'a.example', 'A', { timeout: 500 })),
  );
  return server;
}

/** The time of the programs that a server runs, such as iptables, is not counted. */
export async function measureIdleNode({ results }: Settings): Promise<void> {
  const peer = process.env.TRUENAME_NODE_CACHE;
  const ours = await startOnNode([...TRUENAME, 'node']);
  const servers = new Map([['truename', ours]]);
  if (peer) servers.set('node-cache', await startOnNode([peer]));
  await sleep(SETTLING_TIME);
  const before = [...servers.values()].map(cpuSecondsOf);
  await sleep(1000 * IDLE_SECONDS);
  const lines = [...servers].map(([name, server], index) => {
    const rss = server.rssMiB();
    const millicores = (1000 * (cpuSecondsOf(server) - (before[index] as number))) / IDLE_SECONDS;
    const figures = [name, rss.toFixed(0), millicores.toFixed(2)];
    if (server !== ours) return figures;
    const memory = `${MAX_RSS} MiB ${results.judge("An idle node's memory", rss <= MAX_RSS)}`;
    return [
      ...figures,
      `${memory}, ${MAX_MILLICORES} millicore ${results.judge("An idle node's CPU", millicores <= MAX_MILLICORES)}`,
    ];
  });
  printTable('A node when idle', ['', 'RSS MiB', 'millicores', 'target'], lines);
}
