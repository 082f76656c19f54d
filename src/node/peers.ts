import { readFileSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import { type Clock, sleep } from '../base/clock.ts';
import { codeOf } from '../base/errors.ts';

/**
 * How the processes on one node know of each other during an upgrade. Each holds abstract Unix sockets
 * whose names say what it is doing. Those belong to the network namespace, like the rules and the
 * interface, need no shared volume, and vanish however their process ends. No data passes over them.
 */

const PREFIX = 'truename-node/';
/** Some versions of Node pad a name to this length and some do not, so it is padded here. */
const NAME_LENGTH = 107;
const LOCK_RETRY = 20;
/** Any process on the host can take the name, and that must not keep DNS from starting. */
const MAX_LOCK_WAIT = 15_000;

export interface PeerProcess {
  readonly serving: boolean;
  /** It started after this process. */
  readonly newer: boolean;
  /** Those that it serves on, or is about to. */
  readonly addresses: readonly string[];
}

type PeerState = 'running' | 'serving' | `uses/${string}`;

function hold(name: string): Promise<Server> {
  return new Promise((resolve, reject) => {
    const server = createServer((connection) => connection.destroy()).on('error', reject);
    server.listen(`\0${`${PREFIX}${name}`.padEnd(NAME_LENGTH, '_')}`, () => resolve(server));
  });
}

export class Peers {
  readonly #clock: Clock;
  /** The host's monotonic time, so that processes compare by age. */
  readonly #id = process.hrtime.bigint();
  readonly #held = new Map<PeerState, Server>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async announce(state: PeerState): Promise<void> {
    if (!this.#held.has(state)) this.#held.set(state, await hold(`${state}/${this.#id}`));
  }

  withdraw(state: PeerState): void {
    this.#held.get(state)?.close();
    this.#held.delete(state);
  }

  others(): PeerProcess[] {
    const sockets = readFileSync('/proc/net/unix', 'latin1');
    const idsOf = (state: string): bigint[] =>
      [...sockets.matchAll(new RegExp(`@${PREFIX}${state}/(\\d+)_`, 'g'))].map(([, id]) =>
        BigInt(id as string),
      );
    const serving = idsOf('serving');
    const uses = [...sockets.matchAll(new RegExp(`@${PREFIX}uses/([^/]+)/(\\d+)_`, 'g'))];
    const addressesOf = (id: bigint): string[] =>
      uses.flatMap(([, address = '', user]) => (user === `${id}` ? address : []));
    return idsOf('running')
      .filter((id) => id !== this.#id)
      .map((id) => ({ serving: serving.includes(id), newer: id > this.#id, addresses: addressesOf(id) }));
  }

  /** Keeps one process from tearing down what another is setting up. */
  async exclusively<T>(work: () => Promise<T>): Promise<T> {
    const lock = await this.#lock();
    try {
      return await work();
    } finally {
      lock?.close();
    }
  }

  async #lock(): Promise<Server | undefined> {
    const deadline = this.#clock.now() + MAX_LOCK_WAIT;
    while (this.#clock.now() < deadline) {
      try {
        return await hold('lock');
      } catch (error) {
        if (codeOf(error) !== 'EADDRINUSE') throw error;
        await sleep(this.#clock, LOCK_RETRY);
      }
    }
    return undefined;
  }
}
