import { scoped } from '../test/lab/resources.ts';
import { answering } from '../test/support/mock-upstream.ts';
import { percentile, type Scenario } from './scenario.ts';
import {
  expectBoundedMemory,
  flood,
  percentWithin,
  startInFrontOf,
  timeLookups,
  upstreamThat,
} from './support/outside-names.ts';

/*
 * The incident: one pod asked for more outside names than the cloud's resolver allows a machine, and the
 * resolver dropped the packets of all pods alike.
 */

const MAX_RATE = 1000;
const SECONDS = 10;
const QUIET_RATE = 50;
const ADDRESS = '192.0.2.1';

function mostInASecond(times: readonly number[]): number {
  let first = 0;
  return times.reduce((most, time, index) => {
    while (time - (times[first] as number) >= 1000) first++;
    return Math.max(most, index - first + 1);
  }, 0);
}

export default {
  title: 'a flood at ten times max_rate never exceeds it upstream, and spares a quiet client',
  needs: [],
  async run(report): Promise<void> {
    for (const [label, options, dropsFlood] of [
      ['UDP', '', false],
      ['UDP, with the flood unanswered', '', true],
      ['TCP', 'force_tcp', false],
    ] as const) {
      await scoped(async () => {
        const arrivals: number[] = [];
        const upstream = await upstreamThat((query) => {
          arrivals.push(performance.now());
          return dropsFlood && query.name.startsWith('host-') ? undefined : answering(ADDRESS)(query);
        });
        const server = await startInFrontOf([upstream], `max_rate ${MAX_RATE}\n${options}`);
        const quiet = {
          rate: QUIET_RATE,
          name: (serial: number) => `quiet-${serial}.example.org.`,
          expected: ADDRESS,
        };
        const times = await timeLookups(server, quiet, async () => {
          const rate = await flood(server, { seconds: SECONDS, freshRate: 10 * MAX_RATE, retryRate: 0 });
          report.atLeast(`${label}: queries a second`, rate, 10 * MAX_RATE * 0.99);
        });
        report.atMost(`${label}: most packets upstream in a second`, mostInASecond(arrivals), MAX_RATE);
        report.atLeast(`${label}: packets upstream`, arrivals.length, 0.8 * MAX_RATE * SECONDS);
        report.atLeast(`${label}: quiet lookups within 1 s`, percentWithin(times, 1000), 99, '%');
        report.note(`${label}: their p99`, percentile(times, 0.99), 'ms');
        expectBoundedMemory(report, label, server);
      });
    }
  },
} satisfies Scenario;
