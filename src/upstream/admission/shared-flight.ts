import type { Address } from '../../base/address.ts';
import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { type Fault, isTimeout } from '../exchange/fault.ts';
import { Flight, type FlightOwner, type FlightPlan, type UpstreamAttempt } from '../selection/flight.ts';
import { describeAttempt, failureFrom, maskedFor, replyFrom } from '../selection/outcome.ts';
import type { RateLimit, Ticket } from './rate-limit.ts';
import type { RecentTimeouts } from './recent-timeouts.ts';
import { type Limit, Waiter, type WaitingRoom } from './waiting-room.ts';

/** Each client's copy of a reply is encoded by itself. So many records take about 3 ms. */
const RECORDS_PER_TURN = 16_000;

export interface Delivery {
  /** Hands the reply to one more client, and returns its number of records. Undefined if none was left. */
  deliverOne(): number | undefined;
}

/** Spreads the clients of large replies over turns of the event loop, so that other work goes on between them. */
export class Deliveries {
  readonly #unfinished = new Set<Delivery>();

  /** The first client never waits, and neither do any of a reply of ordinary size. */
  start(delivery: Delivery): void {
    if (this.#serve(delivery)) return;
    if (this.#unfinished.size === 0) setImmediate(this.#resume);
    this.#unfinished.add(delivery);
  }

  /** Tells whether it is finished. */
  #serve(delivery: Delivery): boolean {
    for (let left = RECORDS_PER_TURN; left > 0; ) {
      const records = delivery.deliverOne();
      if (records === undefined) return true;
      left -= records;
    }
    return false;
  }

  readonly #resume = (): void => {
    const [next] = this.#unfinished;
    this.#unfinished.delete(next as Delivery);
    if (!this.#serve(next as Delivery)) this.#unfinished.add(next as Delivery);
    if (this.#unfinished.size > 0) setImmediate(this.#resume);
  };
}

export interface SharedFlightOwner extends FlightOwner {
  readonly flights: Map<string, SharedFlight>;
  readonly room: WaitingRoom;
  readonly timeouts: RecentTimeouts;
  readonly deliveries: Deliveries;
  /** Whether `metadata` is there to read a label. */
  readonly setsLabel: boolean;
  refuse(limit: Limit, trail: Trail): Reply;
}

const FLAG_SETS = 16;

function keyWith(flags: number, query: Query): string {
  const key = String.fromCharCode(flags, query.type, query.class) + query.name;
  return query.upstreamOptions.length === 0 ? key : `${key}\n${JSON.stringify(query.upstreamOptions)}`;
}

/** Equal for two queries exactly when the same message would go upstream in the same way. */
export function flightKey(query: Query, overTcp: boolean): string {
  const flags =
    (query.recursionDesired ? 1 : 0) |
    (query.checkingDisabled ? 2 : 0) |
    (query.dnssecOk ? 4 : 0) |
    (overTcp ? 8 : 0);
  return keyWith(flags, query);
}

/** The keys of the same question under any flags and transport, which a resolver chooses anew. */
export function relatedKeys(query: Query): string[] {
  return Array.from({ length: FLAG_SETS }, (_, flags) => keyWith(flags, query));
}

function setLabel(trail: Trail, upstream: string): void {
  trail.setLabel('forward/upstream', () => upstream);
}

export class WaitingQuery extends Waiter {
  readonly query: Query;
  readonly trail: Trail;
  readonly resolve: (reply: Reply) => void;
  readonly #flight: SharedFlight;

  constructor(flight: SharedFlight, query: Query, trail: Trail, resolve: (reply: Reply) => void) {
    super();
    this.#flight = flight;
    this.query = query;
    this.trail = trail;
    this.resolve = resolve;
  }

  evicted(limit: Limit): void {
    this.#flight.evict(this, limit);
  }
}

/** A flight with every client query that waits for it. It ends early if the last of them is turned away. */
export class SharedFlight extends Flight implements Delivery {
  readonly #key: string;
  readonly #owner: SharedFlightOwner;
  #waiters: WaitingQuery[] | undefined;
  #reply: Reply | undefined;
  /** While it waits for `max_rate`. It starts at the turn of any of its clients, so none waits behind another. */
  #tickets: Map<Address, Ticket> | undefined;

  constructor(key: string, plan: FlightPlan, owner: SharedFlightOwner) {
    super(plan, owner);
    this.#key = key;
    this.#owner = owner;
  }

  get waiters(): readonly WaitingQuery[] {
    return this.#waiters ?? [];
  }

  get waiterCount(): number {
    return this.#waiters?.length ?? 0;
  }

  /** The limit that a client who joins has to wait for, if any. */
  limitFor(client: Address): RateLimit | undefined {
    const limit = this.plan.upstreams[0]?.rateLimit;
    const waits = this.#waiters ? this.#tickets?.has(client) === false : limit?.isOpen === false;
    return waits ? limit : undefined;
  }

  /** The first waiter starts the flight, unless there is a `limit` to wait for. */
  join(waiter: WaitingQuery, client: Address, limit: RateLimit | undefined): void {
    if (limit) {
      const ticket = limit.admit(
        client,
        () => this.start(),
        () => this.#giveUp(client),
      );
      this.#tickets = (this.#tickets ?? new Map()).set(client, ticket);
    }
    if (this.#waiters) {
      this.#waiters.push(waiter);
      return;
    }
    this.#waiters = [waiter];
    this.#owner.flights.set(this.#key, this);
    if (!limit) this.start();
  }

  override start(): void {
    this.#returnTickets();
    super.start();
  }

  override cancel(): void {
    this.#returnTickets();
    super.cancel();
  }

  evict(waiter: WaitingQuery, limit: Limit): void {
    this.turnAway(waiter, this.#owner.refuse(limit, waiter.trail));
  }

  /** For one that has left the waiting room. */
  turnAway(waiter: WaitingQuery, reply: Reply): void {
    const waiters = this.#waiters as WaitingQuery[];
    waiters.splice(waiters.lastIndexOf(waiter), 1);
    waiter.resolve(reply);
    if (waiters.length > 0 || this.#reply) return;
    this.#owner.flights.delete(this.#key);
    this.cancel();
  }

  /** Those who still wait keep their places in the waiting room. */
  deliverOne(): number | undefined {
    const reply = this.#reply as Reply;
    const waiter = this.#waiters?.shift();
    if (!waiter) {
      // A Map's outgrown tables point at this flight until a full collection, and would keep all these alive.
      this.#waiters = undefined;
      this.#reply = undefined;
      return undefined;
    }
    this.#owner.room.leave(waiter);
    waiter.resolve(maskedFor(waiter.query, reply));
    return reply.answer.length + reply.authority.length + reply.additional.length;
  }

  protected hasSecondClient(): boolean {
    return this.waiters.some(({ queue }) => queue?.address !== this.plan.asker);
  }

  protected finished(winner: UpstreamAttempt | undefined, now: number): void {
    const { flights, deliveries, timeouts, setsLabel } = this.#owner;
    const reply = winner?.message ? replyFrom(winner.peer, winner.message) : failureFrom(this.attempts);
    if (!winner && this.attempts.some(({ fault }) => isTimeout(fault as Fault)))
      timeouts.add(this.#key, reply, now);
    flights.delete(this.#key);
    // A query that loops comes back as a waiter, and the hedge that answers it would hide the loop.
    if (this.waiterCount > 1 && winner !== this.attempts[0]) this.suspectLoops();
    const asked = (winner ?? this.attempts[0])?.peer.address;
    for (const { trail } of this.waiters) {
      if (asked) trail.noteUpstream(asked);
      if (trail.explain) this.#explain(trail, winner);
      if (setsLabel && winner) setLabel(trail, winner.peer.address);
    }
    this.#reply = reply;
    deliveries.start(this);
  }

  #returnTickets(): void {
    if (!this.#tickets) return;
    for (const ticket of this.#tickets.values()) ticket.cancel();
    this.#tickets = undefined;
  }

  #giveUp(client: Address): void {
    const tickets = this.#tickets as Map<Address, Ticket>;
    tickets.delete(client);
    for (const waiter of this.waiters.filter(
      ({ queue }) => tickets.size === 0 || queue?.address === client,
    )) {
      this.#owner.room.leave(waiter);
      this.evict(waiter, 'rate');
    }
  }

  #explain(trail: Trail, winner: UpstreamAttempt | undefined): void {
    for (const attempt of this.attempts) trail.explain?.('forward', describeAttempt(attempt, winner));
  }
}
