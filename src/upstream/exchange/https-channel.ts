import type { Timer } from '../../base/clock.ts';
import type { PoolCounters, UpstreamMetrics } from '../metrics.ts';
import type { Target, UpstreamContext } from '../settings.ts';
import type { RequestHolder, UpstreamChannel, UpstreamRequest } from './channel.ts';
import { describeHandshakeFailure, type Fault, timeoutFault } from './fault.ts';
import { HttpsConnection, type HttpsConnectionEvents } from './https-connection.ts';

/** Per upstream. At the usual 100 streams each, they hold more queries than may wait. */
const MAX_CONNECTIONS = 64;
/** In milliseconds. A handshake that takes longer gets another beside it. */
const HANDSHAKE_PATIENCE = 500;
const MAX_MOVES = 2;

/** The connections to one DNS-over-HTTPS upstream. One serves all queries, until it is full or falls silent. */
export class HttpsChannel implements UpstreamChannel, RequestHolder, HttpsConnectionEvents {
  readonly target: Target;
  readonly context: UpstreamContext;
  readonly #metrics: UpstreamMetrics;
  readonly #pool: PoolCounters;
  readonly #connections = new Set<HttpsConnection>();
  readonly #queue = new Set<UpstreamRequest>();
  /** The handshake that the queue counts on. */
  #dialling: { readonly connection: HttpsConnection | undefined; readonly timer: Timer } | undefined;
  #handshakeFailing = false;
  #retired = false;

  constructor(target: Target, context: UpstreamContext, metrics: UpstreamMetrics) {
    this.target = target;
    this.context = context;
    this.#metrics = metrics;
    this.#pool = metrics.pool('https');
  }

  send(request: UpstreamRequest): void {
    const connection = this.#bestFor(request);
    this.#pool.count(connection !== undefined);
    if (connection) {
      connection.send(request);
      if (this.#retired) connection.retire();
      return;
    }
    request.holder = this;
    request.sentAt = Number.NaN;
    this.#queue.add(request);
    this.#dial();
  }

  retire(): void {
    this.#retired = true;
    for (const connection of this.#connections)
      if (connection.ready || this.#queue.size === 0) connection.retire();
  }

  remove(request: UpstreamRequest): void {
    request.holder = undefined;
    this.#queue.delete(request);
  }

  mayHaveLost(): boolean {
    return false;
  }

  timedOut(request: UpstreamRequest): Fault {
    this.remove(request);
    return timeoutFault({ network: 'tcp', local: undefined, remote: this.target });
  }

  hasRoom(connection: HttpsConnection): void {
    this.#handshakeFailing = false;
    this.#endDial(connection);
    for (const request of this.#queue) {
      if (!connection.hasRoom) break;
      if (!isFit(connection, request)) continue;
      this.remove(request);
      connection.send(request);
    }
    if (this.#retired || (connection.isIdle && this.#idleCount > this.context.settings.maxIdleConnections))
      connection.retire();
    this.#dial();
  }

  discardedReply(): void {
    this.#metrics.discarded.value++;
  }

  closed(connection: HttpsConnection): void {
    this.#connections.delete(connection);
    this.#endDial(connection);
    this.#dial();
  }

  couldNotConnect(fault: Fault, inTlsHandshake: boolean): void {
    const open = [...this.#connections].filter(({ ready, retired }) => ready && !retired);
    if (open.length === 0 && inTlsHandshake && !this.#handshakeFailing) {
      this.#handshakeFailing = true;
      this.context.runtime.log.error(describeHandshakeFailure(this.#metrics.to, this.target, fault));
    }
    // The others wait for room on those that are open, and the next dial for its timer.
    if (open.length > 0) this.#dialling &&= { ...this.#dialling, connection: undefined };
    for (const request of [...this.#queue]) {
      if (request.holder !== this || open.some((connection) => isFit(connection, request))) continue;
      this.remove(request);
      request.fail(fault);
    }
  }

  lostUnder(request: UpstreamRequest, mayRetry: boolean, fault: Fault): void {
    if (mayRetry && request.moves++ < MAX_MOVES) this.send(request);
    else request.fail(fault);
  }

  get #idleCount(): number {
    return [...this.#connections].filter(({ isIdle }) => isIdle).length;
  }

  /** The one last heard from, so that one which has died is left behind and those in excess expire. */
  #bestFor(request: UpstreamRequest): HttpsConnection | undefined {
    let best: HttpsConnection | undefined;
    for (const connection of this.#connections) {
      if (connection.hasRoom && isFit(connection, request) && !(best && best.heardAt > connection.heardAt))
        best = connection;
    }
    return best;
  }

  #dial(): void {
    if (this.#dialling || this.#queue.size === 0 || this.#connections.size >= MAX_CONNECTIONS) return;
    const connection = new HttpsConnection(this);
    const timer = this.context.runtime.clock.after(HANDSHAKE_PATIENCE, () => {
      this.#dialling = undefined;
      this.#dial();
    });
    this.#connections.add(connection);
    this.#dialling = { connection, timer };
  }

  #endDial(connection: HttpsConnection): void {
    if (this.#dialling?.connection !== connection) return;
    this.#dialling.timer.cancel();
    this.#dialling = undefined;
  }
}

/** A repeat avoids every connection that has been silent since the first sending, for the path may be gone. */
function isFit({ heardAt }: HttpsConnection, { original }: UpstreamRequest): boolean {
  return !original?.holder || !(heardAt <= original.sentAt);
}
