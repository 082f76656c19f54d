import { setTimeout as sleep } from 'node:timers/promises';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { FaultProxy } from '../test/lab/fault-proxy.ts';
import { pod } from '../test/lab/objects.ts';
import { scoped } from '../test/lab/resources.ts';
import { type ClusterSize, type SeededService, seedCluster, writeToEtcd } from '../test/lab/seed.ts';
import { waitFor } from '../test/lab/waiting.ts';
import { startChurn } from './churn.ts';
import { type Contender, type ContenderName, startContender } from './contenders.ts';
import { Load, type Sample, type Shape } from './load.ts';
import { clusterNames, HOME } from './questions.ts';
import { expireWatches } from './relist.ts';
import { median, type Samples } from './results.ts';
import { type Row, SATURATING } from './rows.ts';
import type { Settings } from './settings.ts';
import { measureWorkers } from './workers.ts';

const EVERYONE: readonly ContenderName[] = ['truename', 'CoreDNS', 'dnsmasq', 'Unbound', 'echo'];
/** Seconds of load before the first round, for compilers, and before each, to refill what has expired. */
const FIRST_WARM_UP = 2;
const WARM_UP = 0.7;
const WARM_UP_ANSWERS = 20_000;
const IDLE_TIME = 5000;
const IDLE_RSS_LIMIT = 80;
const RELIST_WINDOW = 3;
const MAX_RELIST_WINDOWS = 20;

/** Measurements against one seeded control plane. Each gets fresh servers, which take turns round by round. */
export class Session {
  readonly #settings: Settings;
  readonly #plane: ControlPlane;
  readonly #services: readonly SeededService[];

  private constructor(settings: Settings, plane: ControlPlane, services: readonly SeededService[]) {
    this.#settings = settings;
    this.#plane = plane;
    this.#services = services;
  }

  static async open(settings: Settings, size: ClusterSize): Promise<Session> {
    const plane = await ControlPlane.start();
    await writeToEtcd(plane, [pod(HOME, 'load', ['127.0.0.1'])]);
    return new Session(settings, plane, await seedCluster(plane, size));
  }

  throughput(row: Row): Promise<void> {
    return scoped(async () => {
      const { programs, results, seconds } = this.#settings;
      const questions = row.questions(this.#services);
      const loads: Load[] = [];
      for (const name of ['truename', ...Object.keys(row.targets)] as ContenderName[]) {
        const contender = await startContender(name, this.#plane.dns, programs, row.directive);
        loads.push(new Load(programs.generator, contender, questions));
      }
      for (const load of loads) await warmUp(load, row.shape);
      const stopChurn = row.churn ? startChurn(this.#plane, this.#services) : undefined;
      results.throughput(
        row,
        await inRounds(loads, row.shape, this.#settings.rounds, (load) => load.run(row.shape, seconds)),
      );
      if (stopChurn) console.log(`  with ${(await stopChurn()).toFixed(0)} endpoint changes a second`);
      const ours = loads[0]?.contender.server;
      const lookups = (result: string): Promise<number> | undefined =>
        ours?.metric('truename_table_lookups_total', { result });
      const [hits = 0, misses = 0] = [await lookups('hit'), await lookups('miss')];
      console.log(
        `  ${((100 * hits) / (hits + misses)).toFixed(1)}% of truename's answers came from its table`,
      );
    });
  }

  workers(): Promise<void> {
    return scoped(() => measureWorkers(this.#settings, this.#plane.dns, this.#services));
  }

  latencyAndMemory(): Promise<void> {
    return scoped(async () => {
      const { programs, results, seconds } = this.#settings;
      const contenders: Contender[] = [];
      for (const name of EVERYONE) contenders.push(await startContender(name, this.#plane.dns, programs));
      await sleep(IDLE_TIME);
      const idle = new Map(contenders.map(({ name, process }) => [name, process.rssMiB()]));
      const loads = contenders.map(
        (contender) => new Load(programs.generator, contender, clusterNames(this.#services)),
      );
      const shape = await halfOfTopRate(loads);
      const samples = await inRounds(loads, shape, this.#settings.rounds, (load) =>
        load.run(shape, 2 * seconds),
      );
      results.latency(`Latency at ${shape.rate} queries a second, half of CoreDNS's top rate`, samples);
      results.memory(
        idle,
        new Map(contenders.map(({ name, process }) => [name, process.peakRssMiB()])),
        IDLE_RSS_LIMIT,
      );
    });
  }

  async readyTime(): Promise<void> {
    const { programs, results, rounds } = this.#settings;
    const times = new Map<ContenderName, number[]>([
      ['truename', []],
      ['CoreDNS', []],
    ]);
    for (let round = 0; round < rounds; round++) {
      for (const [name, own] of times) {
        await scoped(async () =>
          own.push((await startContender(name, this.#plane.dns, programs)).readyAfter as number),
        );
      }
    }
    results.duration('Ready with 150,000 endpoints', times);
  }

  /** Each round has fresh servers, since both wait longer before each relist that soon follows another. */
  async latencyDuringRelist(): Promise<void> {
    const { programs, results, rounds } = this.#settings;
    const withServer = <T>(
      name: ContenderName,
      use: (load: Load, proxy: FaultProxy) => Promise<T>,
    ): Promise<T> =>
      scoped(async () => {
        const proxy = await FaultProxy.start(this.#plane);
        const contender = await startContender(name, proxy.dns, programs);
        return use(new Load(programs.generator, contender, clusterNames(this.#services)), proxy);
      });
    const shape = await withServer('CoreDNS', (load) => halfOfTopRate([load]));
    const samples = new Map<ContenderName, Sample[]>([
      ['truename', []],
      ['CoreDNS', []],
    ]);
    const times = new Map([...samples.keys()].map((name): [ContenderName, number[]] => [name, []]));
    for (let round = 0; round < rounds; round++) {
      for (const [name, own] of samples) {
        await withServer(name, async (load, proxy) => {
          await load.run(shape, FIRST_WARM_UP);
          const finished = expireWatches(proxy);
          const expiredAt = performance.now();
          const timed = waitFor(`${name}'s relist`, finished, {
            timeout: 1000 * RELIST_WINDOW * MAX_RELIST_WINDOWS,
          }).then(
            () => (performance.now() - expiredAt) / 1000,
            () => Number.POSITIVE_INFINITY,
          );
          const windows: Sample[] = [];
          while (!finished() && windows.length < MAX_RELIST_WINDOWS)
            windows.push(await load.run(shape, RELIST_WINDOW));
          times.get(name)?.push(await timed);
          own.push(windows.reduce((worst, sample) => (sample.p999 > worst.p999 ? sample : worst)));
        });
      }
    }
    results.latency(
      `Latency at ${shape.rate} queries a second, in the worst ${RELIST_WINDOW} s of a relist`,
      samples,
    );
    results.duration('A relist under that load', times);
  }
}

/** The servers take turns, and each is warmed up before its turn. */
export async function inRounds(
  loads: readonly Load[],
  shape: Shape,
  rounds: number,
  measure: (load: Load) => Promise<Sample>,
): Promise<Samples> {
  const samples = new Map(loads.map((load): [ContenderName, Sample[]] => [load.contender.name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const load of loads) {
      await load.run(shape, round === 0 ? FIRST_WARM_UP : WARM_UP);
      samples.get(load.contender.name)?.push(await measure(load));
    }
  }
  return samples;
}

/** At full speed whatever the shape, since at a low rate it takes minutes to compile the code and ask every name. */
async function warmUp(load: Load, shape: Shape): Promise<void> {
  for (let answers = 0, runs = 0; answers < WARM_UP_ANSWERS && runs < 10; runs++) {
    answers += (await load.run({ ...shape, rate: 0 }, FIRST_WARM_UP)).right;
  }
}

async function halfOfTopRate(loads: readonly Load[]): Promise<Shape> {
  const coredns = loads.find(({ contender }) => contender.name === 'CoreDNS') as Load;
  const rates: number[] = [];
  while (rates.length < 3) {
    const { right, seconds } = await coredns.run(SATURATING, 1);
    rates.push(right / seconds);
  }
  return { ...SATURATING, burst: 1, rate: Math.round(median(rates) / 200) * 100 };
}
