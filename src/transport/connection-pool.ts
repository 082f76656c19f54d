import type { Address } from '../base/address.ts';
import type { Timer } from '../base/clock.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { TcpConnection } from './tcp-connection.ts';

export const MAX_CONNECTIONS = 2000;
/** An encrypted connection takes about this many times the memory of a plain one. */
const TLS_WEIGHT = 5;
/** A stalled connection may hold a read chunk that we cannot see, so their number is bounded too. */
const MAX_STALLED = 64;
const MAX_STALLED_BYTES = 6 << 20;
const SWEEP_INTERVAL = 250;

/** Bounds the TCP connections of a whole server. At a limit, the client that holds the most gives way. */
export class ConnectionPool {
  readonly #runtime: Runtime;
  readonly #weights = new Map<TcpConnection, number>();
  readonly #byClient = new Map<Address, Set<TcpConnection>>();
  readonly #stalled = new Set<TcpConnection>();
  readonly #open: Cell;
  readonly #closed: Family<Cell>;
  #weight = 0;
  #sweeper: Timer | undefined;

  constructor(runtime: Runtime) {
    const { metrics } = runtime;
    this.#runtime = runtime;
    this.#open = metrics
      .gauge({ name: 'truename_tcp_connections', help: "Clients' open connections." })
      .with();
    this.#closed = metrics.counter({
      name: 'truename_tcp_connections_cut_total',
      help: "Clients' connections that the server closed, by reason.",
      labels: ['reason'],
    });
  }

  add(connection: TcpConnection, encrypted: boolean): void {
    const weight = encrypted ? TLS_WEIGHT : 1;
    while (this.#weight + weight > MAX_CONNECTIONS) this.#cut(this.#mostDispensable(), 'connection_limit');
    const client = connection.clientAddress();
    this.#byClient.set(client, (this.#byClient.get(client) ?? new Set<TcpConnection>()).add(connection));
    this.#weights.set(connection, weight);
    this.#weight += weight;
    this.#open.value++;
    this.#sweeper ??= this.#runtime.clock.every(SWEEP_INTERVAL, () => this.#sweep());
  }

  remove(connection: TcpConnection): void {
    const weight = this.#weights.get(connection);
    if (weight === undefined) return;
    const siblings = this.#byClient.get(connection.clientAddress());
    siblings?.delete(connection);
    if (siblings?.size === 0) this.#byClient.delete(connection.clientAddress());
    this.#weights.delete(connection);
    this.#stalled.delete(connection);
    this.#weight -= weight;
    this.#open.value--;
    if (this.#weights.size > 0) return;
    this.#sweeper?.cancel();
    this.#sweeper = undefined;
  }

  setStalled(connection: TcpConnection, stalled: boolean): void {
    if (!stalled) {
      this.#stalled.delete(connection);
      return;
    }
    this.#stalled.add(connection);
    let total = 0;
    let largest = connection;
    for (const other of this.#stalled) {
      total += other.bufferedBytes;
      if (other.bufferedBytes > largest.bufferedBytes) largest = other;
    }
    if (this.#stalled.size > MAX_STALLED || total > MAX_STALLED_BYTES) this.#cut(largest, 'not_reading');
  }

  /** The heaviest client's longest idle connection, or its oldest if all are waiting for answers. */
  #mostDispensable(): TcpConnection {
    let heaviest = new Set<TcpConnection>();
    for (const connections of this.#byClient.values()) {
      if (connections.size > heaviest.size) heaviest = connections;
    }
    let [choice] = heaviest as unknown as [TcpConnection];
    for (const connection of heaviest) {
      if (!connection.busy && (choice.busy || connection.lastActive < choice.lastActive)) choice = connection;
    }
    return choice;
  }

  #sweep(): void {
    const now = this.#runtime.clock.now();
    for (const connection of this.#weights.keys()) {
      if (connection.isOverdue(now)) this.#cut(connection, 'timeout');
    }
  }

  #cut(connection: TcpConnection, reason: string): void {
    this.#closed.with(reason).value++;
    connection.destroy();
  }
}
