import { expect, it } from 'vitest';
import { planOf } from '../../../test/support/test-server.ts';
import { FORWARD_OPTIONS } from '../../plugins/forward/options.ts';
import { targetsOf } from '../../plugins/forward/sources.ts';
import { FindingList } from './findings.ts';
import { suggestRateLimits } from './upstream-quotas.ts';

/** The Corefile is only planned, which contacts nothing. */
async function adviceOn(lines: string): Promise<string[]> {
  const files = { 'resolv.conf': 'nameserver 172.31.0.2\n' };
  const { blocks } = await planOf(`. {\n${lines}\n}`, { files });
  const upstreams = blocks[0]
    .facts(FORWARD_OPTIONS)
    .flatMap((forward) => targetsOf(forward.sources, () => {}).map((target) => ({ target, forward })));
  const notes = new FindingList();
  suggestRateLimits(upstreams, notes);
  return notes.findings.map(({ text, remedy }) => `${text} > ${remedy}`);
}

it.each([
  ['169.254.169.253', /is Amazon's resolver/],
  ['fd00:ec2:0::253', /is Amazon's resolver/],
  ['10.0.0.2', /may be the resolver of an Amazon VPC/],
  ['resolv.conf', /^172.31.0.2:53 .*resolv.conf.* Amazon VPC/],
  ['168.63.129.16', /is Azure's resolver/],
])('suggests max_rate for %s, once', async (to, expected) => {
  const advice = await adviceOn(`forward a.example ${to}\nforward . ${to}`);
  expect(advice).toEqual([expect.stringMatching(expected)]);
  expect(advice[0]).toContain('"max_rate 1000"');
});

it.each([
  'forward . 10.0.0.3 192.0.2.2 172.32.0.2 10.0.0.2:5353 tls://10.0.0.2',
  'forward a.example 10.0.0.2\nforward . 10.0.0.2 {\nmax_rate 500\n}',
])('says nothing about %j', async (lines) => {
  expect(await adviceOn(lines)).toEqual([]);
});
