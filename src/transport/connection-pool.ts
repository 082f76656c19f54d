import type { Address } from '../base/address.ts';
import type { Timer } from '../base/clock.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { descriptorLimit } from '../platform/descriptor-limit.ts';
import type { TcpConnection } from './tcp-connection.ts';

export const MAX_CONNECTIONS = 2000;
/** An encrypted connection takes about this many times the memory of a plain one. */
const TLS_WEIGHT = 5;
/** Twice what all connections hold when each has been held back with a full read. */
const MAX_BUFFERED_BYTES = 16 << 20;
const SWEEP_INTERVAL = 250;

/** Bounds the TCP connections of a whole server. At a limit, the client that holds the most gives way. */
export class ConnectionPool {
  readonly #runtime: Runtime;
  readonly #weights = new Map<TcpConnection, number>();
  readonly #countByClient = new Map<Address, number>();
  readonly #buffered = new Map<TcpConnection, number>();
  /** The other half of the descriptors is for probes, upstreams, the API server and files. */
  readonly #maxCount = Math.floor(descriptorLimit() / 2);
  readonly #open: Cell;
  readonly #closed: Family<Cell>;
  #weight = 0;
  #bufferedBytes = 0;
  #sweeper: Timer | undefined;
  #sweptAt = 0;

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

  get isCrowded(): boolean {
    return 2 * this.#weight > MAX_CONNECTIONS || 2 * this.#weights.size > this.#maxCount;
  }

  add(connection: TcpConnection, encrypted: boolean): void {
    const weight = encrypted ? TLS_WEIGHT : 1;
    while (this.#weight + weight > MAX_CONNECTIONS || this.#weights.size >= this.#maxCount) {
      this.#cut(this.#mostDispensable(), 'connection_limit');
    }
    this.#count(connection, 1);
    this.#weights.set(connection, weight);
    this.#weight += weight;
    this.#open.value++;
    if (this.#sweeper) return;
    this.#sweptAt = this.#runtime.clock.now();
    this.#sweeper = this.#runtime.clock.every(SWEEP_INTERVAL, () => this.#sweep());
  }

  remove(connection: TcpConnection): void {
    const weight = this.#weights.get(connection);
    if (weight === undefined) return;
    this.#count(connection, -1);
    this.#weights.delete(connection);
    this.#setBuffered(connection, 0);
    this.#weight -= weight;
    this.#open.value--;
    if (this.#weights.size > 0) return;
    this.#sweeper?.cancel();
    this.#sweeper = undefined;
  }

  noteBuffered(connection: TcpConnection, bytes: number): void {
    this.#setBuffered(connection, bytes);
    if (this.#bufferedBytes <= MAX_BUFFERED_BYTES) return;
    const [largest] = [...this.#buffered].reduce((one, other) => (other[1] > one[1] ? other : one));
    this.#cut(largest, 'not_reading');
  }

  #setBuffered(connection: TcpConnection, bytes: number): void {
    this.#bufferedBytes += bytes - (this.#buffered.get(connection) ?? 0);
    if (bytes > 0) this.#buffered.set(connection, bytes);
    else this.#buffered.delete(connection);
  }

  #count(connection: TcpConnection, change: number): void {
    const client = connection.clientAddress();
    const count = (this.#countByClient.get(client) ?? 0) + change;
    if (count > 0) this.#countByClient.set(client, count);
    else this.#countByClient.delete(client);
  }

  /** Among those of the clients that have the most: the longest idle one, or else the longest waiting. */
  #mostDispensable(): TcpConnection {
    const most = Math.max(...this.#countByClient.values());
    const candidates = [...this.#weights.keys()].filter(
      (connection) => this.#countByClient.get(connection.clientAddress()) === most,
    );
    const idle = candidates.filter(({ busy }) => !busy);
    return (idle.length > 0 ? idle : candidates).reduce((one, other) =>
      other.lastActive < one.lastActive ? other : one,
    );
  }

  #sweep(): void {
    // After a stall of the process, timers run before the queries that came meanwhile are read.
    const dueAt = this.#sweptAt + SWEEP_INTERVAL;
    this.#sweptAt = this.#runtime.clock.now();
    for (const connection of this.#weights.keys()) {
      if (connection.isOverdue(dueAt)) this.#cut(connection, 'timeout');
    }
  }

  #cut(connection: TcpConnection, reason: string): void {
    this.#closed.with(reason).value++;
    connection.destroy();
  }
}
