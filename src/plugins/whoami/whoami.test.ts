import { expect, it } from 'vitest';
import { dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { address } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { startServer } from '../../../test/support/test-server.ts';
import { Flag } from '../../wire/constants.ts';

it.each([
  [false, '_udp'],
  [true, '_tcp'],
])('tells each client its own address and port (TCP: %s)', async (tcp, label) => {
  const server = await startServer('. {\nwhoami\n}');
  for (const from of ['127.0.0.2', '127.0.0.3']) {
    const reply = await server.ask('example.org', 'MX', { tcp, from });
    expect([rcodeOf(reply), reply.flags & Flag.AA, reply.answer]).toEqual(['NOERROR', Flag.AA, []]);
    expect(reply.additional[0]).toEqual(address('example.org', from, 0));
    expect(reply.additional[1].name).toBe(`${label}.example.org.`);
    expect(dataOf(reply.additional.slice(1))[0]).toMatch(/^0 0 \d{4,5} \.$/);
  }
});

it('answers for the root and for the longest name', async () => {
  const server = await startServer('. {\nwhoami\n}');
  expect((await server.ask('.')).additional.map(({ name }) => name)).toEqual(['.', '_udp.']);
  const longest = [63, 63, 63, 61].map((size) => 'a'.repeat(size)).join('.');
  expect(dataOf((await server.ask(longest)).additional)).toEqual(['127.0.0.1']);
});

it('is never served from the answer table', async () => {
  expect(await expectSameWithTableOnAndOff('. {\nwhoami\n}', { names: ['example.org'] })).toBe(0);
});
