import { ControlPlane } from '../test/lab/control-plane.ts';
import { lookUp } from '../test/lab/lookups.ts';
import { range } from '../test/lab/waiting.ts';
import type { Scenario } from './scenario.ts';
import { INCIDENT_NEEDS, MpiJob, onBothServers } from './support/incident.ts';

const PODS = 100;

export default {
  title: 'a name is asked before its pod exists, and again the moment a slice holds it',
  needs: INCIDENT_NEEDS,
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start();
    const { coredns, truename } = await onBothServers(async (command) => {
      const job = await MpiJob.start(cluster, command);
      const endpoints = range(PODS).map((index) => job.newEndpoint(`worker-${index}`));
      let deniedBefore = 0;
      let wrongAfter = 0;
      for (const [index, { addresses }] of endpoints.entries()) {
        const name = job.nameOf(`worker-${index}`);
        if ((await lookUp(job.server, name)) === 'NXDOMAIN') deniedBefore++;
        await job.writeSlice('job-0', endpoints.slice(0, index + 1));
        if ((await lookUp(job.server, name)) !== addresses[0]) wrongAfter++;
      }
      return { deniedBefore, wrongAfter };
    });
    report.atLeast(`CoreDNS: false denials of ${PODS} new pods`, coredns.wrongAfter, 1);
    report.equal('denied before they existed', truename.deniedBefore, PODS);
    report.atMost(`false denials of ${PODS} new pods`, truename.wrongAfter, 0);
  },
} satisfies Scenario;
