import { runDifferential } from '../test/differential/run.ts';
import { CURRENT_COREDNS } from '../test/lab/dns-server.ts';
import { CONTROL_PLANE } from '../test/lab/programs.ts';
import { range } from '../test/lab/waiting.ts';
import type { Scenario } from './scenario.ts';

const SETUPS = 120;

export default {
  title: 'over 100,000 generated queries to generated setups differ from CoreDNS only on purpose',
  needs: [...CONTROL_PLANE, ...CURRENT_COREDNS],
  onlyWhenNamed: true,
  async run(report): Promise<void> {
    const first = Number(process.env.TRUENAME_FIRST_SEED ?? 0);
    const { version, queries, explained, failures } = await runDifferential({
      coredns: CURRENT_COREDNS,
      seeds: range(SETUPS).map((index) => first + index),
      queriesPerSeed: 900,
      shrunkFailures: 1,
      onFailure: (text) => console.log(`\n${text}`),
    });
    report.note('CoreDNS', version);
    report.atLeast('queries', queries, 100_000);
    for (const [reason, count] of explained) report.note(reason, count);
    report.atMost(`setups, of ${SETUPS}, with a difference that no rule explains`, failures.length, 0);
  },
} satisfies Scenario;
