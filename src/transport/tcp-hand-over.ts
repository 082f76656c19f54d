import { once } from 'node:events';
import { connect, type Server, type Socket } from 'node:net';
import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import type { HostPort } from '../base/address.ts';
import type { Libc } from '../platform/libc.ts';
import { SocketOption } from '../platform/native-socket.ts';
import { isWildcard } from './channel.ts';

/**
 * Closing a listener resets the connections that wait in its queue or are still shaking hands, even if
 * another process shares the port. So a leaving process first has the kernel give every new connection
 * to the other one, with a one-instruction BPF program that returns a listener's position in the group.
 * Once that position is empty the kernel goes back to choosing by hash.
 */

const BPF_RETURN_CONSTANT = 0x06;
/** Real time, since it is the kernel and the clients that are waited for. */
const SETTLING_TIME = 40;
/** For clients that keep their connection after an answer, who must be ready to see it closed. */
const LINGER = 1000;
/** Each wait ends on an event, so that a process short of CPU hands over as surely. This only bounds it. */
const MAX_WAIT = 4000;

function steerTo(libc: Libc, descriptor: number, position: number): boolean {
  // One buffer holds the struct sock_fprog and, behind it, the instruction that it points to.
  const words = new Int32Array(new ArrayBuffer(24));
  new BigUint64Array(words.buffer).set([1n, BigInt(libc.addressOf(words.buffer) + 16)]);
  words.set([BPF_RETURN_CONSTANT, position], 4);
  const [level, option] = SocketOption.REUSE_PORT_PROGRAM;
  return libc.setsockopt(descriptor, level, option, words, 16) === 0;
}

/** Nothing tells a socket its own position, so it makes a connection and sees who accepts it. */
async function getsNewConnections(server: Server, { host, port }: HostPort): Promise<boolean> {
  const accepted = new Set<number | undefined>();
  const note = (socket: Socket): void => void accepted.add(socket.remotePort);
  // First, since the listener goes on with another socket object and closes this one.
  server.prependListener('connection', note);
  const signal = AbortSignal.timeout(MAX_WAIT);
  const probe = connect({ host: host === '' || isWildcard(host) ? '127.0.0.1' : host, port });
  let localPort: number | undefined;
  try {
    await once(probe, 'connect', { signal });
    localPort = probe.localPort;
    // Whoever accepts it answers our end with its own.
    await once(probe.resume().end(), 'close', { signal });
  } catch {
    // Then it was not this listener that took it.
  }
  probe.on('error', () => {}).destroy();
  server.off('connection', note);
  return localPort !== undefined && accepted.has(localPort);
}

/** Waits until the listener's queue is empty and every client has had the chance to ask. */
async function drain(
  server: Server,
  connections: ReadonlySet<{ readonly hasAsked: boolean }>,
): Promise<void> {
  let isQuiet = false;
  const note = (): void => {
    isQuiet = false;
  };
  server.on('connection', note);
  for (let waited = 0; waited < MAX_WAIT && server.listening; waited += SETTLING_TIME) {
    isQuiet = true;
    await pause(SETTLING_TIME);
    await nextTurn();
    const mayClose =
      waited < LINGER ? connections.size === 0 : [...connections].every(({ hasAsked }) => hasAsked);
    if (isQuiet && mayClose) break;
  }
  server.off('connection', note);
}

export interface SharedListener {
  readonly libc: Libc;
  readonly server: Server;
  readonly descriptor: number;
  readonly address: HostPort;
}

/** Resolves once the listener can close: another process takes its clients, or there is none that could. */
export async function handOver(
  { libc, server, descriptor, address }: SharedListener,
  connections: ReadonlySet<{ readonly hasAsked: boolean }>,
): Promise<void> {
  // The one that leaves is usually the older, in position 0.
  for (const position of [1, 0]) {
    if (!server.listening || !steerTo(libc, descriptor, position)) return;
    if (!(await getsNewConnections(server, address))) return drain(server, connections);
  }
}
