import type { Cell } from '../base/metrics.ts';
import type { Client, Query } from '../chain/query.ts';
import { extendedError, failure, makeReply, type Reply } from '../chain/reply.ts';
import type { Trail } from '../chain/trail.ts';
import { ExtendedError, Rcode } from '../wire/constants.ts';
import type { LowerName } from '../wire/name.ts';
import { RecentTimeouts } from './admission/recent-timeouts.ts';
import {
  Deliveries,
  flightKey,
  relatedKeys,
  SharedFlight,
  type SharedFlightOwner,
  WaitingQuery,
} from './admission/shared-flight.ts';
import { type Limit, MAX_WAITERS, type Occupancy, WaitingRoom } from './admission/waiting-room.ts';
import type { Arrival } from './loops/guard.ts';
import { hasLoopMark, loopMarksIn, nonceOf, randomToken } from './loops/probe.ts';
import { counter } from './metrics.ts';
import { DeadlineQueue } from './selection/deadline-queue.ts';
import { type Arrange, arrangeBy } from './selection/policy.ts';
import { Upstream, type UpstreamOwner } from './selection/upstream.ts';
import type { Target, Transport, UpstreamContext } from './settings.ts';

/** The retries of one dead name leave half of the server's places to other names and to lighter clients. */
const MAX_PASSENGERS = MAX_WAITERS / 2;

const refusal = (reason: string): Reply => failure('forward', Rcode.REFUSED, ExtendedError.OTHER, reason);

const NONE_HEALTHY: Reply = {
  ...failure(
    'forward',
    Rcode.SERVFAIL,
    ExtendedError.NO_REACHABLE_AUTHORITY,
    'every upstream fails its health checks',
  ),
  error: 'no healthy proxies',
};

/** No cache keeps it, and a resolver that also has a good server then turns to that one. */
const CAME_BACK = makeReply('forward', {
  rcode: Rcode.REFUSED,
  options: [extendedError(ExtendedError.OTHER, 'forwarding loop, this query has come back to its sender')],
});

/**
 * The work of one `forward` line. A query is given a place in the waiting room, and joins the flight
 * of an identical question or starts one. The flight makes attempts on upstreams, each over a channel.
 */
export class Forwarder implements SharedFlightOwner, UpstreamOwner {
  readonly context: UpstreamContext;
  readonly deadlines: DeadlineQueue;
  readonly room: WaitingRoom;
  readonly flights = new Map<string, SharedFlight>();
  readonly timeouts = new RecentTimeouts();
  readonly deliveries = new Deliveries();
  readonly probeSender: string;
  readonly setsLabel: boolean;
  upstreams: readonly Upstream[] = [];
  readonly #arrange: Arrange;
  readonly #refusals: Readonly<Record<Limit, { reply: Reply; count: Cell }>>;
  readonly #allDown: Cell;
  readonly #shared: Cell;

  constructor(context: UpstreamContext, occupancy: Occupancy, setsLabel: boolean) {
    const { runtime, settings } = context;
    const count = (name: string, help: string): Cell => counter(runtime.metrics, name, help);
    this.context = context;
    this.deadlines = new DeadlineQueue(runtime.clock);
    this.room = new WaitingRoom(settings.maxConcurrent, occupancy);
    this.probeSender = randomToken(runtime.random);
    this.setsLabel = setsLabel;
    this.#arrange = arrangeBy(settings.policy, runtime.random);
    this.#allDown = count(
      'coredns_forward_healthcheck_broken_total',
      'Queries that found every upstream down.',
    );
    this.#shared = count('truename_forward_shared_total', 'Queries that joined an identical one in flight.');
    this.#refusals = {
      room: {
        reply: refusal(`concurrent queries exceeded maximum ${settings.maxConcurrent}`),
        count: count('coredns_forward_max_concurrent_rejects_total', 'Queries refused by max_concurrent.'),
      },
      server: {
        reply: refusal('too many queries are waiting for upstreams'),
        count: count(
          'truename_forward_overload_rejects_total',
          "Queries refused by the server's own bounds.",
        ),
      },
      rate: {
        reply: refusal('queries to the upstream exceed max_rate'),
        count: count('truename_forward_max_rate_rejects_total', 'Queries refused by max_rate.'),
      },
    };
  }

  /** Upstreams that stay keep their sockets and what is known about them. */
  setTargets(targets: readonly Target[]): void {
    const keyOf = ({ host, port, tlsName }: Target): string => `${host} ${port} ${tlsName}`;
    const former = new Map(this.upstreams.map((upstream) => [keyOf(upstream.target), upstream]));
    const wanted = new Map(targets.map((target) => [keyOf(target), target]));
    this.upstreams = [...wanted].map(([key, target]) => former.get(key) ?? new Upstream(target, this));
    for (const [key, upstream] of former) if (!wanted.has(key)) upstream.retire();
    this.timeouts.clear();
    const { rateLimits, settings } = this.context;
    const addresses = this.upstreams.map(({ address }) => address);
    if (Number.isFinite(settings.maxRate)) rateLimits.demand(this, addresses, settings.maxRate);
  }

  /** `zone` is the one that brought the query here. */
  ask(query: Query, zone: LowerName, trail: Trail): Reply | Promise<Reply> {
    const client = trail.client();
    const { address } = client;
    if (this.#hasComeBack(query, zone, client)) return CAME_BACK;
    const transport = this.#transportFor(client);
    const key = flightKey(query, transport === 'tcp');
    const timeout = this.timeouts.isEmpty
      ? undefined
      : this.timeouts.find(key, this.context.runtime.clock.now());
    if (timeout) {
      trail.explain?.('forward', `this question timed out less than a second ago: ${timeout.error}`);
      return timeout;
    }
    const limit = this.room.makeRoom(address);
    if (limit) return this.refuse(limit, trail);
    let flight = this.flights.get(key);
    if (flight) {
      if (flight.waiterCount >= MAX_PASSENGERS && this.room.isHeavy(address))
        return this.refuse('server', trail);
      this.#shared.value++;
      trail.explain?.('forward', 'joins an identical query that is already waiting for an upstream');
    } else {
      const usable = this.#usable(trail);
      if ('rcode' in usable) return usable;
      const upstreams = this.#arrange(usable, zone);
      for (const upstream of trail.explain ? upstreams : []) {
        if (upstream.loopsFor(zone))
          trail.explain?.('forward', `${upstream.address} leads back to this server`);
      }
      flight = new SharedFlight(key, { query, zone, transport, asker: address, upstreams }, this);
    }
    const rateLimit = flight.limitFor(address);
    if (rateLimit && !rateLimit.hasRoomFor(address)) return this.refuse('rate', trail);
    if (rateLimit)
      trail.explain?.('forward', `waits, since at most ${rateLimit.perSecond} packets may go in a second`);
    return new Promise((resolve) => {
      const waiter = new WaitingQuery(flight, query, trail, resolve);
      this.room.enter(waiter, address);
      flight.join(waiter, address, rateLimit);
    });
  }

  refuse(limit: Limit, trail: Trail): Reply {
    const { reply, count } = this.#refusals[limit];
    count.value++;
    trail.explain?.('forward', `refuses: ${reply.error}`);
    return reply;
  }

  /** Queries that came back before the way was known are waiting here, as if they were clients. */
  foundWayBack(upstream: Upstream): void {
    for (const flight of this.flights.values()) {
      for (const waiter of [...flight.waiters]) {
        if (!this.#isOurs(this.#arrival(waiter.query, waiter.trail.client()))) continue;
        this.room.leave(waiter);
        flight.turnAway(waiter, CAME_BACK);
      }
    }
    for (const flight of this.flights.values()) flight.markQueriesTo(upstream);
  }

  recovered(): void {
    this.timeouts.clear();
  }

  close(): void {
    this.context.rateLimits.withdraw(this);
    for (const upstream of this.upstreams) upstream.retire();
  }

  #transportFor({ protocol }: Client): Transport {
    return this.context.settings.transport ?? protocol;
  }

  #arrival(query: Query, client: Client): Arrival {
    return {
      query,
      from: client.address,
      transport: this.#transportFor(client),
      marks: loopMarksIn(client.request),
    };
  }

  /** Whatever an earlier directive or another block answers never gets here, and so is no loop. */
  #hasComeBack(query: Query, zone: LowerName, client: Client): boolean {
    const nonce = nonceOf(query, this.probeSender);
    if (nonce !== undefined) {
      for (const upstream of this.upstreams) upstream.probeSighted(nonce, this.#arrival(query, client));
      return true;
    }
    for (const upstream of this.upstreams) {
      if (upstream.sendsBackFrom(client.address, zone)) return this.#isOurs(this.#arrival(query, client));
    }
    return hasLoopMark(client.request) && this.#isOurs(this.#arrival(query, client));
  }

  #isOurs(arrival: Arrival): boolean {
    return relatedKeys(arrival.query).some((key) => this.flights.get(key)?.recognise(arrival));
  }

  /** The upstreams to try, or the failure if there is none. */
  #usable(trail: Trail): readonly Upstream[] | Reply {
    const { upstreams } = this;
    if (upstreams.length === 0) return NONE_HEALTHY;
    if (!upstreams.some(({ health }) => health.down)) return upstreams;
    for (const { address, health } of trail.explain ? upstreams : []) {
      if (health.down) trail.explain?.('forward', `${address} fails its health checks`);
    }
    const healthy = upstreams.filter(({ health }) => !health.down);
    if (healthy.length > 0) return healthy;
    this.#allDown.value++;
    return this.context.settings.failFast ? NONE_HEALTHY : upstreams;
  }
}
