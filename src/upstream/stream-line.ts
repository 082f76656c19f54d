import { connect, type Socket } from 'node:net';
import type { Timer } from '../base/clock.ts';
import { ExtendedError } from '../wire/constants.ts';
import { FrameReader, framed } from '../wire/frames.ts';
import { type Fault, Line, networkFault, type Request } from './channel.ts';
import type { UpstreamContext } from './context.ts';
import type { Target } from './settings.ts';

/** An upstream that leaves this many bytes unread has stopped working. */
const MAX_UNSENT_BYTES = 512 * 1024;

const CLOSED: Fault = {
  extendedCode: ExtendedError.NETWORK_ERROR,
  reason: 'closed the connection without a reply',
};

export interface StreamOwner {
  readonly target: Target;
  readonly context: UpstreamContext;
  send(request: Request): void;
  lineIsIdle(line: StreamLine): void;
  discardedReply(): void;
  handshakeEnded(fault: Fault | undefined): void;
}

/** One TCP or TLS connection, on which queries are pipelined and replies come in any order (RFC 7766). */
export class StreamLine extends Line {
  /** Since when it has been idle or, with requests on it, has delivered nothing. */
  quietSince: number;
  readonly openedAt: number;
  readonly #owner: StreamOwner;
  readonly #socket: Socket;
  #idleTimer: Timer;
  /** Nothing is written before the peer has proved who it is. */
  #ready = false;
  #unsent: Buffer[] = [];
  #unsentBytes = 0;
  #lastReplyAt = Number.NEGATIVE_INFINITY;

  constructor(owner: StreamOwner) {
    super();
    const { target, context } = owner;
    const { clock } = context.runtime;
    const { sourceAddress } = context.settings;
    const connectTls = target.tlsName === undefined ? undefined : context.connectTls;
    this.#owner = owner;
    this.openedAt = clock.now();
    this.quietSince = this.openedAt;
    this.#idleTimer = clock.after(context.settings.idleTimeout, () => this.#expire());
    this.#socket =
      connectTls?.(target, sourceAddress) ??
      connect({ host: target.host, port: target.port, localAddress: sourceAddress });
    this.#listen(connectTls !== undefined);
  }

  get ready(): boolean {
    return this.#ready;
  }

  send(request: Request): void {
    const { clock, random } = this.#owner.context.runtime;
    if (this.load === 0) this.quietSince = clock.now();
    this.add(request, random);
    const frame = framed(request.encode());
    if (this.#unsent.push(frame) === 1) setImmediate(() => this.#flush());
    this.#unsentBytes += frame.length;
    if (this.#unsentBytes + this.#socket.writableLength > MAX_UNSENT_BYTES) {
      this.retire();
      this.#socket.destroy(new Error('does not read its connection'));
    }
  }

  timedOut(sentAt: number): void {
    if (this.#lastReplyAt <= sentAt) this.retire();
  }

  protected override becameIdle(): void {
    this.#owner.lineIsIdle(this);
  }

  protected release(): void {
    this.#idleTimer.cancel();
    this.#socket.destroy();
  }

  #listen(tls: boolean): void {
    const frames = new FrameReader();
    let fault = CLOSED;
    let connected = false;
    this.#socket.unref().setNoDelay();
    this.#socket.once('connect', () => (connected = true));
    this.#socket.once(tls ? 'secureConnect' : 'connect', () => {
      this.#ready = true;
      this.quietSince = this.#owner.context.runtime.clock.now();
      this.#owner.handshakeEnded(undefined);
      this.#flush();
    });
    this.#socket.on('data', (chunk: Buffer) => frames.read(chunk, (message) => this.#receive(message)));
    this.#socket.on('error', (error) => {
      fault = networkFault(error);
      if (!connected || this.#ready) return;
      fault = { ...fault, reason: `TLS handshake failed: ${fault.reason}` };
      this.#owner.handshakeEnded(fault);
    });
    this.#socket.once('end', () => this.#ended(fault));
    this.#socket.once('close', () => this.#ended(fault));
  }

  #flush(): void {
    if (!this.#ready || this.#unsent.length === 0) return;
    if (this.#socket.writable) this.#socket.write(Buffer.concat(this.#unsent));
    this.#unsent = [];
    this.#unsentBytes = 0;
  }

  #receive(message: Uint8Array): void {
    this.quietSince = this.#owner.context.runtime.clock.now();
    if (this.deliver(message, 0, message.length)) this.#lastReplyAt = this.quietSince;
    else this.#owner.discardedReply();
  }

  /** A server may close a connection that has served, when it is idle or after so many queries. That is no fault. */
  #ended(fault: Fault): void {
    const served = Number.isFinite(this.#lastReplyAt);
    this.evacuate((request) => (served ? this.#owner.send(request) : request.fail(fault)));
  }

  #expire(): void {
    const { runtime, settings } = this.#owner.context;
    const left = settings.idleTimeout - (this.load > 0 ? 0 : runtime.clock.now() - this.quietSince);
    if (left <= 0) this.retire();
    else this.#idleTimer = runtime.clock.after(left, () => this.#expire());
  }
}
