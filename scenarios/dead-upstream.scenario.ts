import { setTimeout as sleep } from 'node:timers/promises';
import type { DnsServer } from '../test/lab/dns-server.ts';
import { scoped } from '../test/lab/resources.ts';
import { waitFor } from '../test/lab/waiting.ts';
import { answering, denying, silent } from '../test/support/mock-upstream.ts';
import { percentile, type Report, type Scenario } from './scenario.ts';
import { startInFrontOf, timeLookups, upstreamThat } from './support/outside-names.ts';

const ADDRESS = '192.0.2.1';

let phase = 0;

function askFreshNames(server: DnsServer, work: () => Promise<unknown>): Promise<number[]> {
  const zone = `phase-${phase++}.example.net`;
  return timeLookups(
    server,
    { rate: 100, name: (serial) => `host-${serial}.${zone}`, expected: ADDRESS },
    work,
  );
}

const failures = (times: readonly number[]): number => times.filter((time) => !Number.isFinite(time)).length;

async function firstOfTwoDies(report: Report, policy: string): Promise<void> {
  const dying = await upstreamThat(answering(ADDRESS));
  const server = await startInFrontOf([dying, await upstreamThat(answering(ADDRESS))], `policy ${policy}`);
  const healthy = await askFreshNames(server, () => sleep(3000));

  dying.script = silent;
  const diedAt = performance.now();
  const unknown = await askFreshNames(server, async () => {
    await waitFor('it to be marked down', () => server.metric('truename_forward_upstream_down'), {
      interval: 100,
    });
    report.note(`${policy}: known to be down after`, performance.now() - diedAt, 'ms');
    // Lookups that began before then may wait out its timeout.
    await sleep(1500);
  });
  const known = await askFreshNames(server, () => sleep(3000));
  report.atMost(
    `${policy}: failed lookups of ${unknown.length + known.length}`,
    failures([...unknown, ...known]),
    0,
  );
  report.note(`${policy}: p99 until it is known`, percentile(unknown, 0.99), 'ms');
  report.atMost(
    `${policy}: added at p99 once it is known`,
    percentile(known, 0.99) - percentile(healthy, 0.99),
    50,
    'ms',
  );
}

async function slowPrivateResolver(report: Report): Promise<void> {
  let turn = 0;
  const slow = await upstreamThat((query) => ({ ...answering(ADDRESS)(query), delay: (turn++ * 37) % 1700 }));
  const server = await startInFrontOf([slow, await upstreamThat(denying)], 'policy sequential');
  const times = await askFreshNames(server, () => sleep(6000));
  // The last second's lookups may still be under way when counting ends.
  const settled = times.slice(0, -100);
  report.atMost(
    `a private resolver that takes up to 1.7 s: lookups of ${settled.length} lost`,
    failures(settled),
    0,
  );
  report.atLeast('hedges that were held back', await server.metric('truename_forward_hedges_total'), 1);
}

export default {
  title: 'one of two upstreams falls silent under each policy, or is merely slow under `sequential`',
  needs: [],
  async run(report): Promise<void> {
    for (const policy of ['random', 'round_robin', 'sequential'])
      await scoped(() => firstOfTwoDies(report, policy));
    await slowPrivateResolver(report);
  },
} satisfies Scenario;
