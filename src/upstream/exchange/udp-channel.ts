import type { Timer } from '../../base/clock.ts';
import type { DatagramLink, DatagramReceiver } from '../../transport/datagram-link.ts';
import type { PoolCounters, UpstreamMetrics } from '../metrics.ts';
import type { Target, UpstreamContext } from '../settings.ts';
import { type UpstreamChannel, type UpstreamRequest, UpstreamSocket } from './channel.ts';
import { type Fault, networkFault, type SocketEnds, timeoutFault } from './fault.ts';

/** A source port is given up after this many queries or milliseconds, before a forger can find it (RFC 5452 §9.2). */
const QUERIES_PER_PORT = 128;
const PORT_LIFETIME = 2000;
/** Per upstream. With this many still waiting for replies, the newest serves on. */
const MAX_SOCKETS = 64;

class UdpConnection extends UpstreamSocket implements DatagramReceiver {
  readonly #channel: UdpChannel;
  readonly #link: DatagramLink;
  readonly #lifetime: Timer;
  #sent = 0;
  #timeout: Fault | undefined;

  constructor(channel: UdpChannel) {
    super();
    const { runtime, settings, openLink } = channel.context;
    const lifetime = Math.min(PORT_LIFETIME, settings.idleTimeout, settings.maxAge);
    this.#channel = channel;
    this.#link = openLink(channel.target, settings.sourceAddress, this);
    this.#lifetime = runtime.clock.after(lifetime, () => this.retire());
    channel.sockets++;
  }

  send(request: UpstreamRequest): void {
    const { random, clock } = this.#channel.context.runtime;
    this.add(request, random, clock.now());
    this.#link.send(request.encode());
    if (++this.#sent >= QUERIES_PER_PORT) this.giveUpPort();
  }

  giveUpPort(): void {
    if (this.#channel.sockets < MAX_SOCKETS) this.retire();
  }

  receive(bytes: Uint8Array, start: number, end: number): void {
    const request = this.requests.get(this.idOf(bytes, start, end));
    if (!request?.receive(bytes, start, end)) this.#channel.metrics.discarded.value++;
  }

  /** An ICMP error does not say which query it is about, and holds for all. */
  fail(error: Error): void {
    const fault = networkFault(error, this.#ends());
    this.evacuate((request) => request.fail(fault));
  }

  mayHaveLost(): boolean {
    return true;
  }

  timedOut(): Fault {
    this.#timeout ??= timeoutFault(this.#ends());
    this.retire();
    return this.#timeout;
  }

  protected release(): void {
    this.#lifetime.cancel();
    this.#link.close();
    this.#channel.sockets--;
  }

  #ends(): SocketEnds {
    return { network: 'udp', local: this.#link.localAddress(), remote: this.#channel.target };
  }
}

export class UdpChannel implements UpstreamChannel {
  readonly target: Target;
  readonly context: UpstreamContext;
  readonly metrics: UpstreamMetrics;
  sockets = 0;
  readonly #pool: PoolCounters;
  #current: UdpConnection | undefined;

  constructor(target: Target, context: UpstreamContext, metrics: UpstreamMetrics) {
    this.target = target;
    this.context = context;
    this.metrics = metrics;
    this.#pool = metrics.pool('udp');
  }

  send(request: UpstreamRequest): void {
    // Connection tracking may tie the port of an overdue request to a server that is gone.
    if (request.original?.holder === this.#current) this.#current?.giveUpPort();
    this.#pool.count(this.#current?.retired === false);
    if (!this.#current || this.#current.retired) this.#current = new UdpConnection(this);
    this.#current.send(request);
  }

  retire(): void {
    this.#current?.retire();
  }
}
