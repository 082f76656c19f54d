import { expect, it } from 'vitest';
import { forwardingBlock, startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { address, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile } from '../../../test/support/test-server.ts';
import { Flag } from '../../wire/constants.ts';

/** About 16 bytes for each address. */
const addresses = (count) => (query) => ({
  answer: Array.from({ length: count }, (_, n) => address(query.name, `192.0.2.${n}`)),
});

it.each([
  ['bufsize', 100, { edns: 4096 }, 1232],
  ['bufsize 512', 50, { edns: 4096 }, 512],
  ['bufsize 4096', 50, { edns: 600 }, 600],
  ['bufsize 4096', 50, { edns: false }, 512],
])('"%s" cuts %i addresses for %j to %i bytes, but not over TCP', async (directive, count, client, limit) => {
  const { server } = await startInFrontOf(`${directive}; cache`, addresses(count));
  for (let round = 0; round < 3; round++) {
    const reply = await server.ask('example.org', 'A', client);
    expect(reply.flags & Flag.TC).toBe(Flag.TC);
    expect(reply.size).toBeLessThanOrEqual(limit);
    expect((await server.ask('example.org', 'A', { ...client, tcp: true })).answer).toHaveLength(count);
  }
});

it('leaves a reply that fits alone', async () => {
  const { server } = await startInFrontOf('bufsize', addresses(50));
  expect((await server.ask('example.org', 'A', { edns: 4096 })).answer).toHaveLength(50);
});

it.each(['511', '4097', 'big'])('refuses the size %s', async (size) => {
  expect((await checkCorefile(`. {\nbufsize ${size}\n}`)).errors).toEqual([
    expect.stringContaining('from 512 to 4096'),
  ]);
});

it('answers the same with the answer table on and off', async () => {
  const corefile = forwardingBlock('bufsize 700; cache', await startUpstream(addresses(50)));
  expect(
    await expectSameWithTableOnAndOff(corefile, { names: ['example.org'], types: ['A'] }),
  ).toBeGreaterThan(0);
});
