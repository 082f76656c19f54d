import { readFileSync } from 'node:fs';
import type { ApiAccess } from '../test/lab/api-access.ts';
import type { SeededService } from '../test/lab/seed.ts';
import { startContender } from './contenders.ts';
import { Load, type Sample } from './load.ts';
import { clusterNames } from './questions.ts';
import { printTable, spread } from './results.ts';
import { SATURATING } from './rows.ts';
import type { Settings } from './session.ts';

const THREADS = [1, 2, 3];
/** The kernel divides clients and not queries, so an even split takes many. */
const MANY_CLIENTS = { ...SATURATING, sockets: 64 };
const ONE_CLIENT = { ...SATURATING, sockets: 1 };
/** In answers and not in time, since each thread compiles its own code and fills its own table. */
const WARM_UP = 150_000;
const PLACEMENT_ATTEMPTS = 20;

const microsecondsPerAnswer = ({ cpuSeconds, right }: Sample): number => (1e6 * cpuSeconds) / right;

/** All threads share the one pinned core, so this shows what an answer costs and not how far it scales. */
export async function measureWorkers(
  { programs, results, rounds, seconds }: Settings,
  access: ApiAccess,
  services: readonly SeededService[],
): Promise<void> {
  const runs = new Map<Load, Sample[]>();
  for (const threads of THREADS) {
    const contender = await startContender('truename', access, programs, `multisocket ${threads}`);
    const load = new Load(programs.generator, contender, clusterNames(services));
    for (let answers = 0; answers < WARM_UP * threads; ) {
      const { right } = await load.run(MANY_CLIENTS, seconds);
      if (right === 0) throw new Error(`multisocket ${threads} gave no right answer`);
      answers += right;
    }
    runs.set(load, []);
  }
  for (let round = 0; round < rounds; round++) {
    for (const [load, samples] of runs) samples.push(await load.run(MANY_CLIENTS, seconds));
  }

  const [single, double] = [...runs.keys()] as [Load, Load];
  const title = 'multisocket N on one core, 5,000 cluster names';
  const lines: string[][] = [];
  for (const [load, samples] of runs) {
    const workers = await metricOf(load, 'truename_workers');
    const share =
      (await metricOf(load, 'truename_worker_replies_total')) /
      (await metricOf(load, 'truename_table_lookups_total'));
    const rss = load.contender.process.rssMiB();
    const ratios = samples.map(
      (sample, round) =>
        microsecondsPerAnswer(sample) / microsecondsPerAnswer(runs.get(single)?.[round] as Sample),
    );
    lines.push([
      `${workers + 1}`,
      spread(samples.map(microsecondsPerAnswer), 2),
      spread(ratios, 2),
      `${(100 * share).toFixed(0)}%`,
      results.faults(title, 'truename', samples),
      `${await metricOf(load, 'truename_worker_dropped_total')}`,
      rss.toFixed(0),
      workers > 0 ? ((rss - single.contender.process.rssMiB()) / workers).toFixed(0) : '',
    ]);
  }
  const header = [
    'N',
    'µs/answer',
    '÷ N = 1',
    'by workers',
    'wrong, lost',
    'queue drops',
    'RSS MiB',
    'per worker',
  ];
  printTable(title, header, lines);
  console.log(
    `  each reply of a worker costs the main thread ${(await mainThreadCost(double, seconds)).toFixed(2)} µs`,
  );
}

async function metricOf({ contender }: Load, name: string): Promise<number> {
  return (await contender.server?.metric(name)) ?? 0;
}

/** One client reaches one socket, so runs are repeated until that is the worker's. */
async function mainThreadCost(load: Load, seconds: number): Promise<number> {
  const { pid } = load.contender.process;
  const nanoseconds = (): number =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/schedstat`, 'utf8'), 10);
  for (let attempt = 0; attempt < PLACEMENT_ATTEMPTS; attempt++) {
    const repliesBefore = await metricOf(load, 'truename_worker_replies_total');
    const before = nanoseconds();
    const { right } = await load.run(ONE_CLIENT, seconds);
    const spent = nanoseconds() - before;
    const replies = (await metricOf(load, 'truename_worker_replies_total')) - repliesBefore;
    if (replies >= 0.999 * right) return spent / 1000 / replies;
  }
  throw new Error('no run was answered by the worker alone');
}
