import { setTimeout as sleep } from 'node:timers/promises';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { range } from '../test/lab/waiting.ts';
import type { Scenario } from './scenario.ts';
import { reportVerdicts } from './support/growing-job.ts';
import { INCIDENT_NEEDS, MpiJob, onBothServers } from './support/incident.ts';

const GAPS = [0, 20, 100, 200, 300];

export default {
  title: 'endpoints move between slices in two writes up to 300 ms apart, in either order',
  needs: INCIDENT_NEEDS,
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start();
    const verdicts = await onBothServers(async (command) => {
      const job = await MpiJob.start(cluster, command);
      const pods = range(100).map((index) => `worker-${index}`);
      const endpoints = pods.map((name) => job.newEndpoint(name));
      await job.writeSlice('left', endpoints);
      await job.caughtUp();

      // Long enough for a cache's entries to expire during a gap.
      return job.askForLivePods(pods, 1000, async () => {
        for (const gap of range(8).flatMap(() => GAPS)) {
          await job.writeSlice('left', []);
          await sleep(gap);
          await job.writeSlice('right', endpoints);

          await job.writeSlice('left', endpoints);
          await sleep(gap);
          await job.writeSlice('right', []);
        }
      });
    });
    reportVerdicts(report, verdicts);
  },
} satisfies Scenario;
