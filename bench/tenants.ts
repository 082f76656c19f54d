import { setTimeout as sleep } from 'node:timers/promises';
import { RecordType } from '../src/wire/constants.ts';
import type { ApiObject } from '../test/lab/api-client.ts';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { namespaceObject } from '../test/lab/objects.ts';
import { scoped } from '../test/lab/resources.ts';
import { type SeededService, seedCluster, writeToEtcd } from '../test/lab/seed.ts';
import { range, waitFor } from '../test/lab/waiting.ts';
import { podOf } from '../test/support/tenants.ts';
import { seededRandom } from '../test/support/test-runtime.ts';
import { type Contender, startContender } from './contenders.ts';
import { Load, type Sample, type Shape } from './load.ts';
import type { Question } from './questions.ts';
import { median, printTable, spread } from './results.ts';
import type { Settings } from './settings.ts';

const PODS = 1000;
const NAMESPACES = 100;
const BURSTS_PER_POD = 100;
const SITES = 50;
const SHAPE: Shape = { protocol: 'udp', sockets: PODS, burst: 2, window: 128, asPods: true };
const WARM_UP_ANSWERS = 600_000;
const MAX_COST = 0.1;
const MANY_PODS = 150_000;
const MAX_MEMORY = 20;

/** Every kind of line is in force for every pod, and none refuses what the load asks. */
const POLICY = [
  'policy {',
  'tenants tenant',
  'shared team-0',
  ...range(NAMESPACES).map((index) => `allow team-${index} example partner-${index}.test`),
  'deny * bad.example',
  'rate * 100000',
  '}',
].join('\n');

const addressOf = (pod: number): string => `127.1.${pod >> 8}.${pod & 255}`;
const namespaceOf = (pod: number): string => `team-${pod % NAMESPACES}`;

/**
 * What glibc sends under `ndots:5`, A and AAAA together: half of the lookups for a Service of the pod's own namespace,
 * a quarter for a shared one, and a quarter for an outside name, all by Zipf's law.
 */
function questionsOf(services: readonly SeededService[]): Question[] {
  const random = seededRandom(4);
  const zipf = (count: number): number => Math.floor((count + 1) ** (random.below(1e9) / 1e9)) - 1;
  const pair = (name: string, forA: string, forAaaa = 'nodata'): Question[] => [
    [name, RecordType.A, forA],
    [name, RecordType.AAAA, forAaaa],
  ];
  const missed = (name: string): Question[] => pair(`${name}.cluster.local`, 'nxdomain', 'nxdomain');
  const found = ({ name, namespace, clusterIP }: SeededService): Question[] =>
    pair(`${name}.${namespace}.svc.cluster.local`, clusterIP ?? 'some');
  const serviceIn = (index: number): SeededService => services[100 * index + zipf(20)] as SeededService;

  const byPod = range(PODS).map((pod) => {
    const home = namespaceOf(pod);
    const bursts: Question[][] = [];
    while (bursts.length < BURSTS_PER_POD) {
      const [shared, site] = [serviceIn(0), `www.site-${zipf(SITES)}.example`];
      const lookups = [
        [found(serviceIn(pod % NAMESPACES))],
        [found(serviceIn(pod % NAMESPACES))],
        [missed(`${shared.name}.${shared.namespace}.${home}.svc`), found(shared)],
        [...[`${site}.${home}.svc`, `${site}.svc`, site].map(missed), pair(site, 'derived')],
      ];
      const lookup = lookups[random.below(lookups.length)] as Question[][];
      if (bursts.length + lookup.length <= BURSTS_PER_POD) bursts.push(...lookup);
    }
    return bursts;
  });
  return range(BURSTS_PER_POD).flatMap((round) => byPod.flatMap((bursts) => bursts[round] as Question[]));
}

function untilPods({ server }: Contender, count: number): Promise<unknown> {
  const held = (): Promise<number> | undefined =>
    server?.metric('truename_cluster_objects', { kind: 'pods' });
  return waitFor('the pods', async () => (await held()) === count, { timeout: 600_000, interval: 500 });
}

const microseconds = ({ cpuSeconds, right }: Sample): number => (1e6 * cpuSeconds) / right;

export async function measureTenants({ programs, results, rounds, seconds }: Settings): Promise<void> {
  const plane = await ControlPlane.start();
  const services = await seedCluster(plane, { services: 100 * NAMESPACES, endpoints: 100 * NAMESPACES });
  await writeToEtcd(plane, [
    ...range(NAMESPACES).map((index) =>
      namespaceObject(namespaceOf(index), { tenant: `tenant-${index >> 1}` }),
    ),
    ...range(PODS).map((pod) => podOf('Deployment', namespaceOf(pod), `app-${pod % 300}`, addressOf(pod))),
  ]);
  const questions = questionsOf(services);
  const runs: { title: string; load: Load; samples: Sample[] }[] = [];
  for (const [title, directive] of Object.entries({ neither: '', workloads: 'workloads', both: POLICY })) {
    const contender = await startContender('truename', plane.dns, programs, directive);
    if (directive) await untilPods(contender, PODS);
    const load = new Load(programs.generator, contender, questions);
    for (let answers = 0; answers < WARM_UP_ANSWERS; ) {
      const { right } = await load.run(SHAPE, 2);
      if (right === 0) throw new Error(`with ${title}, there was no right answer`);
      answers += right;
    }
    runs.push({ title, load, samples: [] });
  }
  for (let round = 0; round < rounds; round++) {
    for (const { load, samples } of runs) samples.push(await load.run(SHAPE, seconds));
  }

  const heading = 'workloads and policy, with 1,000 pods in 100 namespaces';
  const lines = runs.map(({ title, samples }) => {
    const costs = samples.map(
      (sample, round) => 1 - microseconds(runs[0]?.samples[round] as Sample) / microseconds(sample),
    );
    return [
      title,
      spread(samples.map(microseconds), 2),
      spread(
        costs.map((cost) => 100 * cost),
        1,
      ),
      results.faults(heading, 'truename', samples),
      title === 'both' ? `under 10: ${results.judge(heading, median(costs) < MAX_COST)}` : '',
    ];
  });
  printTable(heading, ['', 'µs/answer', '% of throughput', 'wrong, lost', 'target'], lines);
}

/** Deployments of 15 pods, 150 pods to a namespace and 30 to a node. */
function* manyPods(): Iterable<ApiObject> {
  for (const index of range(MANY_PODS / 150))
    yield namespaceObject(`team-${index}`, { tenant: `tenant-${index}` });
  for (const index of range(MANY_PODS)) {
    const node = index % 5000;
    const address = `10.${64 + (index >> 16)}.${(index >> 8) & 255}.${index & 255}`;
    const made = podOf(
      'Deployment',
      `team-${Math.floor(index / 150)}`,
      `service-${Math.floor(index / 15)}`,
      address,
      {
        spec: { nodeName: `worker-${node}` },
      },
    );
    const placed = { ...made, status: { ...made.status, hostIP: `10.0.${node >> 8}.${node & 255}` } };
    yield placed;
  }
}

export async function measurePodMemory({ programs, results }: Settings): Promise<void> {
  const plane = await ControlPlane.start();
  await writeToEtcd(plane, manyPods());
  const sizes: number[] = [];
  for (const directive of ['', 'policy {\ntenants tenant\n}']) {
    await scoped(async () => {
      const contender = await startContender('truename', plane.dns, programs, directive);
      if (directive) await untilPods(contender, MANY_PODS);
      await sleep(30_000);
      sizes.push(contender.process.rssMiB());
    });
  }
  const [without = 0, within = 0] = sizes;
  const heading = 'Resident memory for 150,000 pods, MiB';
  const verdict = `at most ${MAX_MEMORY}: ${results.judge(heading, within - without <= MAX_MEMORY)}`;
  printTable(
    heading,
    ['neither', 'both', 'added', 'target'],
    [[...[without, within, within - without].map((size) => size.toFixed(1)), verdict]],
  );
}
