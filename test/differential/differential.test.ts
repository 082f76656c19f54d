import { expect, test } from 'vitest';
import { draw } from '../generators/choices.ts';
import { queries } from '../generators/queries.ts';
import { setups } from '../generators/setups.ts';
import { CURRENT_COREDNS } from '../lab/dns-server.ts';
import { CONTROL_PLANE } from '../lab/programs.ts';
import { describeWith } from '../lab/suite.ts';
import { range } from '../lab/waiting.ts';
import { runDifferential } from './run.ts';
import { shrink } from './shrink.ts';

describeWith([...CONTROL_PLANE, ...CURRENT_COREDNS], 'beside CoreDNS', () => {
  test('generated setups and queries show only deliberate differences', { timeout: 900_000 }, async () => {
    const plan = { coredns: CURRENT_COREDNS, seeds: range(12), queriesPerSeed: 250, shrunkFailures: 1 };
    const findings = await runDifferential(plan);
    expect(findings.failures.join('\n\n')).toBe('');
    expect(findings.queries).toBeGreaterThan(2000);
  });
});

test('a failing trial shrinks to the parts that it needs', async () => {
  const trial = { setup: draw(setups, 1), queries: draw(queries(50), 1) };
  const block = trial.setup.blocks.at(-1);
  const [directive, object, query] = [block.directives[1], trial.setup.objects[3], trial.queries[20]];
  const small = await shrink(
    trial,
    async ({ setup, queries: asked }) =>
      setup.blocks.some(({ directives }) => directives.includes(directive)) &&
      setup.objects.includes(object) &&
      asked.includes(query),
  );
  expect(small).toEqual({
    setup: {
      blocks: [{ keys: block.keys, directives: [directive] }],
      objects: [object],
      upstream: [],
      zone: [],
      hosts: [],
    },
    queries: [query],
  });
});
