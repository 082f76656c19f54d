import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

/** Below the kernel's ephemeral range, so no client socket takes the port before the server does. */
const FIRST_PORT = 11_000;
const END_PORT = 32_000;

const handedOut = new Set<number>();

async function isFree(port: number): Promise<boolean> {
  const tcp = createServer().listen(port, '127.0.0.1');
  const udp = createSocket('udp4').bind(port, '127.0.0.1');
  const results = await Promise.allSettled([once(tcp, 'listening'), once(udp, 'listening')]);
  await Promise.all([new Promise((done) => tcp.close(done)), new Promise<void>((done) => udp.close(done))]);
  return results.every(({ status }) => status === 'fulfilled');
}

/** A port that is free for both UDP and TCP. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(FIRST_PORT, END_PORT);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await isFree(port)) return port;
  }
}
