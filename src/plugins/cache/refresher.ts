import type { Address } from '../../base/address.ts';
import { messageOf } from '../../base/errors.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Client, Query } from '../../chain/query.ts';
import { type Handler, type Route, Trail } from '../../chain/trail.ts';
import { HEADER_SIZE, Opcode, Rcode } from '../../wire/constants.ts';
import type { CacheItem } from './item.ts';
import { queryOf } from './key.ts';
import type { CacheCounters } from './metrics.ts';
import type { CachePolicy } from './policy.ts';

const NO_ADDRESS = '\0\0\0\0' as Address;

/** All background work counts as one client, so under overload it gives way before any real one that asks less. */
function backgroundClient(query: Query): Client {
  return {
    address: NO_ADDRESS,
    port: 0,
    localAddress: NO_ADDRESS,
    localPort: 0,
    protocol: 'udp',
    request: {
      id: 0,
      flags: 0,
      opcode: Opcode.QUERY,
      rcode: Rcode.NOERROR,
      questions: [query],
      answer: [],
      authority: [],
      additional: [],
      edns: undefined,
    },
    hasOptions: false,
    requestSize: HEADER_SIZE,
  };
}

/** Fetches entries again while nobody waits: one refresh at a time for each. */
export class Refresher {
  readonly #next: Handler;
  readonly #policy: CachePolicy;
  readonly #runtime: Runtime;

  constructor(next: Handler, policy: CachePolicy, runtime: Runtime) {
    this.#next = next;
    this.#policy = policy;
    this.#runtime = runtime;
  }

  refresh(entry: CacheItem, now: number, route: Route, counters: CacheCounters): void {
    if (entry.refreshing || now < entry.quietUntil) return;
    entry.refreshing = true;
    counters.prefetches.value++;
    void this.#fetch(entry, route);
  }

  async #fetch(entry: CacheItem, route: Route): Promise<void> {
    const { clock, versions, log } = this.#runtime;
    const query = queryOf(entry.key);
    try {
      // This is called while a reply is being sent, which must finish before the chain runs again.
      await undefined;
      const trail = new Trail({ versions, dispatch: this.#next }, backgroundClient(query));
      trail.route = route;
      const reply = await this.#next(query, trail);
      this.#policy.admit(entry.key, query, reply, clock.now());
    } catch (error) {
      log.error(`refreshing ${query.name} failed: ${messageOf(error)}`);
    } finally {
      entry.refreshing = false;
    }
  }
}
