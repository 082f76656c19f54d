import { lookUp } from '../test/lab/lookups.ts';
import { scoped } from '../test/lab/resources.ts';
import { waitFor } from '../test/lab/waiting.ts';
import { answering, type Script } from '../test/support/mock-upstream.ts';
import type { Report, Scenario } from './scenario.ts';
import {
  expectUnharmed,
  flood,
  percentWithin,
  startInFrontOf,
  timeLookups,
  upstreamThat,
} from './support/outside-names.ts';

const ADDRESS = '192.0.2.1';

const answeringAfter =
  (delay: number): Script =>
  (query) => ({ ...answering(ADDRESS)(query), delay });

/** One pod asks for far more than the upstream can deliver, and another for a few names. */
async function quietBesideFlooder(report: Report, options: string): Promise<void> {
  const server = await startInFrontOf([await upstreamThat(answeringAfter(700))], options);
  const label = options || 'no max_concurrent';
  const quiet = { rate: 50, name: (serial: number) => `quiet-${serial}.example.org`, expected: ADDRESS };
  await expectUnharmed(report, label, server, async () => {
    const times = await timeLookups(server, quiet, () =>
      flood(server, { seconds: 10, freshRate: 10_000, retryRate: 5000 }),
    );
    report.atLeast(`${label}: the quiet client's outside names`, percentWithin(times, 5000), 99, '%');
  });
  report.atLeast(
    `${label}: refusals`,
    await server.metric('coredns_dns_responses_total', { rcode: 'REFUSED' }),
    1,
  );
}

async function burst(report: Report): Promise<void> {
  const server = await startInFrontOf([await upstreamThat(answeringAfter(2000))]);
  await expectUnharmed(report, 'C32', server, () =>
    flood(server, { seconds: 30, freshRate: 10_000, retryRate: 0 }),
  );
  report.atLeast('refusals counted', await server.metric('truename_forward_overload_rejects_total'), 1);
  await waitFor(
    'the burst to drain',
    async () => (await server.metric('truename_forward_waiting_queries')) === 0,
  );
  report.equal('an outside name afterwards', await lookUp(server, 'after.example.net'), ADDRESS);
}

export default {
  title: 'one client floods a slow but live upstream, beside a quiet client',
  needs: [],
  async run(report): Promise<void> {
    for (const options of ['', 'max_concurrent 1000'])
      await scoped(() => quietBesideFlooder(report, options));
    await burst(report);
  },
} satisfies Scenario;
