import { expect, it } from 'vitest';
import { forwardingBlock, startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile } from '../../../test/support/test-server.ts';
import { Flag } from '../../wire/constants.ts';

const BITS = Flag.AA | Flag.RA | Flag.RD;

it.each([
  ['set aa', Flag.AA | Flag.RA | Flag.RD],
  ['response clear RA rd', 0],
  ['set aa; clear aa ra; response set ra', Flag.RA | Flag.RD],
  ['query clear rd', Flag.RA],
  ['query clear rd; response set rd', Flag.RA | Flag.RD],
])('"%s" shapes misses and hits alike', async (rules, flags) => {
  const { server, upstream } = await startInFrontOf(`cache; header { ${rules} }`);
  for (let round = 0; round < 3; round++) expect((await server.ask('example.org')).flags & BITS).toBe(flags);
  expect(upstream.queriesFor('example.org')[0].message.flags & Flag.RD).toBe(
    rules.includes('query') ? 0 : Flag.RD,
  );
});

it.each([
  ['', 'it has no rules'],
  ['set', 'names no flag'],
  ['set tc', 'one of aa, ra, rd'],
  ['response toggle aa', 'one of set, clear'],
])('refuses %j', async (rule, problem) => {
  expect((await checkCorefile(`. {\nheader {\n${rule}\n}\n}`)).errors).toEqual([
    expect.stringContaining(problem),
  ]);
});

it('warns of flags that mean nothing in a query', async () => {
  expect((await checkCorefile('. {\nheader {\nquery set aa\n}\n}')).warnings).toContainEqual(
    expect.stringContaining('mean nothing in a query'),
  );
});

it('answers the same with the answer table on and off', async () => {
  const corefile = forwardingBlock('cache; header { query set rd; set aa; clear ra }', await startUpstream());
  expect(
    await expectSameWithTableOnAndOff(corefile, { names: ['example.org'], maxPause: 300 }),
  ).toBeGreaterThan(0);
});
