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
/** Enough in flight to fill the main thread's batch and the workers'. */
const MANY_CLIENTS = { ...SATURATING, sockets: 8, window: 256 };
const WARM_UP = 150_000;
const MIN_GAIN = 1.5;

interface ThreadedSample extends Sample {
  /** Microseconds of the main thread for each answer of the whole server. */
  readonly mainThread: number;
}

const microsecondsPerAnswer = ({ cpuSeconds, right }: Sample): number => (1e6 * cpuSeconds) / right;

/** All threads share the one pinned core, so the gain is worked out: the main thread sets the rate, or else the sum over N cores. */
export async function measureWorkers(
  { programs, results, rounds, seconds }: Settings,
  access: ApiAccess,
  services: readonly SeededService[],
): Promise<void> {
  const runs = new Map<Load, ThreadedSample[]>();
  for (const threads of THREADS) {
    const contender = await startContender('truename', access, programs, `multisocket ${threads}`);
    const load = new Load(programs.generator, contender, clusterNames(services));
    for (let answers = 0; answers < WARM_UP; ) {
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
      (sample, round) =>
        microsecondsPerAnswer(runs.get(single)?.[round] as Sample) /
        Math.max(sample.mainThread, microsecondsPerAnswer(sample) / (workers + 1)),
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
      rss.toFixed(0),
    ]);
  }
  const header = ['N', 'µs/answer', '÷ N = 1', 'gain with N cores', 'by workers', 'wrong, lost', 'RSS MiB'];
  printTable(title, header, lines);
}

async function metricOf({ contender }: Load, name: string): Promise<number> {
  return (await contender.server?.metric(name)) ?? 0;
}

async function runByThread(load: Load, seconds: number): Promise<ThreadedSample> {
  const { process } = load.contender;
  const mainThread = (): number => cpuSecondsByThread(process).get(`${process.pid}`) ?? 0;
  const before = mainThread();
  const sample = await load.run(MANY_CLIENTS, seconds);
  return { ...sample, mainThread: (1e6 * (mainThread() - before)) / sample.right };
}
