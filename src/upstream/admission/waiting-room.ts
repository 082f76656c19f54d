import type { Address } from '../../base/address.ts';

export interface Ranked {
  /** Both belong to the `Ranking`. They start as zero. */
  count: number;
  rank: number;
}

/**
 * Keeps items in order of a count that moves by one, in constant time: an item changes places with
 * the first or last of those that have its count. An item is in the ranking while its count is not zero.
 */
export class Ranking<T extends Ranked> {
  readonly #items: T[] = [];
  /** How many items have a count above the index. */
  readonly #above: number[] = [];

  get highest(): T | undefined {
    return this.#items[0];
  }

  raise(item: T): void {
    if (item.count === 0) item.rank = this.#items.push(item) - 1;
    const first = this.#above[item.count] ?? 0;
    this.#above[item.count++] = first + 1;
    this.#swap(item, first);
  }

  lower(item: T): void {
    const last = (this.#above[--item.count] as number) - 1;
    this.#above[item.count] = last;
    this.#swap(item, last);
    if (item.count === 0) this.#items.pop();
  }

  #swap(item: T, rank: number): void {
    const other = this.#items[rank] as T;
    other.rank = item.rank;
    this.#items[other.rank] = other;
    item.rank = rank;
    this.#items[rank] = item;
  }
}

/** For the whole server. At 50 ms a round trip, that is room for 80,000 queries a second. */
export const MAX_WAITERS = 4096;

/** Which bound was met: the room's own, the server's, or `max_rate`. */
export type Limit = 'room' | 'server' | 'rate';

class ClientQueue implements Ranked {
  count = 0;
  rank = 0;
  newest: Waiter | undefined = undefined;
  readonly address: Address;

  constructor(address: Address) {
    this.address = address;
  }
}

/** One client query that waits for an upstream. */
export abstract class Waiter {
  /** These belong to the room. */
  queue: ClientQueue | undefined = undefined;
  older: Waiter | undefined = undefined;
  newer: Waiter | undefined = undefined;

  /** It has lost its place to a client that asks less. */
  abstract evicted(limit: Limit): void;
}

/** What the rooms of one server share. */
export class Occupancy {
  readonly rooms = new Ranking<WaitingRoom>();
  waiters = 0;
}

/**
 * The queries that wait on one `forward`. When it is full, a newcomer takes the place of the newest
 * query of the heaviest client, unless it is about as heavy itself. When the server is full, the
 * same goes for the fullest room, so a flood of one zone leaves the others working.
 */
export class WaitingRoom implements Ranked {
  count = 0;
  rank = 0;
  readonly #capacity: number;
  readonly #occupancy: Occupancy;
  readonly #queues = new Map<Address, ClientQueue>();
  readonly #ranking = new Ranking<ClientQueue>();

  constructor(capacity: number, occupancy: Occupancy) {
    this.#capacity = capacity;
    this.#occupancy = occupancy;
  }

  /** Frees a place for `enter` if need be, or tells why there is none. */
  makeRoom(client: Address): Limit | undefined {
    const { rooms, waiters } = this.#occupancy;
    if (this.count >= this.#capacity) return this.#displaceFor(client, 'room');
    if (waiters < MAX_WAITERS) return undefined;
    const fullest = rooms.highest as WaitingRoom;
    if (fullest.count <= this.count + 1) return this.#displaceFor(client, 'server');
    fullest.#evictHeaviest('server');
    return undefined;
  }

  /** Whether the client has at least half as many places as the heaviest. */
  isHeavy(client: Address): boolean {
    return 2 * (this.#queues.get(client)?.count ?? 0) >= (this.#ranking.highest?.count ?? 0);
  }

  enter(waiter: Waiter, client: Address): void {
    let queue = this.#queues.get(client);
    if (!queue) {
      queue = new ClientQueue(client);
      this.#queues.set(client, queue);
    }
    waiter.queue = queue;
    waiter.older = queue.newest;
    if (queue.newest) queue.newest.newer = waiter;
    queue.newest = waiter;
    this.#ranking.raise(queue);
    this.#occupancy.rooms.raise(this);
    this.#occupancy.waiters++;
  }

  leave(waiter: Waiter): void {
    const { older, newer } = waiter;
    const queue = waiter.queue as ClientQueue;
    if (older) older.newer = newer;
    if (newer) newer.older = older;
    else queue.newest = older;
    // A dead waiter in the old generation would otherwise keep its young neighbours alive.
    waiter.older = undefined;
    waiter.newer = undefined;
    this.#ranking.lower(queue);
    if (queue.count === 0) this.#queues.delete(queue.address);
    this.#occupancy.rooms.lower(this);
    this.#occupancy.waiters--;
  }

  #displaceFor(client: Address, limit: Limit): Limit | undefined {
    const heaviest = this.#ranking.highest?.count ?? 0;
    if (heaviest <= (this.#queues.get(client)?.count ?? 0) + 1) return limit;
    this.#evictHeaviest(limit);
    return undefined;
  }

  #evictHeaviest(limit: Limit): void {
    const waiter = this.#ranking.highest?.newest as Waiter;
    this.leave(waiter);
    waiter.evicted(limit);
  }
}
