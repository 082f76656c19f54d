import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from '../test/lab/child.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { COREDNS, DnsServer, TRUENAME } from '../test/lab/dns-server.ts';
import { FaultProxy } from '../test/lab/fault-proxy.ts';
import { caughtUp } from '../test/lab/lookups.ts';
import { CONTROL_PLANE } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import { seedCluster } from '../test/lab/seed.ts';
import { percentile, type Scenario } from './scenario.ts';

const ROUNDS = 5;

function launch(command: Command, kubeconfig: string): Promise<DnsServer> {
  const corefile = `. {
    bind 127.0.0.1
    ready {$READY}
    prometheus {$METRICS}
    kubernetes cluster.local in-addr.arpa ip6.arpa {
      kubeconfig ${kubeconfig} lab
      pods insecure
    }
    cache 30
    loadbalance
  }`;
  return DnsServer.launch(corefile, { command });
}

async function startUp(command: Command, kubeconfig: string): Promise<{ time: number; peak: number }> {
  const start = performance.now();
  const server = await launch(command, kubeconfig);
  await server.untilReady();
  return { time: performance.now() - start, peak: server.process.peakRssMiB() };
}

export default {
  title:
    'Start-up beside CoreDNS, and a relist, with 10,000 Services and 150,000 endpoints in a real API server',
  needs: [...CONTROL_PLANE, 'coredns'],
  async run(report): Promise<void> {
    const plane = await ControlPlane.start();
    await seedCluster(plane, { services: 10_000, endpoints: 150_000 });
    const rounds: Record<'theirs' | 'ours', Awaited<ReturnType<typeof startUp>>>[] = [];
    while (rounds.length < ROUNDS) {
      const theirs = await scoped(() => startUp(COREDNS, plane.kubeconfig()));
      rounds.push({ theirs, ours: await scoped(() => startUp(TRUENAME, plane.kubeconfig())) });
    }
    const median = (whose: 'theirs' | 'ours', figure: 'time' | 'peak'): number =>
      percentile(
        rounds.map((round) => round[whose][figure]),
        0.5,
      );
    report.atMost(
      "until ready, median, against CoreDNS's",
      median('ours', 'time'),
      median('theirs', 'time'),
      'ms',
    );
    report.atMost(
      "peak RSS by then, against CoreDNS's",
      median('ours', 'peak'),
      median('theirs', 'peak'),
      'MiB',
    );

    const proxy = await FaultProxy.start(plane);
    const probe = `--import=${new URL('support/long-turns.mjs', import.meta.url)}`;
    const server = await launch(TRUENAME.toSpliced(1, 0, probe), proxy.kubeconfig());
    await server.untilReady();
    await caughtUp(plane, server);
    const printedBefore = server.process.output.length;
    for (const kind of ['services', 'endpointslices', 'namespaces']) {
      proxy.inject(({ isWatch, resource }) => isWatch && resource === kind, { errorEvent: 410 });
    }
    proxy.cutConnections();
    await caughtUp(plane, server);
    const turns = [...server.process.output.slice(printedBefore).matchAll(/turn of ([\d.]+)/g)];
    report.equal(
      'relists',
      await server.metric('truename_kubernetes_watch_restarts_total', { reason: 'expired' }),
      3,
    );
    report.atMost(
      'CPU time of the longest turn of the event loop in them',
      Math.max(3, ...turns.map(([, time]) => Number(time))),
      20,
      'ms',
    );
    report.atMost('peak RSS through start-up and relist', server.process.peakRssMiB(), 170, 'MiB');
    await sleep(30_000);
    report.atMost('RSS 30 s later', server.process.rssMiB(), 110, 'MiB');
  },
} satisfies Scenario;
