import { descriptorLimit } from '../../platform/descriptor-limit.ts';
import type { PoolCounters, UpstreamMetrics } from '../metrics.ts';
import type { Target, UpstreamContext } from '../settings.ts';
import { Backlog } from './backlog.ts';
import type { RequestHolder, UpstreamChannel, UpstreamRequest } from './channel.ts';
import { Connection, type ConnectionEvents } from './connection.ts';
import { DialPace } from './dial-pace.ts';
import { describeHandshakeFailure, type Fault, timeoutFault } from './fault.ts';
import { RoundTrips } from './round-trips.ts';

/** For the whole server. One with TLS counts as several, for its memory. Each upstream is always granted a few. */
const MAX_CONNECTIONS = Math.min(2048, descriptorLimit() / 4);
const TLS_WEIGHT = 4;
const GRANTED_CONNECTIONS = 16;
/** Per upstream. Past it, a handshake gives way to a new one once it is so many milliseconds old. */
const MAX_HANDSHAKES = 256;
const HANDSHAKE_GRACE = 1000;
/** For one queued request, while the earlier ones stall. */
const MAX_HANDSHAKES_PER_REQUEST = 3;
/** After so many new connections in a row that were not served, the upstream is taken to have no room for more. */
const REJECTIONS_WHEN_FULL = 3;
/** For how many milliseconds, if it turned them down outright. Trying again then costs next to nothing. */
const FULL_AFTER_REFUSAL = 100;
const MAX_MOVES = 2;
/** How many busy connections are compared for one request. */
const SAMPLE_SIZE = 8;

function drop<T>(list: T[], item: T): void {
  const index = list.indexOf(item);
  if (index >= 0) list.splice(index, 1);
}

const firstOf = <T>(set: ReadonlySet<T>): T | undefined => set.values().next().value;

/**
 * The TCP or TLS connections to one upstream. CoreDNS and dnsmasq answer a connection's queries one by
 * one, so each query gets a connection to itself: an idle one, or else the first to become idle or to
 * finish its handshake. Queries share a connection only when no more can be had.
 */
export class StreamChannel implements UpstreamChannel, RequestHolder, ConnectionEvents {
  readonly target: Target;
  readonly context: UpstreamContext;
  readonly #metrics: UpstreamMetrics;
  readonly #pool: PoolCounters;
  readonly #weight: number;
  readonly #pace: DialPace;
  readonly #handshakeTimes = new RoundTrips();
  readonly #connecting = new Set<Connection>();
  readonly #overdue = new Set<Connection>();
  readonly #ready: Connection[] = [];
  readonly #served: Connection[] = [];
  /** The last to be used comes last and is taken first, so that those in excess expire. */
  readonly #idle: Connection[] = [];
  readonly #queue: Backlog<UpstreamRequest>;
  /** Requests that have reason to distrust the connections that are open. */
  readonly #queueForNew: Backlog<UpstreamRequest>;
  #lastConnectedAt = Number.NEGATIVE_INFINITY;
  #rejections = 0;
  #fullUntil = Number.NEGATIVE_INFINITY;
  #turn = 0;
  #isPacing = false;
  #dialsLeft = 0;
  #handshakeFailing = false;
  #retired = false;

  constructor(target: Target, context: UpstreamContext, metrics: UpstreamMetrics) {
    this.target = target;
    this.context = context;
    this.#metrics = metrics;
    this.#pool = metrics.pool(target.tlsName === undefined ? 'tcp' : 'tcp-tls');
    this.#weight = target.tlsName === undefined ? 1 : TLS_WEIGHT;
    this.#queue = new Backlog(context.settings.readTimeout / 4);
    this.#queueForNew = new Backlog(context.settings.readTimeout / 4);
    this.#pace = new DialPace(target.tlsName !== undefined);
  }

  get hasServed(): boolean {
    return this.#served.length > 0;
  }

  send(request: UpstreamRequest): void {
    const { original } = request;
    const stuckOn = original?.holder;
    if (!original || !(stuckOn instanceof Connection)) {
      this.#place(
        request,
        this.#takeIdle(() => true),
        this.#queue,
      );
    } else if (stuckOn.served) {
      // The path may be gone, and with it every connection that has been silent since.
      const proven = this.#takeIdle(({ lastReplyAt }) => lastReplyAt > original.sentAt);
      this.#place(request, proven, this.#queueForNew);
    } else {
      this.#place(request, this.#takeServed(), this.#queue);
    }
  }

  retire(): void {
    this.#retired = true;
    for (const connection of [...this.#ready]) connection.retire();
    if (this.#queued === 0) for (const connection of this.#connecting) connection.retire();
  }

  remove(request: UpstreamRequest): void {
    request.holder = undefined;
    if (!this.#queue.delete(request)) this.#queueForNew.delete(request);
  }

  mayHaveLost(): boolean {
    return false;
  }

  timedOut(request: UpstreamRequest): Fault {
    // No late reply can come, and the next attempt would stand in the queue behind it.
    this.remove(request);
    return timeoutFault({ network: 'tcp', local: undefined, remote: this.target });
  }

  handshakeOverdue(connection: Connection): void {
    this.#overdue.add(connection);
    if (this.hasServed && this.#lastConnectedAt <= connection.openedAt)
      this.#rejected(this.context.settings.readTimeout);
    this.#provideForQueue();
  }

  connected(connection: Connection): void {
    this.#lastConnectedAt = this.#now;
    this.#handshakeTimes.add(this.#lastConnectedAt - connection.openedAt);
    this.#handshakeFailing = false;
    this.#connecting.delete(connection);
    this.#overdue.delete(connection);
    this.#ready.push(connection);
    // The kernel completes a TCP handshake for any server, but only one that has room completes TLS.
    if (this.target.tlsName !== undefined) this.#accepted();
    this.becameIdle(connection);
    this.#provideForQueue();
  }

  replied(connection: Connection, request: UpstreamRequest | undefined, isFirst: boolean): void {
    const overtaken = request?.original?.holder;
    this.#pace.replied();
    if (isFirst) {
      this.#served.push(connection);
      this.#accepted();
    } else if (overtaken instanceof Connection && !overtaken.served) {
      this.#rejected(this.context.settings.readTimeout);
    }
  }

  becameIdle(connection: Connection): void {
    const now = this.#now;
    const request = (connection.served ? undefined : this.#queueForNew.next(now)) ?? this.#queue.next(now);
    if (request && (!connection.served || !this.#isTooOld(connection))) {
      this.remove(request);
      connection.send(request);
      if (this.#retired) connection.retire();
    } else if (request || this.#retired || this.#idle.length >= this.context.settings.maxIdleConnections) {
      connection.retire();
    } else if (connection.served) {
      this.#idle.push(connection);
    } else {
      this.#idle.unshift(connection);
    }
  }

  discardedReply(): void {
    this.#metrics.discarded.value++;
  }

  closed(connection: Connection): void {
    this.context.connections.weight -= this.#weight;
    this.#connecting.delete(connection);
    this.#overdue.delete(connection);
    for (const list of [this.#ready, this.#served, this.#idle]) drop(list, connection);
    if (connection.ready) this.#provideForQueue();
  }

  couldNotConnect(fault: Fault, inTlsHandshake: boolean): void {
    if (this.hasServed) {
      this.#rejected(FULL_AFTER_REFUSAL);
    } else if (inTlsHandshake && !this.#handshakeFailing) {
      this.#handshakeFailing = true;
      this.context.runtime.log.error(describeHandshakeFailure(this.#metrics.to, this.target, fault));
    }
    // The handshakes that go on may serve as many requests.
    const doomed = [...this.#queueForNew, ...this.#queue].slice(this.#connecting.size - this.#overdue.size);
    for (const request of doomed) {
      if (request.holder !== this) continue;
      this.remove(request);
      const connection = this.#takeServed();
      if (connection) connection.send(request);
      else request.fail(fault);
    }
  }

  /** A server may close a connection that has served, or one for which it has no room. Neither is a fault. */
  lostUnder(request: UpstreamRequest, { served }: Connection, fault: Fault): void {
    if (!served && this.hasServed) this.#rejected(FULL_AFTER_REFUSAL);
    const other = served || request.moves >= MAX_MOVES ? undefined : this.#takeServed();
    if (request.moves++ >= MAX_MOVES || !(served || other)) request.fail(fault);
    else this.#place(request, other, this.#queueForNew);
  }

  get #now(): number {
    return this.context.runtime.clock.now();
  }

  get #queued(): number {
    return this.#queue.size + this.#queueForNew.size;
  }

  get #isFull(): boolean {
    return this.#rejections >= REJECTIONS_WHEN_FULL && this.hasServed && this.#now < this.#fullUntil;
  }

  get #isAtLimit(): boolean {
    return (
      this.context.connections.weight >= MAX_CONNECTIONS &&
      this.#ready.length + this.#connecting.size >= GRANTED_CONNECTIONS
    );
  }

  #isTooOld({ openedAt }: Connection): boolean {
    return this.#now - openedAt > this.context.settings.maxAge;
  }

  #accepted(): void {
    this.#rejections = 0;
  }

  #rejected(fullFor: number): void {
    this.#rejections++;
    this.#fullUntil = this.#now + fullFor;
    if (this.#isFull) this.#shareQueue();
  }

  #place(request: UpstreamRequest, free: Connection | undefined, queue: Backlog<UpstreamRequest>): void {
    const connection = free ?? this.#takeIfNoMore();
    this.#pool.count(connection !== undefined);
    if (connection) {
      connection.send(request);
      return;
    }
    request.holder = this;
    request.sentAt = Number.NaN;
    queue.add(request, this.#now);
    this.#dialsLeft = Math.min(
      this.#dialsLeft + MAX_HANDSHAKES_PER_REQUEST,
      MAX_HANDSHAKES_PER_REQUEST * this.#queued,
    );
    this.#provideForQueue();
  }

  #takeIdle(isFit: (connection: Connection) => boolean): Connection | undefined {
    for (let last = this.#idle.at(-1); last; last = this.#idle.at(-1)) {
      if (this.#isTooOld(last)) last.retire();
      else return isFit(last) && (last.served || !this.#isFull) ? this.#idle.pop() : undefined;
    }
    return undefined;
  }

  #takeServed(): Connection | undefined {
    return this.#takeIdle(({ served }) => served) ?? this.#leastBusy(this.#served);
  }

  /** A connection to share, if none may be opened. */
  #takeIfNoMore(): Connection | undefined {
    if (this.#isFull) return this.#takeServed();
    return this.#isAtLimit ? (this.#takeIdle(() => true) ?? this.#leastBusy(this.#ready)) : undefined;
  }

  /** One that has been silent for long is at work on a slow name. */
  #leastBusy(connections: readonly Connection[]): Connection | undefined {
    const now = this.#now;
    let best: Connection | undefined;
    let least = Number.POSITIVE_INFINITY;
    for (let left = Math.min(connections.length, SAMPLE_SIZE); left > 0; left--) {
      this.#turn = (this.#turn + 1) % connections.length;
      const connection = connections[this.#turn] as Connection;
      const wait = connection.load * (now - connection.quietSince + 1);
      if (!connection.retired && wait < least) [best, least] = [connection, wait];
    }
    if (best?.load === 0) drop(this.#idle, best);
    return best;
  }

  #shareQueue(): void {
    for (const queue of [this.#queueForNew, this.#queue]) {
      for (const request of queue) {
        const connection = this.#takeIfNoMore();
        if (!connection) return;
        this.remove(request);
        connection.send(request);
      }
    }
  }

  /** Sees to it that each queued request has a handshake to wait for, or else a connection to share. */
  #provideForQueue(): void {
    while (this.#wantsHandshake) {
      if (this.#isFull || this.#isAtLimit) this.#shareQueue();
      if (!this.#wantsHandshake || !this.#hasRoomForHandshake) return;
      if (!this.#isPacing) {
        this.#isPacing = true;
        this.#pace.begin(this.#now, this.#queued);
        setImmediate(this.#endTurn);
      }
      if (!this.#pace.take()) return;
      if (this.#isCrowded) firstOf(this.#connecting)?.retire();
      this.#dialsLeft--;
      this.context.connections.weight += this.#weight;
      this.#connecting.add(new Connection(this, this.#handshakeTimes.overdueAfter));
    }
  }

  readonly #endTurn = (): void => {
    this.#isPacing = this.#wantsHandshake && this.#hasRoomForHandshake;
    if (!this.#isPacing) return;
    this.#pace.nextTurn(this.#now, this.#queued, this.#ready.length);
    setImmediate(this.#endTurn);
    this.#provideForQueue();
  };

  get #wantsHandshake(): boolean {
    return this.#dialsLeft > 0 && this.#connecting.size - this.#overdue.size < this.#queued;
  }

  get #isCrowded(): boolean {
    return this.#connecting.size >= MAX_HANDSHAKES || this.#isAtLimit;
  }

  get #hasRoomForHandshake(): boolean {
    if (!this.#isCrowded) return true;
    const oldest = firstOf(this.#connecting);
    return oldest !== undefined && this.#now - oldest.openedAt >= HANDSHAKE_GRACE;
  }
}
