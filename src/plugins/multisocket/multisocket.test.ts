import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../../../test/lab/waiting.ts';
import { dataOf, makeQuery } from '../../../test/support/dns-client.ts';
import { checkCorefile, startServer, type TestServer } from '../../../test/support/test-server.ts';
import { decodeMessage } from '../../wire/decode.ts';
import { encodeMessage } from '../../wire/encode.ts';

const BURST = 150;
const corefile = (threads: number) => `. {
  multisocket ${threads}
  template IN A {
    match ^(?P<n>[0-9]+)[.]test[.]$
    answer "{{ .Name }} 60 A 10.0.0.{{ .Group.n }}"
  }
}`;
const RIGHT = range(BURST).map((id) => `127.0.0.9 10.0.0.${id}`);

/** All are sent before the server reads one. Gives who answered each, and what. */
async function burst(server: TestServer, meanwhile = async () => {}): Promise<string[]> {
  const socket = createSocket({ type: 'udp4', recvBufferSize: 1 << 20 });
  onTestFinished(() => void socket.close());
  socket.connect(server.address.port, '127.0.0.9');
  await once(socket, 'connect');
  const replies: string[] = [];
  socket.on('message', (bytes, { address }) => {
    const { id, answer } = decodeMessage(bytes);
    replies[id] = `${address} ${dataOf(answer)}`;
  });
  for (const id of range(BURST)) socket.send(encodeMessage({ ...makeQuery(`${id}.test`), id }));
  await meanwhile();
  await expect.poll(() => Object.keys(replies).length).toBe(BURST);
  return replies;
}

const byWorkers = (server: TestServer) => server.runtime.metric('truename_worker_replies_total');

test.each([1, 2, 4])(
  'with %i threads, each query of a burst gets its own reply from the address asked',
  async (threads) => {
    const server = await startServer(corefile(threads));
    for (const _ of range(5)) expect(await burst(server)).toEqual(RIGHT);
    expect(server.runtime.metric('truename_workers')).toBe(threads - 1);
    await expect.poll(() => byWorkers(server) > 0).toBe(threads > 1);
  },
);

test('single queries wake no worker', async () => {
  const server = await startServer(corefile(2));
  for (const id of range(30))
    expect(dataOf((await server.ask(`${id}.test`)).answer)).toEqual([`10.0.0.${id}`]);
  expect(byWorkers(server)).toBe(0);
});

test('a reload changes the number of workers, and a shutdown loses none of their replies', async () => {
  const server = await startServer(corefile(1));
  expect(await burst(server, async () => void (await server.reload(corefile(3))))).toEqual(RIGHT);
  expect(server.runtime.metric('truename_workers')).toBe(2);
  await burst(server);
  const shutDown = async () => {
    await new Promise(setImmediate);
    await server.server.shutDown();
  };
  expect(await burst(server, shutDown)).toEqual(RIGHT);
});

test('a number that cannot be used is cut, with a warning', async () => {
  expect(await checkCorefile('. {\n multisocket 64\n whoami\n}')).toEqual({
    errors: [],
    warnings: [expect.stringMatching(/Corefile:2.*using 4 of 64 threads/)],
  });
  expect(await checkCorefile('. {\n multisocket\n whoami\n}')).toEqual({ errors: [], warnings: [] });
});

test.each(['0', '-1', 'many', '1 2', '2 {\n tcp\n}', '2\n multisocket 3'])(
  'multisocket %j is refused',
  async (rest) => {
    const { errors } = await checkCorefile(`. {\n multisocket ${rest}\n}`);
    expect(errors).toEqual([expect.stringContaining('multisocket')]);
  },
);
