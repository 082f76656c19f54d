import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../src/base/errors.ts';
import { chartNodeTemplate } from '../test/lab/chart.ts';
import type { Command } from '../test/lab/child.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { startUpstreamIn } from '../test/lab/dns-pod.ts';
import { TRUENAME } from '../test/lab/dns-server.ts';
import {
  answererAt,
  CENTRAL_ADDRESS,
  Fleet,
  type FleetNode,
  LOCAL_ADDRESS,
  RESOLVER_ADDRESS,
} from '../test/lab/fleet.ts';
import { NetworkNamespace } from '../test/lab/namespace.ts';
import { NODE_SITE } from '../test/lab/node-site.ts';
import { CONTROL_PLANE } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { seedCluster } from '../test/lab/seed.ts';
import { SteadyLoad, tally } from '../test/lab/steady-load.ts';
import { NODE_CACHE_TEMPLATE } from '../test/lab/stock-manifests.ts';
import { waitFor } from '../test/lab/waiting.ts';
import { ask, linesOf, rcodeOf } from '../test/support/dns-client.ts';
import { answering } from '../test/support/mock-upstream.ts';
import type { Report, Scenario } from './scenario.ts';

const NAME = 'kubernetes.default.svc.cluster.local';
/** From the node's own address, the `acl` would have the central servers answer. */
const AS_POD = { from: '127.0.0.2' };
const PATIENCE = { timeout: 120_000, interval: 50 };
/** Queries before and after each step. */
const MARGIN = 600;
const SETTLING_TIME = 30_000;
const WITH_RULES = ['-setupinterface=true', '-setupiptables=true', `-fallback=${CENTRAL_ADDRESS}`];

const corefile = (ttl: number): string => `. {
  bind {$BIND}
  kubernetes cluster.local in-addr.arpa ip6.arpa {
    pods insecure
    ttl ${ttl}
  }
  rewrite name exact api.example.com ${NAME}
  acl secret.example.com {
    block net 10.244.0.2
  }
  forward . /etc/resolv.conf
  cache 30
}`;

const untilAnswering = (node: FleetNode): Promise<void> =>
  node.process.waitFor(
    'an answer',
    async () => (await node.ask(NAME, 'A', AS_POD)).answer.length > 0,
    PATIENCE,
  );
const untilLogged = ({ process }: FleetNode, text: RegExp): Promise<void> =>
  process.waitFor(`${text}`, () => text.test(process.output), PATIENCE);

async function createFleet(plane: ControlPlane): Promise<Fleet> {
  const fleet = await Fleet.create(plane);
  await startUpstreamIn(fleet.hub, RESOLVER_ADDRESS, answering());
  fleet.write({ Corefile: corefile(30) });
  return fleet;
}

async function addPod({ namespace: node }: FleetNode, hub: NetworkNamespace): Promise<NetworkNamespace> {
  const pod = await NetworkNamespace.create();
  await NetworkNamespace.link(
    { namespace: node, device: 'pod0', addresses: ['10.244.0.1/24'] },
    { namespace: pod, device: 'eth0', addresses: ['10.244.0.2/24'], gateways: ['10.244.0.1'] },
  );
  await node.run(['sysctl', '-qw', 'net.ipv4.ip_forward=1']);
  await hub.ip('route add 10.244.0.0/24 via 10.9.1.2');
  return pod;
}

/** Cluster names and outside ones, over UDP and TCP, each from a new port. */
function loadFrom(pod: NetworkNamespace): SteadyLoad {
  const asking = (name: string, tcp: boolean) => (): Promise<string> =>
    pod
      .inside(() => ask({ host: LOCAL_ADDRESS, port: 53 }, name, 'A', { tcp, timeout: 15_000 }))
      .then(
        (reply) => (reply.answer.length > 0 ? 'answered' : rcodeOf(reply)),
        (error) => `${tcp ? 'tcp' : 'udp'} ${codeOf(error) ?? 'lost'}`,
      );
  return new SteadyLoad([asking(NAME, false), asking(NAME, true), asking('www.example.net', false)], 15);
}

async function upgrade(
  plane: ControlPlane,
  released: Command,
  first: 'nodes' | 'relays',
  report: Report,
): Promise<void> {
  const fleet = await createFleet(plane);
  await fleet.startCentral(released);
  const oldRelay = await fleet.startRelay({ command: released, hasCorefile: false });
  const old = await fleet.launchNode(NODE_CACHE_TEMPLATE, { command: released, args: WITH_RULES });
  await untilLogged(old, /^truename-\d/m);
  const load = loadFrom(await addPod(old, fleet.hub));
  let fresh = old;
  async function replaceRelay(): Promise<void> {
    await oldRelay.process.stop('SIGTERM');
    const relay = await fleet.startRelay();
    await waitFor(
      'the node to follow',
      async () => (await relay.metric('truename_relay_feeds')) > 1,
      PATIENCE,
    );
  }
  async function replaceNode(): Promise<void> {
    fresh = await fleet.launchNode(NODE_CACHE_TEMPLATE, { namespace: old.namespace, args: WITH_RULES });
    await untilLogged(fresh, /names of the central servers/);
    await load.proceed(MARGIN);
    await old.process.stop('SIGTERM');
  }
  for (const step of first === 'nodes' ? [replaceNode, replaceRelay] : [replaceRelay, replaceNode]) {
    await load.proceed(MARGIN);
    await step();
  }
  await untilLogged(fresh, /are answered here/);
  await load.proceed(MARGIN);
  const { answered = 0, ...lost } = tally(await load.stop());
  report.atLeast(`${first} first: lookups answered`, answered, 3 * MARGIN);
  report.equal(`${first} first: lookups lost or wrong`, JSON.stringify(lost), '{}');
}

/** What only the central Corefile says: a rewrite, a TTL, and a rule for this pod's address. */
async function kill(plane: ControlPlane, report: Report): Promise<void> {
  const fleet = await createFleet(plane);
  await Promise.all([fleet.startCentral(), fleet.startRelay()]);
  const node = await fleet.startNode(await chartNodeTemplate(), { args: WITH_RULES });
  await untilLogged(node, /^truename-\d/m);
  const pod = answererAt(node.process, await addPod(node, fleet.hub), LOCAL_ADDRESS);
  const answers = async (): Promise<string> => {
    const questions = [NAME, 'api.example.com', 'secret.example.com'].flatMap((name) =>
      [false, true].map((tcp) => pod.ask(name, 'A', { tcp })),
    );
    const replies = await Promise.all(questions);
    return [...new Set(replies.map((reply) => `${rcodeOf(reply)} ${linesOf(reply.answer)}`))].join('; ');
  };
  const before = await answers();
  report.atLeast('queries that the node itself answered', await node.metric('coredns_dns_requests_total'), 6);
  await node.process.stop();
  report.equal("answers after the node's server is killed", await answers(), before);
}

async function compareAtSize(plane: ControlPlane, released: Command, report: Report): Promise<void> {
  await seedCluster(plane, { services: 10_000, endpoints: 150_000 });
  const fleet = await createFleet(plane);
  const relay = await fleet.startRelay();
  const [old, fresh] = [
    await fleet.launchNode(NODE_CACHE_TEMPLATE, { command: released }),
    await fleet.launchNode(NODE_CACHE_TEMPLATE),
  ];
  for (const node of [old, fresh]) await untilAnswering(node);
  await sleep(SETTLING_TIME);
  report.note("150,000 endpoints: the released node's RSS", old.process.rssMiB(), 'MiB');
  report.atMost(
    "150,000 endpoints: this node's RSS",
    fresh.process.rssMiB(),
    old.process.rssMiB() + 5,
    'MiB',
  );
  report.note(
    '150,000 endpoints: their peaks',
    `${old.process.peakRssMiB().toFixed(1)} and ${fresh.process.peakRssMiB().toFixed(1)} MiB`,
  );

  fleet.write({ Corefile: corefile(7) });
  const start = performance.now();
  relay.process.signal('SIGUSR1');
  await waitFor('the edit', async () => (await fresh.ask(NAME, 'A', AS_POD)).answer[0]?.ttl === 7, {
    ...PATIENCE,
    interval: 5,
  });
  report.atMost(
    "from the relay's reload until the node answers by the edit",
    performance.now() - start,
    2000,
    'ms',
  );
}

export default {
  title:
    'an upgrade from the built checkout in TRUENAME_PREVIOUS, in either order; a kill; and the memory of both',
  needs: [...CONTROL_PLANE, ...NODE_SITE, 'helm'],
  onlyWhenNamed: true,
  async run(report): Promise<void> {
    const checkout = process.env.TRUENAME_PREVIOUS;
    if (!checkout)
      throw new Error('set TRUENAME_PREVIOUS to a checkout of the last release, after "npm run build"');
    const released = [TRUENAME[0] as string, join(checkout, 'dist/cli.js')];
    const plane = await ControlPlane.start();
    for (const first of ['nodes', 'relays'] as const)
      await scoped(() => upgrade(plane, released, first, report));
    await scoped(() => kill(plane, report));
    await compareAtSize(plane, released, report);
  },
} satisfies Scenario;
