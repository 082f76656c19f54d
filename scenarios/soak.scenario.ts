import { setTimeout as sleep } from 'node:timers/promises';
import { startChurn } from '../bench/churn.ts';
import { buildNativePrograms } from '../bench/machine.ts';
import { podTraffic, type Question } from '../bench/questions.ts';
import { expireWatches } from '../bench/relist.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { FaultProxy } from '../test/lab/fault-proxy.ts';
import { caughtUp } from '../test/lab/lookups.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { type SeededService, seedCluster } from '../test/lab/seed.ts';
import { percentile, type Scenario } from './scenario.ts';
import { LARGEST, SizedPod, STOCK_LIMIT } from './support/sized-pod.ts';

const QUARTERS = 4;
const SECONDS_PER_QUARTER = 300;
const SHAPE = { protocol: 'udp', sockets: 64, burst: 2, window: 128, rate: 4000 } as const;
/** The collector's timing moves a median by about this much. A leak of 2 bytes a query would exceed it. */
const RSS_NOISE = 4;

/** What pods send, and after every twenty queries an outside and a cluster name that were never asked before. */
function trafficFor(services: readonly SeededService[]): Question[] {
  const unseen: Question[] = [
    ['########.site.example', 1, 'derived'],
    ['########.team-1.svc.cluster.local', 1, 'nxdomain'],
  ];
  return podTraffic(services).flatMap((question, index) =>
    index % 20 === 19 ? [question, ...unseen] : [question],
  );
}

export default {
  title:
    'the largest cluster for 20 minutes: 4,000 queries and 100 changes a second, and a relist every five minutes',
  needs: [...CONTROL_PLANE, ...NAMESPACES, 'cc'],
  onlyWhenNamed: true,
  async run(report): Promise<void> {
    const plane = await ControlPlane.start();
    const services = await seedCluster(plane, LARGEST);
    const proxy = await FaultProxy.start(plane);
    const pod = await SizedPod.start(proxy.dns, await buildNativePrograms());
    const stopChurn = startChurn(plane, services);
    const medians: number[] = [];
    let relists = 0;

    async function watchMemory(): Promise<void> {
      while (medians.length < QUARTERS) {
        const hasRelisted = expireWatches(proxy);
        const end = performance.now() + SECONDS_PER_QUARTER * 1000;
        const samples: number[] = [];
        for (; performance.now() < end; await sleep(1000)) samples.push(pod.server.process.rssMiB());
        if (hasRelisted()) relists++;
        medians.push(percentile(samples, 0.5));
        console.log(`  quarter ${medians.length}: median RSS ${medians.at(-1)?.toFixed(1)} MiB`);
      }
    }

    const ask = pod.asking(trafficFor(services), SHAPE, 30);
    const [{ right, wrong, lost }] = await Promise.all([
      ask(() => medians.length === QUARTERS),
      watchMemory(),
    ]);
    report.atLeast('changes a second', await stopChurn(), 95);
    await caughtUp(plane, pod.server);
    report.equal('relists', relists, QUARTERS);
    report.note('right answers', right);
    report.equal('wrong answers', wrong, 0);
    report.atMost('queries unanswered after 2 s', (100 * lost) / (right + lost), 0.1, '%');
    // The first quarter fills the answer table and the cache.
    const [, second = Number.NaN, , last = Number.NaN] = medians;
    report.atMost(
      'growth of the median RSS from the second quarter to the last',
      last - second,
      RSS_NOISE,
      'MiB',
    );
    report.atMost('peak RSS', pod.peakRss, STOCK_LIMIT, 'MiB');
  },
} satisfies Scenario;
