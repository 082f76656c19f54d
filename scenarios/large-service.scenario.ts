import { systemClock } from '../src/base/clock.ts';
import type { Slice } from '../src/cluster/objects.ts';
import { slim } from '../src/cluster/slim.ts';
import { ClusterStore } from '../src/cluster/store/store.ts';
import { slicesOfSeeded } from '../test/lab/seed.ts';
import { range } from '../test/lab/waiting.ts';
import { testRuntime } from '../test/support/test-runtime.ts';
import type { Scenario } from './scenario.ts';

const PODS = 5000;
const LOOKUPS = 200_000;
const ROUNDS = 5;

/** Lays the pods out in Services of this size, and gives a function that times a lookup in microseconds. */
function lookupTimer(podsPerService: number): () => number {
  const store = new ClusterStore(['endpointslices'], testRuntime(systemClock));
  const pods = range(PODS).map((index) => ({
    pod: `worker-${index}`,
    address: `10.64.${index >> 8}.${index & 0xff}`,
    serviceId: `job-${Math.floor(index / podsPerService)}.batch`,
  }));
  for (const job of range(PODS / podsPerService)) {
    const endpoints = pods.slice(job * podsPerService, (job + 1) * podsPerService);
    for (const slice of slicesOfSeeded({
      namespace: 'batch',
      name: `job-${job}`,
      clusterIP: undefined,
      endpoints,
    })) {
      store.upsert('endpointslices', slim('endpointslices', slice) as Slice);
    }
  }
  return () => {
    const before = process.cpuUsage();
    for (let done = 0; done < LOOKUPS; done += PODS) {
      for (const { serviceId, pod } of pods) {
        if (store.local.endpoints.named(serviceId, pod).length !== 1) throw new Error(`${pod} was not found`);
      }
    }
    const { user, system } = process.cpuUsage(before);
    return (user + system) / LOOKUPS;
  };
}

export default {
  title: 'finding one pod in the store costs the same in a Service of 5,000 as in one of five',
  needs: [],
  async run(report): Promise<void> {
    const [timeSmall, timeLarge] = [lookupTimer(5), lookupTimer(PODS)];
    const rounds = range(ROUNDS).map(() => ({ small: timeSmall(), large: timeLarge() }));
    const best = (size: 'small' | 'large'): number => Math.min(...rounds.map((round) => round[size]));
    report.note('in Services of five', best('small'), 'µs');
    report.atMost('in one Service', best('large'), 1.5 * best('small'), 'µs');
  },
} satisfies Scenario;
