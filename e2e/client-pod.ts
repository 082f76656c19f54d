import { createSocket } from 'node:dgram';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';

/*
 * Runs alone in a pod, so it imports nothing of the project. It connects to HOST PORT, and for each line
 * "ID udp|tcp SERVER QUERY" sends the query once from a new socket. It writes back "ID reply REPLY" or
 * "ID error CAUSE". Messages are in hex.
 */

/** Long enough to tell a lost query from one that waits for the emulated CPU. */
const TIMEOUT = 15_000;

type Settle = (kind: 'reply' | 'error', text: string) => void;

function overUdp(server: string, query: Buffer, settle: Settle): () => void {
  const socket = createSocket('udp4');
  socket.on('error', (error: NodeJS.ErrnoException) => settle('error', error.code ?? 'unknown'));
  socket.on('message', (reply) => settle('reply', reply.toString('hex')));
  socket.connect(53, server, () => socket.send(query));
  return () => socket.close();
}

function overTcp(server: string, query: Buffer, settle: Settle): () => void {
  const socket = connect(53, server);
  let received = Buffer.alloc(0);
  socket.on('error', (error: NodeJS.ErrnoException) => settle('error', error.code ?? 'unknown'));
  socket.on('end', () => settle('error', 'closed'));
  socket.on('data', (chunk) => {
    received = Buffer.concat([received, chunk]);
    const isWhole = received.length >= 2 && received.length >= 2 + received.readUInt16BE(0);
    if (isWhole) settle('reply', received.toString('hex', 2));
  });
  socket.write(Buffer.concat([Buffer.of(query.length >> 8, query.length & 0xff), query]));
  return () => socket.destroy();
}

const control = connect({ host: process.argv[2], port: Number(process.argv[3]), noDelay: true });

createInterface({ input: control }).on('line', (line) => {
  const [id, protocol, server = '', query = ''] = line.split(' ');
  let isSettled = false;
  const settle: Settle = (kind, text) => {
    if (isSettled) return;
    isSettled = true;
    clearTimeout(timer);
    close();
    control.write(`${id} ${kind} ${text}\n`);
  };
  // A reply that came while this process had no CPU is read before the verdict.
  const timer = setTimeout(() => setImmediate(settle, 'error', 'timeout'), TIMEOUT);
  const close = (protocol === 'tcp' ? overTcp : overUdp)(server, Buffer.from(query, 'hex'), settle);
});
