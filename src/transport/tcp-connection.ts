import type { Socket } from 'node:net';
import type { Address } from '../base/address.ts';
import type { Clock } from '../base/clock.ts';
import type { TcpLimits } from '../chain/plugin.ts';
import { sharedInput } from '../platform/direct-stream.ts';
import type { Libc } from '../platform/libc.ts';
import { type HeldChannel, MAX_QUERY_SIZE, PATIENCE, peerAddress, type Receiver } from './channel.ts';
import type { Scheduler } from './scheduler.ts';
import { output, StreamWriter, WRITE_SIZE } from './stream-writer.ts';

/** Past this many unanswered queries, a connection is not read until some are answered. */
const MAX_IN_FLIGHT = 1024;
const LENGTH_SIZE = 2;
/** After this many queries in a row, a connection goes on only if the turn has time left. */
const QUERIES_IN_A_ROW = 16;
const NOTHING: Buffer = Buffer.alloc(0);

let outputUsed = 0;

export interface ConnectionOwner {
  readonly receiver: Receiver;
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  limits(): TcpLimits;
  /** What it holds of queries and replies while it has to wait. */
  noteBuffered(connection: TcpConnection, bytes: number): void;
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
  readonly #writer: StreamWriter;
  #socket: Socket;
  #unread = NOTHING;
  /** When the first part of an incomplete query arrived. */
  #incompleteSince: number | undefined;
  #queries = 0;
  #inFlight = 0;
  #reading = false;
  #paused = false;
  #buffered = 0;
  /** It waits for the scheduler. */
  #heldBack = false;
  #clientHasEnded = false;
  /** No query after those already received will be taken. */
  #finishing = false;
  #whenDrained: ((open: boolean) => void)[] = [];

  constructor(socket: Socket, owner: ConnectionOwner, libc: Libc | undefined) {
    this.#owner = owner;
    this.#writer = new StreamWriter(socket, libc, owner.clock, () => this.#afterBlock());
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
  serve(stream: Socket): void {
    this.#writer.begin(stream);
    if (stream !== this.#socket) stream.on('error', () => this.destroy());
    this.#socket = stream;
    stream.on('data', (chunk: Buffer) => this.take(chunk, chunk.length));
    stream.on('end', () => {
      this.#clientHasEnded = true;
      this.finish();
    });
  }

  take(chunk: Buffer, length: number): void {
    if (this.#finishing || this.#socket.destroyed) return;
    if (this.#unread.length === 0) this.#readQueries(chunk, length);
    else this.#unread = Buffer.concat([this.#unread, chunk.subarray(0, length)]);
    this.#advance();
  }

  /** A client that has closed cannot be told from one that has only finished writing. */
  get patience(): number {
    if (this.#socket.destroyed) return 0;
    return this.#clientHasEnded ? PATIENCE : Number.POSITIVE_INFINITY;
  }

  get hasAsked(): boolean {
    return this.#queries > 0;
  }

  get busy(): boolean {
    return this.#inFlight > 0 || this.#writer.isBlocked;
  }

  isOverdue(now: number): boolean {
    const { readTimeout, writeTimeout, idleTimeout } = this.#owner.limits();
    if (this.#writer.isBlocked) return now - this.#writer.progressAt >= writeTimeout;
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
    if (!this.#reading || outputUsed >= WRITE_SIZE) this.#flush();
  }

  hold(): HeldChannel {
    this.#inFlight++;
    return this;
  }

  holdBack(on: boolean): void {
    this.#heldBack = on;
  }

  drained(): Promise<boolean> {
    if (this.#socket.destroyed) return Promise.resolve(false);
    return new Promise((resolve) => {
      if (this.#writer.isBlocked) this.#whenDrained.push(resolve);
      else setImmediate(resolve, true);
    });
  }

  release(): void {
    this.#inFlight--;
    this.lastActive = this.#owner.clock.now();
    this.#advance();
  }

  get #mustWait(): boolean {
    return this.#writer.isBlocked || this.#inFlight >= MAX_IN_FLIGHT || this.#heldBack;
  }

  #advance(): void {
    if (this.#reading || this.#socket.destroyed) return;
    if (this.#unread.length > 0) this.#readQueries(this.#unread, this.#unread.length);
    this.#applyBackPressure();
    if (this.#finishing && !this.#mustWait && !this.busy) this.#socket.end();
  }

  #readQueries(bytes: Buffer, length: number): void {
    const { receiver, scheduler, clock } = this.#owner;
    const { maxQueries } = this.#owner.limits();
    let now = clock.now();
    let at = 0;
    this.#reading = true;
    for (let count = 1; at + LENGTH_SIZE <= length && !this.#mustWait; count++) {
      const size = bytes.readUInt16BE(at);
      const end = at + LENGTH_SIZE + Math.min(size, MAX_QUERY_SIZE + 1);
      if (end > length) break;
      receiver.receive(bytes, at + LENGTH_SIZE, end, this, now);
      this.lastActive = now;
      this.#incompleteSince = undefined;
      const isLast = ++this.#queries >= maxQueries || size > MAX_QUERY_SIZE;
      this.#finishing ||= isLast;
      at = isLast ? length : end;
      if (count % QUERIES_IN_A_ROW !== 0) continue;
      const startedAt = now;
      now = clock.now();
      scheduler.charge(now - startedAt);
      if (!scheduler.hasTime && !this.#heldBack) this.#giveWay();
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
    this.hold().holdBack(true);
    const run = (): void => {
      this.holdBack(false);
      this.release();
    };
    this.#owner.scheduler.defer({ client: this.#clientAddress, size: 0, isCostly: () => false, run });
  }

  #flush(): void {
    const length = outputUsed;
    outputUsed = 0;
    if (length > 0) this.#writer.write(length);
  }

  #afterBlock(): void {
    this.lastActive = this.#owner.clock.now();
    this.#wakeWaiters(true);
    this.#advance();
  }

  #wakeWaiters(open: boolean): void {
    for (const wake of this.#whenDrained.splice(0)) wake(open);
  }

  /** With nothing unread it goes on reading, and so learns if the client leaves. */
  #applyBackPressure(): void {
    const socket = this.#socket;
    const mustWait = this.#mustWait;
    if (socket.destroyed || !(mustWait || this.#paused || this.#buffered > 0)) return;
    if (mustWait) this.#incompleteSince = undefined;
    const paused = mustWait && this.#unread.length > 0;
    if (paused && !this.#paused) socket.pause();
    if (!paused && this.#paused) socket.resume();
    this.#paused = paused;
    this.#buffered = mustWait ? this.#unread.length + socket.readableLength + socket.writableLength : 0;
    this.#owner.noteBuffered(this, this.#buffered);
  }
}
