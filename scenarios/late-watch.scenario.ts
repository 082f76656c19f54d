import { ControlPlane } from '../test/lab/control-plane.ts';
import type { Scenario } from './scenario.ts';
import { growBehindLateWatches, reportVerdicts } from './support/growing-job.ts';
import { INCIDENT_NEEDS, MpiJob, onBothServers } from './support/incident.ts';

export default {
  title: 'new pods are asked for while watches are 1 to 2 s late and reads are prompt',
  needs: INCIDENT_NEEDS,
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start();
    const verdicts = await onBothServers(async (command) =>
      growBehindLateWatches(await MpiJob.start(cluster, command)),
    );
    reportVerdicts(report, verdicts);
  },
} satisfies Scenario;
