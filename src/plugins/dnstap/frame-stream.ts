import type { Socket } from 'node:net';
import { BackOff } from '../../base/back-off.ts';
import { type Timer, waitAtMost } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import type { Cell } from '../../base/metrics.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Closable } from '../../chain/plugin.ts';
import { frameSizeAtMost, type TapMessage, writeFrame } from './encoding.ts';
import type { TapAddress } from './options.ts';

const Control = { ACCEPT: 1, START: 2, STOP: 3, READY: 4 } as const;
const CONTENT_TYPE = Buffer.from('protobuf:dnstap.Dnstap');
const MAX_CONTROL_SIZE = 512;
const CHUNK_SIZE = 64 << 10;
/** Whatever the Corefile asks for, since the server's memory has a limit. */
const MAX_QUEUED_BYTES = 16 << 20;
/** All in milliseconds. */
const FLUSH_DELAY = 100;
const HANDSHAKE_PATIENCE = 4000;
const WRITE_PATIENCE = 30_000;
const CLOSING_PATIENCE = 1000;
const REPORT_INTERVAL = 10_000;

interface Chunk {
  readonly bytes: Buffer;
  used: number;
  messages: number;
}

function controlFrame(type: number): Buffer {
  const field = type === Control.STOP ? [] : [1, CONTENT_TYPE.length];
  const words = [0, 4 + (field.length > 0 ? 8 + CONTENT_TYPE.length : 0), type, ...field];
  const head = Buffer.alloc(4 * words.length);
  for (const [index, word] of words.entries()) head.writeUInt32BE(word, 4 * index);
  return field.length > 0 ? Buffer.concat([head, CONTENT_TYPE]) : head;
}

export interface Output extends Closable {
  /** Never waits. */
  add(envelope: Uint8Array, message: TapMessage): void;
}

export const droppedCounter = ({ metrics }: Runtime, { title }: TapAddress): Cell =>
  metrics
    .counter({
      name: 'truename_dnstap_dropped_total',
      help: 'Messages that reached no reader.',
      labels: ['endpoint'],
    })
    .with(title);

/** The writing end of a bidirectional Frame Stream. What its queue cannot hold is dropped. */
export class FrameStream implements Output {
  readonly #destination: TapAddress;
  readonly #connect: () => Socket;
  readonly #onLost: (() => void) | undefined;
  readonly #runtime: Runtime;
  readonly #retries: BackOff;
  readonly #sent: Cell;
  readonly #dropped: Cell;
  readonly #connected: Cell;
  readonly #reports: Timer;
  readonly #chunks: Chunk[] = [];
  /** Saves allocating one for each write. */
  #spare: Buffer | undefined;
  /** These include the chunk that is being written. */
  #queuedMessages = 0;
  #queuedBytes = 0;
  #socket: Socket | undefined;
  #state: 'away' | 'idle' | 'writing' = 'away';
  /** For the next try, or for the end of the patience with a handshake or a write. */
  #timer: Timer | undefined;
  #flushTimer: Timer | undefined;
  #isClosing = false;
  #unreported = 0;
  #lastComplaint = '';

  /** Without `onLost`, it connects again whenever the connection ends. */
  constructor(destination: TapAddress, connect: () => Socket, runtime: Runtime, onLost?: () => void) {
    const { metrics, clock, random } = runtime;
    const labels = ['endpoint'];
    this.#destination = destination;
    this.#connect = connect;
    this.#onLost = onLost;
    this.#runtime = runtime;
    this.#retries = new BackOff(random, 100, 1000);
    this.#sent = metrics
      .counter({ name: 'truename_dnstap_messages_total', help: 'Messages written to a reader.', labels })
      .with(destination.title);
    this.#dropped = droppedCounter(runtime, destination);
    this.#connected = metrics
      .gauge({ name: 'truename_dnstap_connected', help: 'Readers that have accepted the stream.', labels })
      .with(destination.title);
    this.#reports = clock.every(REPORT_INTERVAL, () => this.#report(), 'chore');
    this.#open();
  }

  add(envelope: Uint8Array, message: TapMessage): void {
    const size = frameSizeAtMost(envelope, message);
    let chunk = this.#chunks.at(-1);
    const isFull = !chunk || chunk.used + size > chunk.bytes.length;
    if (
      this.#queuedMessages >= this.#destination.maxMessages ||
      (isFull && this.#queuedBytes >= MAX_QUEUED_BYTES)
    ) {
      this.#drop(1);
      return;
    }
    if (!chunk || isFull) {
      if (chunk) this.#flush();
      const bytes = (size <= CHUNK_SIZE && this.#spare) || Buffer.allocUnsafeSlow(Math.max(size, CHUNK_SIZE));
      this.#spare = undefined;
      chunk = { bytes, used: 0, messages: 0 };
      this.#chunks.push(chunk);
      this.#queuedBytes += bytes.length;
    }
    chunk.used = writeFrame(chunk.bytes, chunk.used, envelope, message);
    chunk.messages++;
    this.#queuedMessages++;
    this.#flushTimer ??= this.#runtime.clock.after(FLUSH_DELAY, () => {
      this.#flushTimer = undefined;
      this.#flush();
    });
  }

  async close(): Promise<void> {
    const socket = this.#socket;
    this.#isClosing = true;
    if (socket) {
      const closed = new Promise((resolve) => socket.once('close', resolve));
      this.#flush();
      await waitAtMost(this.#runtime.clock, CLOSING_PATIENCE, closed);
      socket.destroy();
      await closed;
    }
    for (const timer of [this.#timer, this.#flushTimer, this.#reports]) timer?.cancel();
    for (const { messages } of this.#chunks.splice(0)) this.#drop(messages);
    this.#report();
  }

  #open(): void {
    const socket = this.#connect();
    let problem = 'the reader closed the connection';
    let received = Buffer.alloc(0);
    this.#socket = socket;
    this.#giveUpAfter(HANDSHAKE_PATIENCE, 'the reader has not accepted the stream');
    socket.write(controlFrame(Control.READY));
    socket.on('error', (error) => (problem = messageOf(error)));
    socket.on('close', () => this.#lost(problem));
    socket.on('data', (piece: Buffer) => {
      // All that a reader says after ACCEPT is FINISH.
      if (this.#state !== 'away') return void socket.end();
      received = Buffer.concat([received, piece]);
      if (received.length < 12) return;
      const length = received.readUInt32BE(4);
      const isAccept =
        received.readUInt32BE(0) === 0 &&
        length <= MAX_CONTROL_SIZE &&
        received.readUInt32BE(8) === Control.ACCEPT;
      if (isAccept && received.length < 8 + length) return;
      if (isAccept && received.includes(CONTENT_TYPE)) this.#accepted(socket);
      else socket.destroy(new Error('the other end is no reader of dnstap'));
    });
  }

  #accepted(socket: Socket): void {
    this.#timer?.cancel();
    this.#state = 'idle';
    this.#connected.value++;
    if (this.#lastComplaint) this.#runtime.log.info(`connected to ${this.#destination.title}`);
    this.#lastComplaint = '';
    socket.write(controlFrame(Control.START));
    this.#flush();
  }

  #lost(problem: string): void {
    if (this.#state !== 'away') this.#connected.value--;
    this.#state = 'away';
    this.#socket = undefined;
    this.#timer?.cancel();
    if (this.#isClosing) return;
    if (this.#onLost) {
      this.#onLost();
      return;
    }
    if (problem !== this.#lastComplaint)
      this.#runtime.log.error(`No connection to dnstap endpoint ${this.#destination.title}: ${problem}`);
    this.#lastComplaint = problem;
    this.#timer = this.#runtime.clock.after(this.#retries.next(), () => this.#open());
  }

  /** One write at a time, so that all which waits is in this queue and under its limits. */
  #flush(): void {
    const socket = this.#socket;
    if (this.#state !== 'idle' || !socket?.writable) return;
    const chunk = this.#chunks.shift();
    if (!chunk) {
      if (this.#isClosing) socket.end(controlFrame(Control.STOP));
      return;
    }
    this.#state = 'writing';
    this.#giveUpAfter(WRITE_PATIENCE, 'the reader has stopped reading');
    socket.write(chunk.bytes.subarray(0, chunk.used), (error) => {
      this.#queuedMessages -= chunk.messages;
      this.#queuedBytes -= chunk.bytes.length;
      // A write that `destroy` cuts short is called back without an error.
      if (error || socket.destroyed) return this.#drop(chunk.messages);
      this.#sent.value += chunk.messages;
      this.#timer?.cancel();
      this.#retries.reset();
      this.#state = 'idle';
      if (chunk.bytes.length === CHUNK_SIZE) this.#spare = chunk.bytes;
      if (this.#chunks.length > 1 || !this.#flushTimer || this.#isClosing) this.#flush();
    });
  }

  #giveUpAfter(patience: number, problem: string): void {
    this.#timer = this.#runtime.clock.after(patience, () => this.#socket?.destroy(new Error(problem)));
  }

  #drop(messages: number): void {
    this.#dropped.value += messages;
    this.#unreported += messages;
  }

  #report(): void {
    if (this.#unreported > 0) this.#runtime.log.warning(`Dropped dnstap messages: ${this.#unreported}`);
    this.#unreported = 0;
  }
}
