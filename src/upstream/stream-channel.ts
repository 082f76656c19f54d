import type { Channel, Fault, Request } from './channel.ts';
import type { UpstreamContext } from './context.ts';
import type { PoolCounters, UpstreamMetrics } from './metrics.ts';
import type { Target } from './settings.ts';
import { StreamLine, type StreamOwner } from './stream-line.ts';

/** Below the twenty that dnsmasq serves at once. */
const MAX_CONNECTIONS = 16;
/**
 * CoreDNS and dnsmasq answer a connection's queries one by one, so a slow name holds up all behind
 * it. A connection that has delivered nothing for this many milliseconds gets no more for now.
 */
const STALL_TIME = 20;

/** The kept TCP or TLS connections to one upstream. */
export class StreamChannel implements Channel, StreamOwner {
  readonly target: Target;
  readonly context: UpstreamContext;
  readonly #metrics: UpstreamMetrics;
  readonly #pool: PoolCounters;
  #lines: StreamLine[] = [];
  #handshakeFailing = false;

  constructor(target: Target, context: UpstreamContext, metrics: UpstreamMetrics) {
    this.target = target;
    this.context = context;
    this.#metrics = metrics;
    this.#pool = metrics.pool(target.tlsName === undefined ? 'tcp' : 'tcp-tls');
  }

  send(request: Request): void {
    let line = this.#choose();
    this.#pool.count(line !== undefined);
    if (!line) {
      line = new StreamLine(this);
      this.#lines.push(line);
    }
    line.send(request);
  }

  retire(): void {
    for (const line of this.#lines) line.retire();
  }

  lineIsIdle(idle: StreamLine): void {
    const { maxIdleConnections } = this.context.settings;
    if (this.#lines.length <= maxIdleConnections) return;
    if (this.#lines.filter((line) => !line.retired && line.load === 0).length > maxIdleConnections)
      idle.retire();
  }

  discardedReply(): void {
    this.#metrics.discarded.value++;
  }

  /** A bad certificate is said once, and again only after a handshake has worked. */
  handshakeEnded(fault: Fault | undefined): void {
    if (fault && !this.#handshakeFailing) {
      this.context.runtime.log.error(
        `upstream ${this.#metrics.to}: ${fault.reason}; it gets no queries until it shows a certificate for ` +
          `${this.target.tlsName}, so check tls_servername and the authority given with tls`,
      );
    }
    this.#handshakeFailing = fault !== undefined;
  }

  /** The first connection that is moving; else none, unless there is no room for another. */
  #choose(): StreamLine | undefined {
    const now = this.context.runtime.clock.now();
    for (const line of this.#lines) if (now - line.openedAt > this.context.settings.maxAge) line.retire();
    if (this.#lines.some((line) => line.retired)) this.#lines = this.#lines.filter((line) => !line.retired);
    const moving = this.#lines.find(
      (line) => line.load === 0 || !line.ready || now - line.quietSince < STALL_TIME,
    );
    if (moving || this.#lines.length < MAX_CONNECTIONS) return moving;
    return this.#lines.reduce((best, line) => (line.load < best.load ? line : best));
  }
}
