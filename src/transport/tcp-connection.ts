import type { Socket } from 'node:net';
import type { Address } from '../base/address.ts';
import type { Clock } from '../base/clock.ts';
import type { TcpLimits } from '../chain/block-settings.ts';
import { MAX_MESSAGE_SIZE } from '../wire/constants.ts';
import { type HeldChannel, MAX_QUERY_SIZE, type Receiver } from './channel.ts';
import { directSender, sharedInput } from './direct-stream.ts';
import type { Libc } from './libc.ts';
import { peerAddress } from './peer-address.ts';

/** Past this many unanswered queries, a connection is not read until some are answered. */
const MAX_IN_FLIGHT = 1024;
const LENGTH_SIZE = 2;
/** How much is gathered for one write. */
const WRITE_SIZE = 32 * 1024;
const NOTHING: Buffer = Buffer.alloc(0);

/** Replies are gathered and written within one call, so every connection uses the same buffer. */
const output = Buffer.allocUnsafeSlow(WRITE_SIZE + LENGTH_SIZE + MAX_MESSAGE_SIZE);
let outputUsed = 0;
/** Serves every full write that the kernel takes at once. Fresh buffers would pile up between collections. */
let spare: Buffer | undefined;

function fullWriteBuffer(length: number): Buffer {
  if (!spare || spare.length < length) spare = Buffer.allocUnsafeSlow(length);
  return spare.subarray(0, length);
}

export interface ConnectionOwner {
  readonly receiver: Receiver;
  readonly clock: Clock;
  limits(): TcpLimits;
  /** The connection is not being read and holds memory, or that has ended. */
  setStalled(connection: TcpConnection, stalled: boolean): void;
  forget(connection: TcpConnection): void;
}

/** One client's stream of length-prefixed messages. Replies go out as they become ready (RFC 7766 §6.2.1.1). */
export class TcpConnection implements HeldChannel {
  readonly protocol = 'tcp';
  readonly ipv6: boolean;
  readonly output = output;
  /** When the latest query or reply passed, or the connection opened. */
  lastActive: number;
  readonly #owner: ConnectionOwner;
  readonly #clientAddress: Address;
  readonly #clientPort: number;
  readonly #localAddress: Address;
  #socket: Socket;
  #sendDirectly: ((length: number) => number) | undefined;
  #unread = NOTHING;
  /** When the first part of an incomplete query arrived. */
  #incompleteSince: number | undefined;
  #blockedSince: number | undefined;
  #queries = 0;
  #inFlight = 0;
  #reading = false;
  #stalled = false;
  /** It has had a write's worth of replies in this turn of the event loop, and lets others have theirs. */
  #givingWay = false;
  #sentInTurn = 0;
  /** No query after those already received will be taken. */
  #finishing = false;
  #whenDrained: ((open: boolean) => void)[] = [];

  constructor(socket: Socket, owner: ConnectionOwner) {
    this.#owner = owner;
    this.#socket = socket;
    this.#clientAddress = peerAddress(socket.remoteAddress);
    this.#clientPort = socket.remotePort ?? 0;
    this.#localAddress = peerAddress(socket.localAddress);
    this.ipv6 = this.#clientAddress.length === 16;
    this.lastActive = owner.clock.now();
    socket.on('error', () => this.destroy());
    socket.on('close', () => this.destroy());
  }

  /** Starts reading from the socket itself or, once its handshake is done, from the TLS stream over it. */
  serve(stream: Socket, libc?: Libc): void {
    this.#sendDirectly = libc && directSender(libc, stream, output);
    if (stream !== this.#socket) stream.on('error', () => this.destroy());
    this.#socket = stream;
    stream.on('data', (chunk: Buffer) => this.take(chunk, chunk.length));
    stream.on('end', () => this.finish());
  }

  take(chunk: Buffer, length: number): void {
    if (this.#finishing || this.#socket.destroyed) return;
    if (this.#unread.length === 0) this.#readQueries(chunk, length);
    else this.#unread = Buffer.concat([this.#unread, chunk.subarray(0, length)]);
    this.#advance();
  }

  get bufferedBytes(): number {
    return this.#unread.length + this.#socket.writableLength;
  }

  get hasAsked(): boolean {
    return this.#queries > 0;
  }

  get busy(): boolean {
    return this.#inFlight > 0;
  }

  isOverdue(now: number): boolean {
    const { readTimeout, writeTimeout, idleTimeout } = this.#owner.limits();
    if (this.#blockedSince !== undefined) return now - this.#blockedSince >= writeTimeout;
    if (this.#incompleteSince !== undefined) return now - this.#incompleteSince >= readTimeout;
    return !this.busy && now - this.lastActive >= (this.#queries === 0 ? readTimeout : idleTimeout);
  }

  /** Closes once the queries received so far are answered. */
  finish(): void {
    this.#finishing = true;
    this.#advance();
  }

  destroy(): void {
    this.#socket.destroy();
    this.#unread = NOTHING;
    this.#owner.forget(this);
    this.#wakeWaiters(false);
  }

  clientAddress(): Address {
    return this.#clientAddress;
  }

  clientPort(): number {
    return this.#clientPort;
  }

  localAddress(): Address {
    return this.#localAddress;
  }

  reserve(): number {
    return outputUsed + LENGTH_SIZE;
  }

  send(length: number): void {
    output.writeUInt16BE(length, outputUsed);
    outputUsed += LENGTH_SIZE + length;
    this.#sentInTurn += length;
    if (!this.#reading || outputUsed >= WRITE_SIZE) this.#flush();
  }

  hold(): HeldChannel {
    this.#inFlight++;
    return this;
  }

  drained(): Promise<boolean> {
    if (this.#socket.destroyed) return Promise.resolve(false);
    return new Promise((resolve) => {
      if (this.#blockedSince === undefined) setImmediate(resolve, true);
      else this.#whenDrained.push(resolve);
    });
  }

  release(): void {
    this.#inFlight--;
    this.lastActive = this.#owner.clock.now();
    this.#advance();
  }

  get #mustWait(): boolean {
    return this.#blockedSince !== undefined || this.#inFlight >= MAX_IN_FLIGHT || this.#givingWay;
  }

  #advance(): void {
    if (this.#reading || this.#socket.destroyed) return;
    if (this.#unread.length > 0) this.#readQueries(this.#unread, this.#unread.length);
    this.#setStalled(this.#mustWait);
    if (this.#finishing && !this.#mustWait && !this.busy) this.#socket.end();
  }

  #readQueries(bytes: Buffer, length: number): void {
    const { receiver, clock } = this.#owner;
    const { maxQueries } = this.#owner.limits();
    const now = clock.now();
    let at = 0;
    this.#reading = true;
    this.#sentInTurn = 0;
    while (at + LENGTH_SIZE <= length && !this.#mustWait) {
      const size = bytes.readUInt16BE(at);
      const end = at + LENGTH_SIZE + Math.min(size, MAX_QUERY_SIZE + 1);
      if (end > length) break;
      receiver.receive(bytes, at + LENGTH_SIZE, end, this, now);
      this.lastActive = now;
      this.#incompleteSince = undefined;
      const isLast = ++this.#queries >= maxQueries || size > MAX_QUERY_SIZE;
      this.#finishing ||= isLast;
      at = isLast ? length : end;
      if (at < length && this.#sentInTurn >= WRITE_SIZE) this.#giveWay();
    }
    this.#flush();
    this.#reading = false;
    if (at === length) this.#unread = NOTHING;
    else {
      // Copied out of the shared buffer, and where a few bytes would keep a whole chunk alive.
      const mustCopy = bytes === sharedInput || (at > 0 && !this.#mustWait);
      this.#unread = mustCopy ? Buffer.from(bytes.subarray(at, length)) : bytes.subarray(at, length);
    }
    if (at < length && !this.#mustWait && !this.#finishing) this.#incompleteSince ??= now;
  }

  #giveWay(): void {
    this.#givingWay = true;
    setImmediate(() => {
      this.#givingWay = false;
      this.#advance();
    });
  }

  #flush(): void {
    const length = outputUsed;
    outputUsed = 0;
    if (length === 0 || !this.#socket.writable) return;
    const written = this.#socket.writableLength === 0 ? (this.#sendDirectly?.(length) ?? 0) : 0;
    if (written === length) return;
    const left = length - written;
    const bytes = left < WRITE_SIZE ? Buffer.allocUnsafe(left) : fullWriteBuffer(left);
    output.copy(bytes, 0, written, length);
    this.#socket.write(bytes, this.#afterWrite);
    if (this.#socket.writableLength < WRITE_SIZE) return;
    spare = undefined;
    this.#blockedSince ??= this.#owner.clock.now();
    this.#setStalled(true);
  }

  readonly #afterWrite = (): void => {
    if (this.#blockedSince === undefined || this.#socket.writableLength > 0) return;
    this.#blockedSince = undefined;
    this.#wakeWaiters(true);
    this.#advance();
  };

  #wakeWaiters(open: boolean): void {
    for (const wake of this.#whenDrained.splice(0)) wake(open);
  }

  #setStalled(stalled: boolean): void {
    if (this.#socket.destroyed || !(stalled || this.#stalled)) return;
    this.#stalled = stalled;
    if (stalled) this.#socket.pause();
    else this.#socket.resume();
    this.#owner.setStalled(this, stalled);
  }
}
