import type { HostPort } from '../base/address.ts';
import { codeOf, messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { type Libc, loadLibc } from '../platform/libc.ts';
import type { Binding } from '../transport/channel.ts';
import { ConnectionPool } from '../transport/connection-pool.ts';

/** What all of a server's sockets have in common. */
export class Network {
  /** Undefined on the `node:dgram` fallback. */
  readonly libc: Libc | undefined;
  readonly connections: ConnectionPool;
  readonly #reusePort: boolean;
  readonly #held = new Map<string, number>();

  constructor(runtime: Runtime, batched: boolean, reusePort: boolean) {
    const libc = batched ? loadLibc() : undefined;
    if (typeof libc === 'string')
      runtime.log.warning(`using node:dgram, which is about half as fast: ${libc}`);
    this.libc = typeof libc === 'string' ? undefined : libc;
    this.connections = new ConnectionPool(runtime);
    this.#reusePort = reusePort;
    const transport = runtime.metrics.gauge({
      name: 'truename_transport_info',
      help: 'How UDP is served: "batched" or "dgram".',
      labels: ['transport'],
    });
    transport.with(this.libc ? 'batched' : 'dgram').value = 1;
  }

  /**
   * Notes that a port is about to be bound for a purpose. If we hold it already for the same purpose,
   * as when a reload moves from one address to all, the two must share it.
   */
  claim(purpose: 'dns' | 'http', { host, port }: HostPort): { binding: Binding; release(): void } {
    const key = `${purpose} ${port}`;
    const count = (change: number): void => void this.#held.set(key, (this.#held.get(key) ?? 0) + change);
    const shared = this.#reusePort || (this.#held.get(key) ?? 0) > 0;
    count(1);
    return { binding: { host, port, shared, handsOver: this.#reusePort }, release: () => count(-1) };
  }
}

const CAUSES: Readonly<Record<string, string>> = {
  EADDRINUSE: 'address already in use; stop what holds it, or choose another port or address',
  EACCES: 'permission denied; a port below 1024 needs the capability NET_BIND_SERVICE',
  EADDRNOTAVAIL: 'this machine has no such address; add it to an interface, or choose another',
};

export function bindError(address: string, error: unknown): Error {
  return new Error(`cannot listen on ${address}: ${CAUSES[codeOf(error) ?? ''] ?? messageOf(error)}`, {
    cause: error,
  });
}
