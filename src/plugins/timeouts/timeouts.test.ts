import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, it } from 'vitest';
import { makeQuery } from '../../../test/support/dns-client.ts';
import { ManualClock } from '../../../test/support/manual-clock.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile, startServer } from '../../../test/support/test-server.ts';
import { encodeMessage } from '../../wire/encode.ts';
import { framed } from '../../wire/frames.ts';

const block = (options) => `. {\ntimeouts {\n${options}\n}\nlocal\n}`;
const QUERY = framed(encodeMessage(makeQuery('localhost')));

async function connectUnder(options) {
  const clock = new ManualClock();
  const server = await startServer(block(options), { clock });
  const socket = connect(server.address).resume();
  const closed = once(socket, 'close');
  await once(socket, 'connect');
  // Once a later connection is answered, the server has accepted this one.
  await server.ask('localhost', 'A', { tcp: true });
  const exchange = () => {
    socket.write(QUERY);
    return Promise.race([once(socket, 'data').then(() => 'answered'), closed.then(() => 'closed')]);
  };
  return { clock, closed, exchange };
}

it('waits as long as "read" says for the first query, and as "idle" says for the next', async () => {
  const { clock, closed, exchange } = await connectUnder('read 30\nidle 2m');
  await clock.advance(29_000);
  expect(await exchange()).toBe('answered');
  await clock.advance(119_000);
  expect(await exchange()).toBe('answered');
  await clock.advance(122_000);
  await closed;
});

it('closes a connection after "maxtcpqueries"', async () => {
  const { closed, exchange } = await connectUnder('maxtcpqueries 2');
  expect([await exchange(), await exchange()]).toEqual(['answered', 'answered']);
  await closed;
});

it.each([
  ['', 'it sets nothing'],
  ['read 500ms', 'from 1s to 24h'],
  ['write 25h', 'from 1s to 24h'],
  ['idle', 'too few arguments'],
  ['maxtcpqueries 0', '-1 for no limit'],
])('refuses %j', async (option, problem) => {
  expect((await checkCorefile(block(option))).errors).toEqual([expect.stringContaining(problem)]);
});

it('answers the same with the answer table on and off', async () => {
  expect(
    await expectSameWithTableOnAndOff(block('write 1m\nmaxtcpqueries -1'), { names: ['localhost'] }),
  ).toBeGreaterThan(0);
});
