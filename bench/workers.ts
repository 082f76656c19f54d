import type { ApiAccess } from '../test/lab/api-access.ts';
import type { SeededService } from '../test/lab/seed.ts';
import { startContender } from './contenders.ts';
import { Load, type Sample } from './load.ts';
import { cpuSecondsByThread } from './machine.ts';
import { clusterNames } from './questions.ts';
import { median, printTable, spread } from './results.ts';
import { SATURATING } from './rows.ts';
import type { Settings } from './settings.ts';

const THREADS = [1, 2, 3];
/** The kernel divides clients and not queries, so an even split takes many. */
const MANY_CLIENTS = { ...SATURATING, sockets: 256 };
/** In answers and not in time, since each thread compiles its own code and fills its own table. */
const WARM_UP = 150_000;
const MIN_GAIN = 1.5;

interface ThreadedSample extends Sample {
  /** Microseconds of the busiest thread for each answer of the whole server. */
  readonly bottleneck: number;
}

const microsecondsPerAnswer = ({ cpuSeconds, right }: Sample): number => (1e6 * cpuSeconds) / right;

/** All threads share the one pinned core, so the gain is worked out: with a core each, the busiest would set the rate. */
export async function measureWorkers(
  { programs, results, rounds, seconds }: Settings,
  access: ApiAccess,
  services: readonly SeededService[],
): Promise<void> {
  const runs = new Map<Load, ThreadedSample[]>();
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
    for (const [load, samples] of runs) samples.push(await runByThread(load, seconds));
  }

  const [single] = [...runs.keys()] as [Load];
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
    const gains = samples.map(
      ({ bottleneck }, round) => (runs.get(single)?.[round]?.bottleneck ?? 0) / bottleneck,
    );
    const verdict =
      workers === 1
        ? `, ${MIN_GAIN} ${results.judge('The gain of a second thread', median(gains) >= MIN_GAIN)}`
        : '';
    lines.push([
      `${workers + 1}`,
      spread(samples.map(microsecondsPerAnswer), 2),
      spread(ratios, 2),
      spread(gains, 2) + verdict,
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
    'gain with N cores',
    'by workers',
    'wrong, lost',
    'queue drops',
    'RSS MiB',
    'per worker',
  ];
  printTable(title, header, lines);
}

async function metricOf({ contender }: Load, name: string): Promise<number> {
  return (await contender.server?.metric(name)) ?? 0;
}

async function runByThread(load: Load, seconds: number): Promise<ThreadedSample> {
  const before = cpuSecondsByThread(load.contender.process);
  const sample = await load.run(MANY_CLIENTS, seconds);
  const spent = [...cpuSecondsByThread(load.contender.process)].map(
    ([id, after]) => after - (before.get(id) ?? 0),
  );
  return { ...sample, bottleneck: (1e6 * Math.max(...spent)) / sample.right };
}
