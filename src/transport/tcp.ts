import { createServer, Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Server as TlsServer } from 'node:tls';
import type { Runtime } from '../base/runtime.ts';
import type { ListenerTls, TcpLimits } from '../chain/plugin.ts';
import { reopen, sharedInput } from '../platform/direct-stream.ts';
import type { Libc } from '../platform/libc.ts';
import { acceptSocket } from '../platform/native-socket.ts';
import type { Binding, Listener, Receiver } from './channel.ts';
import type { ConnectionPool } from './connection-pool.ts';
import type { Scheduler } from './scheduler.ts';
import { listenStream } from './stream-socket.ts';
import { type ConnectionOwner, TcpConnection } from './tcp-connection.ts';
import { handOver, type SharedListener } from './tcp-hand-over.ts';

export const DEFAULT_TCP_LIMITS: TcpLimits = {
  readTimeout: 3000,
  writeTimeout: 5000,
  idleTimeout: 10_000,
  maxQueries: Number.POSITIVE_INFINITY,
};

/** Node accepts one connection in each turn of the event loop, which is too few when turns are full. */
const ACCEPTS_PER_TURN = 16;

const keyOf = (socket: Socket): string =>
  `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

/** Serves DNS over TCP or TLS on one port. Its limits and certificates can change while it listens. */
export class TcpListener implements Listener {
  limits: TcpLimits = DEFAULT_TCP_LIMITS;
  readonly #runtime: Runtime;
  readonly #pool: ConnectionPool;
  readonly #owner: ConnectionOwner;
  readonly #connections = new Set<TcpConnection>();
  /** Node does not say which socket a TLS stream came from, so they are matched by their addresses. */
  readonly #handshakes = new Map<string, TcpConnection>();
  readonly #server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => this.#accept(socket));
  #libc: Libc | undefined;
  #isAcceptingMore = false;
  #tls: TlsServer | undefined;
  #shared: SharedListener | undefined;

  constructor(receiver: Receiver, scheduler: Scheduler, pool: ConnectionPool, runtime: Runtime) {
    this.#runtime = runtime;
    this.#pool = pool;
    this.#owner = {
      receiver,
      scheduler,
      clock: runtime.clock,
      limits: () => this.limits,
      noteBuffered: (connection, bytes) => pool.noteBuffered(connection, bytes),
      forget: (connection) => {
        this.#connections.delete(connection);
        pool.remove(connection);
      },
    };
  }

  async listen(libc: Libc | undefined, binding: Binding): Promise<void> {
    this.#libc = libc;
    const descriptor = await listenStream(libc, this.#server, binding);
    if (libc && descriptor !== undefined) {
      this.#server.on('connection', () => this.#acceptMore(libc, descriptor));
      if (binding.handsOver) this.#shared = { libc, server: this.#server, descriptor, address: binding };
    }
    this.#server.on('error', (error) =>
      this.#runtime.log.debug(`cannot accept a connection: ${error.message}`),
    );
  }

  /** Applies to connections made from now on. */
  setTls(options: ListenerTls | undefined): void {
    this.#tls = undefined;
    if (!options) return;
    const { createServer: createTlsServer } = process.getBuiltinModule('node:tls');
    this.#tls = createTlsServer({ minVersion: 'TLSv1.2', ...options, allowHalfOpen: true }, (stream) => {
      const connection = this.#handshakes.get(keyOf(stream));
      if (connection && (options.admits?.(stream) ?? true)) connection.serve(stream);
      else stream.destroy();
    });
  }

  async stopReceiving(): Promise<void> {
    if (this.#shared && this.#server.listening) await handOver(this.#shared, this.#connections);
    // One turn accepts the connections that are waiting, and the next reads their queries.
    await nextTurn();
    await nextTurn();
    this.#server.close();
    await nextTurn();
    for (const connection of this.#connections) connection.finish();
  }

  close(): void {
    this.#server.close();
    for (const connection of this.#connections) connection.destroy();
  }

  /** Near the limit on connections, the others are better off waiting in the kernel. */
  #acceptMore(libc: Libc, listener: number): void {
    if (this.#isAcceptingMore) return;
    this.#isAcceptingMore = true;
    for (let count = 1; count < ACCEPTS_PER_TURN && !this.#pool.isCrowded; count++) {
      const fd = acceptSocket(libc, listener);
      if (fd < 0) break;
      const socket = new Socket({ fd, readable: true, writable: true, allowHalfOpen: true });
      this.#server.emit('connection', socket.setNoDelay());
    }
    this.#isAcceptingMore = false;
  }

  #accept(accepted: Socket): void {
    const libc = this.#tls ? undefined : this.#libc;
    const socket =
      (libc && reopen(libc, accepted, (length) => connection.take(sharedInput, length))) ?? accepted;
    const connection: TcpConnection = new TcpConnection(socket, this.#owner, this.#libc);
    this.#connections.add(connection);
    this.#pool.add(connection, this.#tls !== undefined);
    if (!this.#tls) {
      connection.serve(socket);
      return;
    }
    const key = keyOf(socket);
    this.#handshakes.set(key, connection);
    socket.once('close', () => this.#handshakes.get(key) === connection && this.#handshakes.delete(key));
    this.#tls.emit('connection', socket);
  }
}
