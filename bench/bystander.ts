import { ControlPlane } from '../test/lab/control-plane.ts';
import { headlessService } from '../test/lab/objects.ts';
import { scoped } from '../test/lab/resources.ts';
import {
  planCluster,
  type SeededService,
  seedCluster,
  slicesOfSeeded,
  writeToEtcd,
} from '../test/lab/seed.ts';
import { startChurnAmong } from './churn.ts';
import { type ContenderName, startContender } from './contenders.ts';
import { Load, type Sample, type Shape } from './load.ts';
import { clusterNames, costlyQuestions } from './questions.ts';
import { median, printTable, spread } from './results.ts';
import type { Settings } from './settings.ts';

const ENDPOINTS = 20_000;
const SLICE_CHANGES = 20;
const COSTLY: Shape = { protocol: 'udp', sockets: 4, burst: 1, window: 0, rate: 300 };
const BYSTANDERS: Readonly<Record<string, Shape>> = {
  UDP: { protocol: 'udp', sockets: 4, burst: 1, window: 0, rate: 100 },
  'TCP, a connection each': {
    protocol: 'tcp',
    sockets: 64,
    burst: 1,
    window: 0,
    rate: 100,
    perConnection: 1,
  },
};
/** Microseconds. */
const P99_LIMIT = 20_000;
const TITLE = `A bystander, beside ${COSTLY.rate} questions and ${SLICE_CHANGES} slice changes a second under ${ENDPOINTS} endpoints`;

/** The bystander has the same address as the costly client, and asks for names that nobody has asked for yet. */
export async function measureBystander({ programs, results, rounds, seconds }: Settings): Promise<void> {
  const plane = await ControlPlane.start();
  const services = await seedCluster(plane, { services: 5556, endpoints: 0 });
  const [planned] = planCluster({ services: 1, endpoints: ENDPOINTS }) as [SeededService];
  const large = { ...planned, name: 'large', clusterIP: undefined };
  const slices = slicesOfSeeded(large);
  await writeToEtcd(plane, [headlessService(large.namespace, large.name), ...slices]);

  const lines: string[][] = [];
  for (const name of ['truename', 'CoreDNS'] satisfies ContenderName[]) {
    await scoped(async () => {
      const contender = await startContender(name, plane.dns, programs);
      const costly = new Load(programs.generator, contender, costlyQuestions(large));
      const others = Object.entries(BYSTANDERS).map(([title, shape], index) => {
        const questions = clusterNames(services).filter((_, position) => position % 2 === index);
        return {
          title,
          shape,
          load: new Load(programs.generator, contender, questions),
          samples: [] as Sample[],
        };
      });
      const stopChurn = startChurnAmong(plane, slices.length, (index) => slices[index], SLICE_CHANGES);
      for (let round = 0; round < rounds; round++) {
        const asking = others.map(async ({ load, shape, samples }) =>
          samples.push(await load.run(shape, seconds)),
        );
        await Promise.all([costly.run(COSTLY, seconds), ...asking]);
      }
      await stopChurn();
      for (const { title, samples } of others) {
        const p99s = samples.map(({ p99 }) => p99);
        const verdict =
          name === 'truename'
            ? `${P99_LIMIT} ${results.judge(`Bystander over ${title}`, median(p99s) < P99_LIMIT)}`
            : '';
        lines.push([
          name,
          title,
          spread(p99s),
          results.faults(`Bystander over ${title}`, name, samples),
          verdict,
        ]);
      }
    });
  }
  printTable(TITLE, ['', '', 'p99 µs', 'wrong, lost', 'target'], lines);
}
