import { expect, it } from 'vitest';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { forwardingBlock, startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { address, answering, silent, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile } from '../../../test/support/test-server.ts';
import { extendedError } from '../../chain/reply.ts';

it('fails a query at its deadline and says why, and the late reply still fills the cache', async () => {
  const { server, upstream, clock, asked, metric } = await startInFrontOf('cancel 20ms; cache', silent);
  const waiting = server.ask('example.org');
  await expect.poll(() => asked('example.org')).toBe(1);
  await clock.advance(20);
  const reply = await waiting;
  expect([rcodeOf(reply), reply.edns.options]).toEqual([
    'SERVFAIL',
    [extendedError(0, 'no answer within 20ms')],
  ]);

  upstream.queriesFor('example.org')[0].send({ answer: [address('example.org', '192.0.2.1')] });
  await expect.poll(() => metric('coredns_cache_entries')).toBe(1);
  expect(dataOf((await server.ask('example.org')).answer)).toEqual(['192.0.2.1']);
});

it('lets a reply through that comes just in time', async () => {
  const { server, clock, asked } = await startInFrontOf('cancel 20ms', (query) => ({
    ...answering()(query),
    delay: 19,
  }));
  const waiting = server.ask('example.org');
  await expect.poll(() => asked('example.org')).toBe(1);
  await clock.advance(19);
  expect(dataOf((await waiting).answer)).toEqual(['192.0.2.1']);
});

it.each(['0', '-1s', '5'])('refuses the timeout %s', async (timeout) => {
  expect((await checkCorefile(`. {\ncancel ${timeout}\n}`)).errors).toEqual([
    expect.stringContaining('give a duration'),
  ]);
});

it('answers the same with the answer table on and off', async () => {
  const corefile = forwardingBlock('cancel; cache', await startUpstream());
  expect(await expectSameWithTableOnAndOff(corefile, { names: ['example.org'] })).toBeGreaterThan(0);
});
