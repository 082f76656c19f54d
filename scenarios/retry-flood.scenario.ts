import { scoped } from '../test/lab/resources.ts';
import { silent } from '../test/support/mock-upstream.ts';
import type { Scenario } from './scenario.ts';
import {
  expectBoundedMemory,
  expectUnharmed,
  flood,
  startInFrontOf,
  upstreamThat,
} from './support/outside-names.ts';

/*
 * The incident: an upstream stopped answering, and Node.js pods retried without a pause. The node's
 * cache kept every query waiting, grew past its memory limit and was killed, which took the cluster's
 * own names down with it.
 */

const SECONDS = 15;
const RATE = 5000;
/** Between two runs of the same load, the collector's timing moves the peak by about this much. */
const RSS_NOISE = 5;

export default {
  title: '5,000 new names and 5,000 retries a second, then ten times that, against a silent upstream',
  needs: [],
  async run(report): Promise<void> {
    for (const options of ['', 'max_concurrent 1000']) {
      await scoped(async () => {
        const label = options || 'no max_concurrent';
        const server = await startInFrontOf([await upstreamThat(silent)], options);
        await expectUnharmed(report, label, server, async () => {
          const rate = await flood(server, { seconds: SECONDS, freshRate: RATE, retryRate: RATE });
          report.atLeast(`${label}: queries a second`, rate, 2 * RATE * 0.99);
        });

        const peak = server.process.peakRssMiB();
        const rate = await flood(server, { seconds: SECONDS, freshRate: 10 * RATE, retryRate: 10 * RATE });
        report.atLeast(`${label}, ten times: queries a second`, rate, 20 * RATE * 0.99);
        expectBoundedMemory(report, `${label}, ten times`, server);
        report.atMost(
          `${label}, ten times: growth of the peak`,
          server.process.peakRssMiB() - peak,
          RSS_NOISE,
          'MiB',
        );
      });
    }
  },
} satisfies Scenario;
