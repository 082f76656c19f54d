import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { listen } from '../../test/lab/listening.ts';
import { boundFunction } from './c-function.ts';
import { directSender, reopen, sharedInput } from './direct-stream.ts';
import { type Libc, loadLibc } from './libc.ts';
import { bindSocket, localAddressOf, socketAddress } from './native-socket.ts';

// Each of these has a slower way that gives the same answers, so no other test notices when Node changes.
const libc = loadLibc() as Libc;

async function connection() {
  const server = createServer({ pauseOnConnect: true });
  const client = connect(await listen(server, '127.0.0.1'), '127.0.0.1');
  const [accepted] = (await once(server, 'connection')) as [Socket];
  onTestFinished(() => void [client.destroy(), accepted.destroy()]);
  return { client, accepted };
}

test('the C library is at hand', () => {
  expect(libc).toBeTypeOf('object');
  expect(boundFunction('int getpid()')?.()).toBe(process.pid);
});

test('promises that a datagram settles run in the same turn, ahead of any immediate', async () => {
  const descriptor = bindSocket(libc, 'udp', { host: '127.0.0.1', port: 0, shared: false }, []);
  onTestFinished(() => void libc.close(descriptor));
  const self = socketAddress(libc, localAddressOf(libc, descriptor));
  libc.connect(descriptor, self, self.length);
  libc.send(descriptor, libc.addressOf(sharedInput.buffer), 1, 0);

  const order: string[] = [];
  const poller = libc.whenReadable(descriptor, () => {
    poller.close();
    setImmediate(() => order.push('immediate'));
    Promise.resolve().then(() => order.push('promise'));
  });
  await expect.poll(() => order).toEqual(['promise', 'immediate']);
});

test('a reply goes straight to the kernel', async () => {
  const { client, accepted } = await connection();
  expect(directSender(libc, accepted, Buffer.from('reply'))(5)).toBe(5);
  expect(String(await once(client, 'data'))).toBe('reply');
});

test('an accepted connection reads into the shared buffer', async () => {
  const { client, accepted } = await connection();
  let read = '';
  const socket = reopen(libc, accepted, (length) => {
    read += sharedInput.toString('latin1', 0, length);
  });
  onTestFinished(() => void socket?.destroy());
  client.write('query');
  await expect.poll(() => read).toBe('query');
});
