import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../test/support/free-port.ts';
import { loadLibc } from '../platform/libc.ts';
import { batchedLinks } from './batched-link.ts';
import { openPortableLink } from './datagram-link.ts';

const libc = loadLibc();
const kinds = [
  ['portable', openPortableLink],
  ...(typeof libc === 'string' ? [] : [['batched', batchedLinks(libc)]]),
];

async function bound(host: string) {
  const socket = createSocket(host.includes(':') ? 'udp6' : 'udp4');
  onTestFinished(() => void socket.close());
  await once(socket.bind(0, host), 'listening');
  return socket;
}

describe.each(kinds)('a %s link', (_, openLink) => {
  function open(host: string, port: number, source?: string) {
    const seen = [];
    const link = openLink({ host, port }, source, {
      receive: (bytes, start, end) => seen.push(Buffer.from(bytes.subarray(start, end)).toString()),
      fail: (error) => seen.push(error.code),
    });
    onTestFinished(() => link.close());
    return { link, seen };
  }

  test.each(['127.0.0.1', '::1'])(
    'keeps the datagrams of two links to %s apart and in order',
    async (host) => {
      const echo = await bound(host);
      echo.on('message', (bytes, peer) => echo.send(bytes, peer.port, peer.address));
      const links = [open(host, echo.address().port), open(host, echo.address().port)];
      const texts = (which: number) => Array.from({ length: 50 }, (_, index) => `${which}:${index}`);
      for (let index = 0; index < 50; index++) {
        for (const which of [0, 1]) links[which].link.send(Buffer.from(texts(which)[index]));
      }
      await expect.poll(() => links.map(({ seen }) => seen)).toEqual([texts(0), texts(1)]);
    },
  );

  test('hears only its peer', async () => {
    const [peer, stranger] = [await bound('127.0.0.1'), await bound('127.0.0.1')];
    const { link, seen } = open('127.0.0.1', peer.address().port, '127.0.0.9');
    link.send(Buffer.from('query'));
    const [, { address, port }] = await once(peer, 'message');
    await new Promise((sent) => stranger.send('forged', port, address, sent));
    peer.send('true', port, address);
    await expect.poll(() => seen).toEqual(['true']);
    expect([address, link.localAddress()]).toEqual(['127.0.0.9', { host: address, port }]);
  });

  test('reports a closed port, and a source that it cannot have, but never at once', async () => {
    const port = await freePort();
    const links = [open('127.0.0.1', port), open('127.0.0.1', port, '192.0.2.1')];
    for (const { link } of links) link.send(Buffer.from('query'));
    expect(links.flatMap(({ seen }) => seen)).toEqual([]);
    await expect.poll(() => links.map(({ seen }) => seen[0])).toEqual(['ECONNREFUSED', 'EADDRNOTAVAIL']);
  });
});
