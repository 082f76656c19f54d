import { connect, type Socket } from 'node:net';
import type { HostPort } from '../../base/address.ts';
import type { Timer } from '../../base/clock.ts';
import { FrameReader, framed } from '../../wire/frames.ts';
import type { Target, UpstreamContext } from '../settings.ts';
import { type UpstreamRequest, UpstreamSocket } from './channel.ts';
import { CLOSED, type Fault, handshakeFault, networkFault, type SocketEnds, timeoutFault } from './fault.ts';

/** An upstream that leaves this many bytes unread has stopped working. */
const MAX_UNSENT_BYTES = 64 * 1024;
/** In milliseconds. It outlasts the query that began the handshake, so that a slow one serves the next. */
const HANDSHAKE_TIMEOUT = 10_000;

/** Every connection reads into this. Left to itself, Node would allocate 64 KiB for each reply. */
const input = Buffer.allocUnsafeSlow(16 * 1024);

export interface ConnectionEvents {
  readonly target: Target;
  readonly context: UpstreamContext;
  /** Whether any connection that is open has carried a reply. */
  readonly hasServed: boolean;
  handshakeOverdue(connection: Connection): void;
  connected(connection: Connection): void;
  /** Called before the request, if one still waits, is given the reply. */
  replied(connection: Connection, request: UpstreamRequest | undefined, isFirst: boolean): void;
  becameIdle(connection: Connection): void;
  discardedReply(): void;
  closed(connection: Connection): void;
  couldNotConnect(fault: Fault, inTlsHandshake: boolean): void;
  lostUnder(request: UpstreamRequest, connection: Connection, fault: Fault): void;
}

/** One TCP or TLS connection. Replies may come in any order (RFC 7766 §7). */
export class Connection extends UpstreamSocket {
  readonly openedAt: number;
  /** Nothing is written before the peer has proved who it is. */
  ready = false;
  lastReplyAt = Number.NEGATIVE_INFINITY;
  /** Since when it has been idle or, while it owes a reply, has delivered nothing. */
  quietSince: number;
  readonly #owner: ConnectionEvents;
  readonly #socket: Socket;
  /** The IDs of requests that no longer wait. The upstream may still be busy with them. */
  #abandoned: Set<number> | undefined;
  #delivering: UpstreamRequest | undefined;
  #local: HostPort | undefined;
  #timer: Timer;

  /** The handshake is overdue after `patience` milliseconds. */
  constructor(owner: ConnectionEvents, patience: number) {
    super();
    const { target, context } = owner;
    const { clock } = context.runtime;
    const { sourceAddress } = context.settings;
    const connectTls = target.tlsName === undefined ? undefined : context.connectTls;
    this.#owner = owner;
    this.openedAt = clock.now();
    this.quietSince = this.openedAt;
    this.#timer = clock.after(patience, () => {
      this.#expireIn(HANDSHAKE_TIMEOUT);
      owner.handshakeOverdue(this);
    });
    const frames = new FrameReader();
    const receive = (message: Uint8Array): void => this.#receive(message);
    const callback = (length: number): boolean => {
      frames.read(input.subarray(0, length), receive);
      return true;
    };
    const onread = { buffer: input, callback };
    this.#socket =
      connectTls?.(target, sourceAddress, onread) ??
      connect({ host: target.host, port: target.port, localAddress: sourceAddress, onread });
    this.#listen(connectTls !== undefined);
  }

  /** It has carried a reply. Until then it may be lying in the backlog of a server that has no room for it. */
  get served(): boolean {
    return this.lastReplyAt > Number.NEGATIVE_INFINITY;
  }

  /** The replies that it owes. */
  get load(): number {
    return this.requests.size + (this.#abandoned?.size ?? 0);
  }

  send(request: UpstreamRequest): void {
    const { clock, random } = this.#owner.context.runtime;
    const now = clock.now();
    if (this.load === 0) this.quietSince = now;
    this.add(request, random, now);
    const frame = framed(request.encode());
    if (request.mayLeave) {
      this.#write(frame);
      return;
    }
    // It is written even if it is given up meanwhile, since its reply is then counted as owed.
    request.whenAllowed(() => {
      if (request.holder === this) request.sentAt = clock.now();
      this.#write(frame);
    });
  }

  #write(frame: Buffer): void {
    if (this.#socket.writable) this.#socket.write(frame);
    if (this.#socket.writableLength > MAX_UNSENT_BYTES) {
      this.retire();
      this.#socket.destroy(new Error('does not read its connection'));
    }
  }

  override remove(request: UpstreamRequest): void {
    super.remove(request);
    if (request === this.#delivering || this.retired) return;
    this.#abandoned ??= new Set();
    if (this.#abandoned.size === 0) this.#expireIn(this.#owner.context.settings.readTimeout);
    this.#abandoned.add(request.id);
  }

  mayHaveLost(request: UpstreamRequest): boolean {
    if (!this.served && this.#owner.hasServed) return true;
    return this.load > this.requests.size || this.requests.values().next().value !== request;
  }

  timedOut(): Fault {
    this.retire();
    return timeoutFault(this.#ends());
  }

  protected release(): void {
    this.#timer.cancel();
    this.#socket.destroy();
    this.#owner.closed(this);
  }

  #ends(): SocketEnds {
    return { network: 'tcp', local: this.#local, remote: this.#owner.target };
  }

  #listen(tls: boolean): void {
    const socket = this.#socket;
    let fault = CLOSED;
    const end = (): void => {
      const wasConnecting = !this.ready && !this.retired;
      this.evacuate((request) => this.#owner.lostUnder(request, this, fault));
      if (wasConnecting) this.#owner.couldNotConnect(fault, this.#local !== undefined);
    };
    socket.unref().setNoDelay();
    socket.once('connect', () => {
      this.#local = { host: socket.localAddress ?? '', port: socket.localPort ?? 0 };
    });
    socket.once(tls ? 'secureConnect' : 'connect', () => {
      const { runtime, settings } = this.#owner.context;
      this.ready = true;
      this.quietSince = runtime.clock.now();
      this.#expireIn(settings.idleTimeout);
      this.#owner.connected(this);
    });
    socket.on('error', (error) => {
      fault =
        this.#local && !this.ready
          ? handshakeFault(error, 'authorizationError' in socket && Boolean(socket.authorizationError))
          : networkFault(error, this.#ends());
    });
    socket.once('end', end).once('close', end);
  }

  #receive(message: Uint8Array): void {
    const id = this.idOf(message, 0, message.length);
    const request = this.requests.get(id);
    const isOwed = request !== undefined || this.#abandoned?.delete(id) === true;
    if (isOwed) {
      const isFirst = !this.served;
      this.lastReplyAt = this.#owner.context.runtime.clock.now();
      this.quietSince = this.lastReplyAt;
      this.#owner.replied(this, request, isFirst);
    }
    // It stays busy while the reply is handled, so nothing that follows from the reply is sent behind it.
    this.#delivering = request;
    if (!request?.receive(message, 0, message.length)) this.#owner.discardedReply();
    this.#delivering = undefined;
    if (isOwed && this.load === 0 && !this.retired) this.#owner.becameIdle(this);
  }

  #expireIn(delay: number): void {
    this.#timer.cancel();
    this.#timer = this.#owner.context.runtime.clock.after(delay, () => this.#expire());
  }

  /** A request that waits has a timeout of its own. */
  #expire(): void {
    const { runtime, settings } = this.#owner.context;
    const left = settings.idleTimeout - (runtime.clock.now() - this.quietSince);
    if (!this.ready || this.#abandoned?.size || (this.load === 0 && left <= 0)) this.retire();
    else this.#expireIn(this.load > 0 ? Math.max(settings.idleTimeout, settings.readTimeout) : left);
  }
}
