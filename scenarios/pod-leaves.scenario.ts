import { setTimeout as sleep } from 'node:timers/promises';
import { ControlPlane } from '../test/lab/control-plane.ts';
import { lookUp } from '../test/lab/lookups.ts';
import { type Endpoint, endpoint } from '../test/lab/objects.ts';
import { inParallel, range } from '../test/lab/waiting.ts';
import type { Scenario } from './scenario.ts';
import { INCIDENT_NEEDS, MpiJob, onBothServers, timeUntil } from './support/incident.ts';

const ROUNDS = 5;
const LIMIT = 7000;

export default {
  title: 'a pod is removed, or turns unready, or its address goes to another pod',
  needs: INCIDENT_NEEDS,
  async run(report): Promise<void> {
    const cluster = await ControlPlane.start();
    const { coredns, truename } = await onBothServers(async (command) => {
      const job = await MpiJob.start(cluster, command);

      /** The slowest of several pods, from the API server's acknowledgement to the denial. */
      async function timeToLeave(
        story: string,
        successors: (address: string, pod: string) => Endpoint[],
      ): Promise<number> {
        const times = await inParallel(range(ROUNDS), ROUNDS, async (round) => {
          const [name, address] = [`${story}-${round}`, cluster.newPodAddress()];
          await sleep(round * 150);
          await job.writeSlice(name, [endpoint(address, { pod: name })]);
          await job.caughtUp();
          if ((await lookUp(job.server, job.nameOf(name))) !== address)
            throw new Error(`${name} never resolved`);
          await job.writeSlice(name, successors(address, name));
          return timeUntil(job.server, [job.nameOf(name), 'A'], 'NXDOMAIN', LIMIT);
        });
        return Math.max(...times);
      }

      return {
        removed: await timeToLeave('removed', () => []),
        unready: await timeToLeave('unready', (address, pod) => [endpoint(address, { pod, ready: false })]),
        replaced: await timeToLeave('replaced', (address, pod) => [
          endpoint(address, { pod: `heir-of-${pod}` }),
        ]),
      };
    });
    report.atLeast('CoreDNS: an unready pod is served for', coredns.unready, 1000, 'ms');
    report.atLeast("CoreDNS: another pod's address is served for", coredns.replaced, 1000, 'ms');
    report.atMost('a removed pod is denied after', truename.removed, 3000, 'ms');
    report.atMost('an unready pod is denied after', truename.unready, 100, 'ms');
    report.atMost('a pod whose address was taken is denied after', truename.replaced, 100, 'ms');
  },
} satisfies Scenario;
