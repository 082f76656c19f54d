import { setTimeout as sleep } from 'node:timers/promises';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { type Pod, pod } from '../test/lab/objects.ts';
import { inParallel, range, waitFor } from '../test/lab/waiting.ts';
import type { Scenario } from './scenario.ts';
import { reportVerdicts } from './support/growing-job.ts';
import { INCIDENT_NEEDS, MpiJob, onBothServers } from './support/incident.ts';

const STEADY_PODS = 400;
const FLAPPING_PODS = 20;
const DURATION = 20_000;

export default {
  title: '400 pods behind a Service without ports, whose slices the real controller keeps reshuffling',
  needs: INCIDENT_NEEDS,
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start({ controllers: true });
    const labels = { job: 'mpi' };
    const verdicts = await onBothServers(async (command) => {
      const job = await MpiJob.start(cluster, command, labels);
      const create = (name: string): Promise<Pod> =>
        cluster.api.create(pod(job.namespace, name, [cluster.newPodAddress()], { labels }));
      const steady = range(STEADY_PODS).map((index) => `worker-${index}`);
      await inParallel(steady, 8, create);
      const flapping = await inParallel(range(FLAPPING_PODS), 8, (index) => create(`flapping-${index}`));
      await waitFor(
        'the controller to list every pod',
        async () => {
          const endpoints = (await cluster.api.slicesOf(job.namespace, 'job')).flatMap(
            (each) => each.endpoints ?? [],
          );
          const ready = endpoints.filter(({ conditions }) => conditions?.ready);
          return new Set(ready.map(({ targetRef }) => targetRef?.name)).size === STEADY_PODS + FLAPPING_PODS;
        },
        { interval: 250 },
      );
      await job.caughtUp();

      return job.askForLivePods(steady, 500, async () => {
        const end = performance.now() + DURATION;
        for (let ready = false; performance.now() < end; ready = !ready) {
          for (const each of flapping) await Promise.all([cluster.api.setReady(each, ready), sleep(50)]);
        }
      });
    });
    reportVerdicts(report, verdicts);
  },
} satisfies Scenario;
