import { ControlPlane } from '../test/lab/control-plane.ts';
import { TRUENAME } from '../test/lab/dns-server.ts';
import { scoped } from '../test/lab/resources.ts';
import type { Scenario } from './scenario.ts';
import { growBehindLateWatches, reportVerdicts } from './support/growing-job.ts';
import { INCIDENT_NEEDS, MpiJob, onBothServers } from './support/incident.ts';

/** As when the API server's cache, which serves both, is behind. */
const SLOW_READ = 1500;

export default {
  title: 'new pods are asked for while watches are 1 to 2 s late and reads are prompt, or as late',
  needs: INCIDENT_NEEDS,
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start();
    const verdicts = await onBothServers(async (command) =>
      growBehindLateWatches(await MpiJob.start(cluster, command)),
    );
    reportVerdicts(report, verdicts);

    const starts = {
      directly: () => MpiJob.start(cluster, TRUENAME),
      relayed: () => MpiJob.startBehindRelay(cluster),
    };
    for (const [how, start] of Object.entries(starts)) {
      const { denied, failed, answered, sent } = await scoped(async () => {
        const job = await start();
        job.proxy.inject(({ isWatch }) => !isWatch, { delay: SLOW_READ }, Number.POSITIVE_INFINITY);
        return growBehindLateWatches(job);
      });
      report.atMost(`slow reads, ${how}: false denials in ${answered} lookups`, denied - failed, 0);
      report.note(`slow reads, ${how}: SERVFAIL`, failed);
      report.atLeast(`slow reads, ${how}: lookups answered`, (100 * answered) / sent, 99.9, '%');
    }
  },
} satisfies Scenario;
