import type { Cell } from '../base/metrics.ts';
import type { Query } from '../chain/query.ts';
import { failure, type Reply } from '../chain/reply.ts';
import type { Trail } from '../chain/trail.ts';
import { ExtendedError, Rcode } from '../wire/constants.ts';
import type { LowerName } from '../wire/name.ts';
import { Alarms } from './alarms.ts';
import type { UpstreamContext } from './context.ts';
import { LOOPING } from './flight.ts';
import { isProbe, nonceOf, randomToken } from './loop-probe.ts';
import { counter } from './metrics.ts';
import { failureFrom } from './outcome.ts';
import { type Arrange, arrangeBy } from './policy.ts';
import type { Target } from './settings.ts';
import { flightKey, Passenger, SharedFlight, type SharedFlightOwner } from './shared-flight.ts';
import { Upstream, type UpstreamOwner } from './upstream.ts';
import { type Limit, MAX_WAITERS, type Occupancy, WaitingRoom } from './waiting-room.ts';

/** The retries of one dead name leave half of the server's places to other names and to lighter clients. */
const MAX_PASSENGERS = MAX_WAITERS / 2;

const refusal = (reason: string): Reply => failure('forward', Rcode.REFUSED, ExtendedError.OTHER, reason);

const NONE_HEALTHY = failure(
  'forward',
  Rcode.SERVFAIL,
  ExtendedError.NO_REACHABLE_AUTHORITY,
  'no healthy proxies: every upstream fails its health checks',
);

/**
 * The work of one `forward` line. A query is given a place in the waiting room, and boards the flight
 * of an identical question or starts one. The flight makes attempts on upstreams, each over a channel.
 */
export class Forwarder implements SharedFlightOwner, UpstreamOwner {
  readonly context: UpstreamContext;
  readonly alarms: Alarms;
  readonly room: WaitingRoom;
  readonly flights = new Map<string, SharedFlight>();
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
    this.alarms = new Alarms(runtime.clock);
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
    };
  }

  /** Upstreams that stay keep their sockets and what is known about them. */
  setTargets(targets: readonly Target[]): void {
    const keyOf = ({ host, port, tlsName }: Target): string => `${host} ${port} ${tlsName}`;
    const former = new Map(this.upstreams.map((upstream) => [keyOf(upstream.target), upstream]));
    const wanted = new Map(targets.map((target) => [keyOf(target), target]));
    this.upstreams = [...wanted].map(([key, target]) => former.get(key) ?? new Upstream(target, this));
    for (const [key, upstream] of former) if (!wanted.has(key)) upstream.retire();
  }

  /** `zone` is the one that brought the query here. */
  ask(query: Query, zone: LowerName, trail: Trail): Reply | Promise<Reply> {
    const { address, protocol } = trail.client();
    const limit = this.room.makeRoom(address);
    if (limit) return this.refuse(limit, trail);
    const transport = this.context.settings.transport ?? protocol;
    const key = flightKey(query, transport === 'tcp');
    let flight = this.flights.get(key);
    if (flight) {
      if (flight.passengerCount >= MAX_PASSENGERS && this.room.isHeavy(address))
        return this.refuse('server', trail);
      this.#shared.value++;
      trail.explain?.('forward', 'joins an identical query that is already waiting for an upstream');
    } else {
      const usable = this.#usable(query, zone, trail);
      if ('rcode' in usable) return usable;
      flight = new SharedFlight(key, { query, zone, transport, upstreams: this.#arrange(usable) }, this);
    }
    return new Promise((resolve) => {
      const passenger = new Passenger(flight, query, trail, resolve);
      this.room.enter(passenger, address);
      flight.board(passenger);
    });
  }

  refuse(limit: Limit, trail: Trail): Reply {
    const { reply, count } = this.#refusals[limit];
    count.value++;
    trail.explain?.('forward', `refuses: ${reply.error}`);
    return reply;
  }

  /** Tells whether the query is one of this forwarder's own probes, and if so takes note of it. */
  recognise(query: Query): boolean {
    const nonce = nonceOf(query, this.probeSender);
    if (nonce !== undefined) for (const upstream of this.upstreams) upstream.probeSighted(nonce);
    return nonce !== undefined;
  }

  quarantined(upstream: Upstream, zone: LowerName): void {
    for (const flight of this.flights.values()) if (flight.errand.zone === zone) flight.avoid(upstream);
  }

  close(): void {
    for (const upstream of this.upstreams) upstream.retire();
  }

  /** The upstreams to try, or the failure if there is none. */
  #usable(query: Query, zone: LowerName, trail: Trail): readonly Upstream[] | Reply {
    const { upstreams } = this;
    if (!upstreams.some((upstream) => upstream.health.down || upstream.loopsFor(zone))) return upstreams;
    // Another replica's probe must get through, or it would take our quarantine for a repair.
    const open = isProbe(query) ? upstreams : upstreams.filter((upstream) => !upstream.loopsFor(zone));
    for (const upstream of trail.explain ? upstreams : []) {
      if (!open.includes(upstream))
        trail.explain?.('forward', `${upstream.address} leads back to this server`);
      else if (upstream.health.down)
        trail.explain?.('forward', `${upstream.address} fails its health checks`);
    }
    if (open.length === 0) return failureFrom(new Map(upstreams.map((upstream) => [upstream, LOOPING])));
    const healthy = open.filter((upstream) => !upstream.health.down);
    if (healthy.length > 0) return healthy;
    this.#allDown.value++;
    return this.context.settings.failFast ? NONE_HEALTHY : open;
  }
}
