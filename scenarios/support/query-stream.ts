import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { decodeMessage } from '../../src/wire/decode.ts';
import { encodeMessage } from '../../src/wire/encode.ts';
import type { Message } from '../../src/wire/message.ts';
import type { DnsServer } from '../../test/lab/dns-server.ts';
import { makeQuery } from '../../test/support/dns-client.ts';

export interface Stream {
  /** Queries a second. They keep coming whether or not replies do. */
  readonly rate: number;
  name(serial: number): string;
  /** A unless given. */
  type?(serial: number): string;
  /** Left out, replies are only counted. */
  onReply?(reply: Message): void;
}

export interface StreamTotals {
  readonly sent: number;
  readonly answered: number;
  readonly seconds: number;
}

const TICK = 2;
const LAST_REPLIES = 1000;

/** Sends queries from one socket for as long as `work` takes. */
export async function whileAsking(
  server: DnsServer,
  { rate, name, type, onReply }: Stream,
  work: () => Promise<unknown>,
): Promise<StreamTotals> {
  const socket = createSocket({ type: 'udp4', recvBufferSize: 4 << 20 });
  server.reach(() => socket.connect(server.address.port, server.address.host));
  await once(socket, 'connect');
  let sent = 0;
  let answered = 0;
  socket.on('message', (bytes) => {
    answered++;
    onReply?.(decodeMessage(bytes));
  });
  // A refused query shows as one that was not answered.
  socket.on('error', () => {});

  const start = performance.now();
  const elapsedSeconds = (): number => (performance.now() - start) / 1000;
  const timer = setInterval(() => {
    // After a stall it catches up at a few times the rate, not in one burst that no socket could hold.
    const due = Math.min(elapsedSeconds() * rate, sent + Math.max(4, rate / 100));
    for (; sent < due; sent++)
      socket.send(encodeMessage(makeQuery(name(sent), type?.(sent) ?? 'A', { id: sent & 0xffff })));
  }, TICK);
  try {
    await work().finally(() => clearInterval(timer));
    const seconds = elapsedSeconds();
    for (let waited = 0; answered < sent && waited < LAST_REPLIES; waited += 20) await sleep(20);
    return { sent, answered, seconds };
  } finally {
    socket.close();
  }
}
