import { buildNativePrograms, type NativePrograms } from '../bench/machine.ts';
import { clusterNames, unseenClusterNames, unseenOutsideNames } from '../bench/questions.ts';
import { expireWatches } from '../bench/relist.ts';
import { SATURATING } from '../bench/rows.ts';
import type { Command } from '../test/lab/child.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { kubeadmCorefile } from '../test/lab/dns-pod.ts';
import { COREDNS, SERVER_COMMAND } from '../test/lab/dns-server.ts';
import { FaultProxy } from '../test/lab/fault-proxy.ts';
import { CONTROL_PLANE, NAMESPACES } from '../test/lab/programs.ts';
import { scoped } from '../test/lab/resources.ts';
import {
  allocationsOf,
  type SeededService,
  seedCluster,
  slicesOfSeeded,
  writeToEtcd,
} from '../test/lab/seed.ts';
import { percentile, type Report, type Scenario } from './scenario.ts';
import { costOfChange } from './support/change-cost.ts';
import { LARGEST, PATIENCE, SizedPod, STEADY_RSS, STOCK_LIMIT } from './support/sized-pod.ts';

const TENTH = { services: LARGEST.services / 10, endpoints: LARGEST.endpoints / 10 };
const STARTS = 3;
const RESTARTS = 3;
const LONGEST_TURN = 20;
/** How much dearer a thing may seem at ten or fifty times the size, and still count as no dearer. */
const NOISE_FACTOR = 1.5;
/** The collector's timing moves a peak by about this many MiB. A second copy of the store would add 20. */
const RSS_NOISE = 8;
/** Each is several times what the answer table, or the cache, holds. */
const TABLE_FILLING = 300_000;
const CACHE_FILLING = 50_000;

interface Lab {
  readonly report: Report;
  readonly plane: ControlPlane;
  readonly programs: NativePrograms;
}

type StartUp = Record<'time' | 'cpu' | 'rss', number>;

/** The medians of several starts of each command, in turns. */
async function startUps({ plane, programs }: Lab, ...commands: Command[]): Promise<StartUp[]> {
  const samples = new Map(commands.map((command): [Command, StartUp[]] => [command, []]));
  for (let round = 0; round < STARTS; round++) {
    for (const [command, starts] of samples) {
      await scoped(async () => {
        const pod = await SizedPod.start(plane.dns, programs, { command });
        const cpu = pod.server.process.cpuSeconds();
        starts.push({ time: pod.readyAfter, cpu, rss: await pod.steadyRss() });
      });
    }
  }
  return [...samples.values()].map((starts) => {
    const median = (figure: keyof StartUp): number =>
      percentile(
        starts.map((start) => start[figure]),
        0.5,
      );
    return { time: median('time'), cpu: median('cpu'), rss: median('rss') };
  });
}

function changeCost({ plane, programs }: Lab, pods: number): Promise<number> {
  return scoped(async () => costOfChange(plane, (await SizedPod.start(plane.dns, programs)).server, pods));
}

/** Grows the cluster from nothing to a tenth, and then to the full size. */
async function grow(lab: Lab): Promise<SeededService[]> {
  const { report, plane } = lab;
  const [empty] = (await startUps(lab, SERVER_COMMAND)) as [StartUp];
  await seedCluster(plane, TENTH);
  const [tenth] = (await startUps(lab, SERVER_COMMAND)) as [StartUp];
  const smallChange = await changeCost(lab, 100);
  const services = await seedCluster(plane, LARGEST);
  const [full, theirs] = (await startUps(lab, SERVER_COMMAND, COREDNS)) as [StartUp, StartUp];

  report.atMost("until ready, against CoreDNS's", full.time, theirs.time, 'ms');
  report.atMost('steady RSS', full.rss, STEADY_RSS, 'MiB');
  report.note("CoreDNS's", theirs.rss, 'MiB');
  for (const [figure, label, unit] of [
    ['cpu', 'CPU time until ready', 's'],
    ['rss', 'steady RSS', 'MiB'],
  ] as const) {
    const added = (size: StartUp): number => size[figure] - empty[figure];
    report.note(`${label}: an empty cluster`, empty[figure], unit);
    report.note(`${label}: added by a tenth of the size`, added(tenth), unit);
    report.atMost(`${label}: added by the full size`, added(full), 10 * added(tenth) * NOISE_FACTOR, unit);
  }
  report.note('a change to a slice of 100, alone in its Service, at a tenth', smallChange, 'ms');
  report.atMost(
    'the same beside 49 others, at full size',
    await changeCost(lab, 5000),
    smallChange * NOISE_FACTOR,
    'ms',
  );
  return services;
}

async function relist(proxy: FaultProxy, { server }: SizedPod): Promise<void> {
  await server.process.waitFor('relist', expireWatches(proxy), PATIENCE);
}

function corednsThroughRelist(
  { plane, programs }: Lab,
  corefile: string,
): Promise<{ steady: number; peak: number }> {
  return scoped(async () => {
    const proxy = await FaultProxy.start(plane);
    const pod = await SizedPod.start(proxy.dns, programs, { command: COREDNS, corefile });
    const steady = await pod.steadyRss();
    await relist(proxy, pod);
    return { steady, peak: pod.peakRss };
  });
}

/** Case C31. While the API server is down, a tenth of the slices change, so that each relist has work to do. */
async function restartsAndLoad(lab: Lab, services: readonly SeededService[]): Promise<void> {
  const { report, plane, programs } = lab;
  const theirs = await corednsThroughRelist(lab, kubeadmCorefile());
  const proxy = await FaultProxy.start(plane);
  const pod = await SizedPod.start(proxy.dns, programs, { timesTurns: true });
  const heapLimit = (await pod.server.metric('truename_heap_limit_bytes')) / 2 ** 20;
  if (pod.isLimited)
    report.atMost('limit of the heap, in a control group of 170 MiB', heapLimit, STOCK_LIMIT, 'MiB');
  else report.note('limit of the heap', 'not checked: no control group can be made here');

  const peaks: number[] = [];
  async function restart(): Promise<void> {
    while (peaks.length < RESTARTS) {
      await plane.stopApiServer();
      const slices = services.slice(0, TENTH.services).flatMap(slicesOfSeeded);
      for (const { endpoints } of slices) Object.assign(endpoints[0] ?? {}, { zone: `zone-${peaks.length}` });
      // An API server that finds many records of allocation missing gives up before it has repaired them.
      await writeToEtcd(plane, [...slices, ...allocationsOf(services)]);
      proxy.requests.length = 0;
      await plane.startApiServer();
      await pod.server.process.waitFor('relist', () => hasListed(proxy), PATIENCE);
      peaks.push(pod.peakRss);
    }
  }
  const ask = pod.asking(clusterNames(services), { ...SATURATING, burst: 1, rate: 500 });
  const [sampled] = await Promise.all([ask(() => peaks.length === RESTARTS), restart()]);
  const [first = Number.NaN, , last = Number.NaN] = peaks;
  report.note('right answers through three restarts of the API server', sampled.right);
  report.equal('wrong or lost', sampled.wrong + sampled.lost, 0);
  report.atMost('peak RSS through start-up and three relists', last, STOCK_LIMIT, 'MiB');
  report.atMost("the same, against CoreDNS's through one", last, theirs.peak, 'MiB');
  report.atMost('growth of the peak after the first relist', last - first, RSS_NOISE, 'MiB');
  report.atMost('steady RSS after the relists', await pod.steadyRss(), STEADY_RSS, 'MiB');

  const inside = await pod.asking(
    unseenClusterNames(services),
    SATURATING,
  )(({ right, wrong }) => right + wrong > TABLE_FILLING);
  report.atMost('steady RSS with a full answer table', await pod.steadyRss(), STEADY_RSS, 'MiB');
  const outside = await pod.asking(
    unseenOutsideNames(),
    SATURATING,
  )(({ right, wrong }) => right + wrong > CACHE_FILLING);
  report.note(
    'RSS just after a flood of outside names has filled the cache too',
    await pod.steadyRss(),
    'MiB',
  );
  await relist(proxy, pod);
  report.equal('wrong answers in that load', inside.wrong + outside.wrong, 0);
  report.atMost('peak RSS through all that and one more relist', pod.peakRss, STOCK_LIMIT, 'MiB');
  const saved = (await pod.server.metric('truename_state_bytes')) / 2 ** 20;
  report.note('saved state', saved, 'MiB');
  report.atMost(
    'that peak, with the state and its replacement in memory',
    pod.peakRss + 2 * saved,
    STOCK_LIMIT,
    'MiB',
  );
  reportTurns(report, 'once serving', pod);
  // A scope would also end the API server that was started within it.
  await pod.server.process.stop();
}

/** Whether the last request for each large kind is a watch, and a whole list came before it. */
function hasListed({ requests }: FaultProxy): boolean {
  return ['services', 'endpointslices'].every((kind) => {
    const own = requests.filter(({ resource }) => resource === kind);
    return (
      own.at(-1)?.isWatch && own.some(({ url, isWatch }) => !isWatch && url.searchParams.get('limit') !== '1')
    );
  });
}

function reportTurns(report: Report, label: string, pod: SizedPod): void {
  const { ran, lasted } = pod.longestTurn();
  report.atMost(`${label}: longest turn of the event loop, CPU time`, ran, LONGEST_TURN, 'ms');
  report.note(`${label}: the same with its waits, which a busy machine lengthens`, lasted, 'ms');
}

async function withPods(lab: Lab): Promise<void> {
  const { report, plane, programs } = lab;
  await seedCluster(plane, { ...LARGEST, pods: true });
  const corefile = kubeadmCorefile({ pods: 'pods verified', cache: 'cache 30\n    autopath @kubernetes' });
  const theirs = await corednsThroughRelist(lab, corefile);
  const proxy = await FaultProxy.start(plane);
  const pod = await SizedPod.start(proxy.dns, programs, { corefile, timesTurns: true });
  report.atMost(
    "150,000 pods: steady RSS, against half of CoreDNS's",
    await pod.steadyRss(),
    theirs.steady / 2,
    'MiB',
  );
  await relist(proxy, pod);
  await pod.server.process.waitFor('relist of pods', expireWatches(proxy, ['pods']), PATIENCE);
  report.atMost(
    "150,000 pods: peak RSS through a relist, against half of CoreDNS's",
    pod.peakRss,
    theirs.peak / 2,
    'MiB',
  );
  report.atMost('the same, against the stock limit', pod.peakRss, STOCK_LIMIT, 'MiB');
  reportTurns(report, '150,000 pods', pod);
}

export default {
  title: '10,000 Services, 150,000 endpoints and 150,000 pods in a real API server, beside CoreDNS',
  needs: [...CONTROL_PLANE, ...NAMESPACES, 'coredns', 'cc'],
  async run(report): Promise<void> {
    const lab = { report, plane: await ControlPlane.start(), programs: await buildNativePrograms() };
    const services = await grow(lab);
    await restartsAndLoad(lab, services);
    await withPods(lab);
  },
} satisfies Scenario;
