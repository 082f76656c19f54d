import type { ClientHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import type { HostPort } from '../../base/address.ts';
import type { Timer } from '../../base/clock.ts';
import { codeOf } from '../../base/errors.ts';
import type { ConnectTls, Target, UpstreamContext } from '../settings.ts';
import { type UpstreamRequest, UpstreamSocket } from './channel.ts';
import { HANDSHAKE_TIMEOUT } from './connection.ts';
import { askOverHttps, openSession } from './doh.ts';
import {
  CLOSED,
  type Fault,
  handshakeFault,
  invalidReply,
  NO_HTTP2,
  networkFault,
  type SocketEnds,
  timeoutFault,
} from './fault.ts';

/** Until the server has said how many it takes (RFC 9113 §6.5.2). */
const ASSUMED_STREAMS = 100;
const MAX_STREAMS = 1024;
/** Half of the stream IDs that there are. */
const MAX_REQUESTS = 2 ** 29;

const NO_DNS_REPLY = invalidReply('the HTTP response is no reply to the query');

export interface HttpsConnectionEvents {
  readonly target: Target;
  readonly context: UpstreamContext;
  /** It has become ready, or has room again. */
  hasRoom(connection: HttpsConnection): void;
  discardedReply(): void;
  closed(connection: HttpsConnection): void;
  couldNotConnect(fault: Fault, inTlsHandshake: boolean): void;
  /** With `mayRetry`, the loss is no sign that the upstream fails. */
  lostUnder(request: UpstreamRequest, mayRetry: boolean, fault: Fault): void;
}

/** One HTTP/2 connection, with a stream for each request. */
export class HttpsConnection extends UpstreamSocket {
  readonly openedAt: number;
  /** When the peer last showed that the path works. */
  heardAt = Number.NEGATIVE_INFINITY;
  readonly #owner: HttpsConnectionEvents;
  readonly #socket: Socket;
  readonly #cancels = new Map<UpstreamRequest, () => void>();
  #session: ClientHttp2Session | undefined;
  #local: HostPort | undefined;
  #streams = ASSUMED_STREAMS;
  #sent = 0;
  #served = false;
  #usedAt = 0;
  #fault = CLOSED;
  #timer: Timer;

  constructor(owner: HttpsConnectionEvents) {
    super();
    const { runtime, settings, connectTls } = owner.context;
    this.#owner = owner;
    this.openedAt = runtime.clock.now();
    this.#timer = runtime.clock.after(HANDSHAKE_TIMEOUT, () => this.retire());
    const socket = (connectTls as ConnectTls)(owner.target, settings.sourceAddress);
    this.#socket = socket;
    socket.unref().setNoDelay();
    socket.once('connect', () => {
      this.#local = { host: socket.localAddress ?? '', port: socket.localPort ?? 0 };
    });
    socket.once('secureConnect', () => this.#begin());
    socket.on('error', (error) => this.#noteError(error)).once('close', () => this.#end());
  }

  /** Nothing is written before the peer has proved who it is. */
  get ready(): boolean {
    return this.#session !== undefined;
  }

  get hasRoom(): boolean {
    return this.#isOpen && !this.retired && this.requests.size < this.#streams;
  }

  send(request: UpstreamRequest): void {
    const { runtime, settings } = this.#owner.context;
    const now = runtime.clock.now();
    this.#usedAt = now;
    this.add(request, runtime.random, now);
    if (request.mayLeave) this.#ask(request);
    else request.whenAllowed(() => request.holder === this && this.#ask(request));
    if (++this.#sent >= MAX_REQUESTS || now - this.openedAt > settings.maxAge) this.retire();
  }

  override remove(request: UpstreamRequest): void {
    this.#cancels.get(request)?.();
    this.#cancels.delete(request);
    super.remove(request);
    if (this.hasRoom) this.#owner.hasRoom(this);
  }

  get isIdle(): boolean {
    return this.hasRoom && this.requests.size === 0;
  }

  /** No stream waits behind another. */
  mayHaveLost(): boolean {
    return false;
  }

  timedOut({ sentAt }: UpstreamRequest): Fault {
    if (this.heardAt <= sentAt) this.retire();
    return timeoutFault(this.#ends());
  }

  protected release(): void {
    this.#timer.cancel();
    this.#session?.destroy();
    this.#socket.destroy();
    this.#owner.closed(this);
  }

  get #isOpen(): boolean {
    return this.#session !== undefined && !this.#session.closed && !this.#session.destroyed;
  }

  #ends(): SocketEnds {
    return { network: 'tcp', local: this.#local, remote: this.#owner.target };
  }

  #noteError(error: unknown): void {
    const socket = this.#socket;
    if (this.#fault !== CLOSED) return;
    // A server that knows no protocol of ours says so in an alert.
    const cause = codeOf(error)?.endsWith('NO_APPLICATION_PROTOCOL') ? NO_HTTP2 : error;
    this.#fault =
      this.#local && !this.ready
        ? handshakeFault(cause, 'authorizationError' in socket && Boolean(socket.authorizationError))
        : networkFault(error, this.#ends());
  }

  #begin(): void {
    try {
      this.#session = openSession(this.#socket, this.#owner.target);
    } catch (error) {
      this.#noteError(error);
      this.#end();
      return;
    }
    this.#session.unref();
    this.#session.on('error', (error) => this.#noteError(error)).once('close', () => this.#end());
    this.#session.on('goaway', () => this.retire());
    this.#session.on('remoteSettings', ({ maxConcurrentStreams = MAX_STREAMS }) => {
      this.#streams = Math.min(maxConcurrentStreams, MAX_STREAMS);
      if (this.hasRoom) this.#owner.hasRoom(this);
    });
    this.heardAt = this.#usedAt = this.#owner.context.runtime.clock.now();
    this.#expireIn(this.#owner.context.settings.idleTimeout);
    this.#owner.hasRoom(this);
  }

  #end(): void {
    const wasConnecting = !this.ready && !this.retired;
    // Before the channel hears of the closing, so that it does not dial again for the same requests.
    if (wasConnecting) this.#owner.couldNotConnect(this.#fault, this.#local !== undefined);
    this.evacuate((request) => this.#owner.lostUnder(request, this.#served, this.#fault));
  }

  #ask(request: UpstreamRequest): void {
    const { target, context } = this.#owner;
    const { clock } = context.runtime;
    // The session has ended while the request waited for `max_rate`.
    if (!this.#isOpen) {
      this.remove(request);
      this.#owner.lostUnder(request, true, this.#fault);
      return;
    }
    request.sentAt = clock.now();
    const fail = (fault: Fault): void => {
      this.remove(request);
      request.fail(fault);
    };
    // The stream tells which query a reply is for, and an ID of zero lets HTTP caches share it (RFC 8484 §4.1).
    const query = Buffer.from(request.encode()).fill(0, 0, 2);
    const cancel = askOverHttps(
      this.#session as ClientHttp2Session,
      target,
      context.settings.dohMethod,
      query,
      {
        replied: (message) => {
          this.heardAt = this.#usedAt = clock.now();
          this.#served = true;
          if (request.receive(message, 0, message.length)) return;
          this.#owner.discardedReply();
          fail(NO_DNS_REPLY);
        },
        rejected: (reason) => {
          this.heardAt = clock.now();
          fail(invalidReply(reason));
        },
        lost: (refused) => {
          this.remove(request);
          this.#owner.lostUnder(request, refused || this.#served, this.#fault);
        },
      },
    );
    this.#cancels.set(request, cancel);
  }

  #expireIn(delay: number): void {
    const { runtime, settings } = this.#owner.context;
    this.#timer.cancel();
    this.#timer = runtime.clock.after(delay, () => {
      const left = settings.idleTimeout - (runtime.clock.now() - this.#usedAt);
      if (left <= 0 && this.requests.size === 0) this.retire();
      else this.#expireIn(left > 0 ? left : settings.readTimeout);
    });
  }
}
