import { setTimeout as sleep } from 'node:timers/promises';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { kubeadmCorefile, startDnsPod } from '../test/lab/dns-pod.ts';
import { type DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { FaultProxy } from '../test/lab/fault-proxy.ts';
import { outcomeOf } from '../test/lab/lookups.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { type SeededService, seedCluster } from '../test/lab/seed.ts';
import { answering } from '../test/support/mock-upstream.ts';
import type { Scenario } from './scenario.ts';
import { whileAsking } from './support/query-stream.ts';

const RELOADS = 100;
const RATE = 2000;
const OUTSIDE_ADDRESS = '192.0.2.1';
const UPSTREAM_DELAY = 50;

/** Each differs from the last, and every fourth is broken. */
function corefileOf(round: number): string {
  const change = round % 4 === 3 ? 'no_such_directive' : `nsid round-${round}`;
  return kubeadmCorefile().replace('errors', `errors\n    ${change}`);
}

async function reloadMany(server: DnsServer): Promise<void> {
  const finished = (): number =>
    server.process.output.match(/Reloading complete|Restart failed/g)?.length ?? 0;
  for (let round = 0; round < RELOADS; round++) {
    const before = finished();
    server.writeCorefile(corefileOf(round));
    server.process.signal('SIGUSR1');
    await server.process.waitFor('reload', () => finished() > before);
    await sleep(100);
  }
  // The replaced configurations end once their last queries are answered.
  await sleep(1000);
}

/** Probes as a kubelet would, but all the time. Gives the number that failed. */
async function probeDuring(server: DnsServer, work: Promise<unknown>): Promise<number> {
  let failed = 0;
  while ((await Promise.race([work.then(() => 'done'), sleep(20)])) !== 'done') {
    const probes = await Promise.allSettled([
      server.probe('health'),
      server.probe('ready'),
      server.ask('tcp.example', 'A', { tcp: true }),
    ]);
    const isBad = (probe: (typeof probes)[number]): boolean =>
      probe.status === 'rejected' ||
      ('status' in probe.value ? probe.value.status !== 200 : probe.value.rcode !== 0);
    failed += probes.filter(isBad).length;
  }
  return failed;
}

export default {
  title: 'a hundred reloads under load, some of them bad, and then SIGTERM',
  needs: [...CONTROL_PLANE, ...NAMESPACES],
  async run(report): Promise<void> {
    const plane = await ControlPlane.start();
    const services = (await seedCluster(plane, { services: 1000, endpoints: 5000 })).filter(
      ({ clusterIP }) => clusterIP,
    );
    const proxy = await FaultProxy.start(plane);
    let delay = UPSTREAM_DELAY;
    const { server, upstream } = await startDnsPod(proxy.dns, {
      command: TRUENAME,
      upstream: (query) => sleep(delay).then(() => answering(OUTSIDE_ADDRESS, 1)(query)),
    });
    const nameOf = ({ name, namespace }: SeededService): string => `${name}.${namespace}.svc.cluster.local.`;
    const addresses = new Map(services.map((service) => [nameOf(service), service.clusterIP]));
    const names = [...addresses.keys()];
    let wrong = 0;
    let failedProbes = 0;
    const stream = {
      rate: RATE,
      name: (serial: number) =>
        serial % 10 === 0 ? `site-${serial % 5000}.example` : (names[serial % names.length] as string),
      onReply(reply: Parameters<typeof outcomeOf>[0]): void {
        if (outcomeOf(reply) !== (addresses.get(reply.questions[0]?.name ?? '') ?? OUTSIDE_ADDRESS)) wrong++;
      },
    };

    // The first hundred bring the heap and the compiler to their working size, and the second are judged against them.
    const after: { rss: number; descriptors: number }[] = [];
    proxy.requests.length = 0;
    const totals = await whileAsking(server, stream, async () => {
      while (after.length < 2) {
        failedProbes += await probeDuring(server, reloadMany(server));
        after.push({ rss: server.process.rssMiB(), descriptors: server.process.openDescriptors() });
      }
    });
    const [first, second] = after as [(typeof after)[number], (typeof after)[number]];
    report.note(`queries during ${2 * RELOADS} reloads`, totals.sent);
    report.atMost('lost', totals.sent - totals.answered, 0);
    report.atMost('wrong', wrong, 0);
    report.atMost('failed probes and TCP queries', failedProbes, 0);
    report.equal(
      'reloads counted as failed',
      await server.metric('coredns_reload_failed_total'),
      RELOADS / 2,
    );
    report.atMost('lists of the API', proxy.requests.filter(({ isWatch }) => !isWatch).length, 0);
    report.note('RSS after the first hundred', first.rss, 'MiB');
    report.atMost('growth of RSS over the second hundred', second.rss - first.rss, 3, 'MiB');
    // Upstream sockets and probes come and go.
    report.atMost('growth of descriptors over the second hundred', second.descriptors - first.descriptors, 3);

    // With a slow upstream, hundreds of queries are in flight when lameduck ends.
    delay = 1000;
    const answered = new Set<string>();
    await whileAsking(
      server,
      {
        rate: 500,
        name: (serial) => `last-${serial}.example`,
        onReply: (reply) =>
          outcomeOf(reply) === OUTSIDE_ADDRESS && answered.add(reply.questions[0]?.name ?? ''),
      },
      async () => report.equal('exit status after SIGTERM', (await server.process.stop('SIGTERM')).status, 0),
    );
    const taken = new Set(
      upstream.queries.map(({ name }) => name).filter((name) => name.startsWith('last-')),
    );
    report.atLeast('queries taken after SIGTERM', taken.size, 2000);
    report.atMost('of those, unanswered', [...taken].filter((name) => !answered.has(name)).length, 0);
  },
} satisfies Scenario;
