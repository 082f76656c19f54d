import { isIPv4 } from 'node:net';
import { type Address, parseAddress } from '../base/address.ts';
import type { Clock } from '../base/clock.ts';
import type { Runtime } from '../base/runtime.ts';
import { BATCH_SIZE, DatagramBatch, type Envelope } from '../platform/datagram-batch.ts';
import type { Libc, Poller } from '../platform/libc.ts';
import { bindSocket, SocketOption, type SocketSetting, socketAddress } from '../platform/native-socket.ts';
import { MAX_MESSAGE_SIZE } from '../wire/constants.ts';
import {
  type Binding,
  type Channel,
  type HeldChannel,
  isWildcard,
  type Listener,
  MAX_QUERY_SIZE,
  PATIENCE,
  type Receiver,
  UDP_BUFFER_SIZE,
} from './channel.ts';
import { ReplySender } from './reply-sender.ts';

/** A few milliseconds of hits. The scheduler bounds whatever costs more. */
const BATCHES_PER_WAKE_UP = 8;
/** More than the largest receive buffer holds. */
const BATCHES_AT_CLOSE = 256;
/** A little more than a query may take, so that a longer one shows as too long. */
const RECEIVE_SLOT_SIZE = MAX_QUERY_SIZE + 64;
const OUTPUT_SIZE = 3 * MAX_MESSAGE_SIZE;

function bindUdp(libc: Libc, binding: Binding): number {
  const ipv6 = !isIPv4(binding.host);
  const settings: SocketSetting[] = [
    [SocketOption.RECEIVE_BUFFER, UDP_BUFFER_SIZE],
    [SocketOption.SEND_BUFFER, UDP_BUFFER_SIZE],
    [ipv6 ? SocketOption.IPV6_PACKET_INFO : SocketOption.IPV4_PACKET_INFO, Number(isWildcard(binding.host))],
  ];
  if (binding.besideWildcard) settings.push([SocketOption.REUSE_ADDRESS, 1]);
  if (ipv6) settings.push([SocketOption.IPV6_ONLY, 1]);
  return bindSocket(libc, 'udp', binding, settings);
}

/**
 * One UDP socket, read and written through `recvmmsg` and `sendmmsg`. The socket is also the channel
 * of the datagram being handled, so a query that is answered at once allocates nothing.
 */
export class BatchedUdpSocket implements Listener, Channel {
  readonly protocol = 'udp';
  readonly ipv6: boolean;
  readonly #libc: Libc;
  readonly #binding: Binding;
  readonly #receiver: Receiver;
  readonly #clock: Clock;
  readonly #sender: ReplySender;
  readonly #incoming: DatagramBatch;
  /** Undefined under a wildcard, where each datagram tells. */
  readonly #boundAddress: Address | undefined;
  #outgoing: DatagramBatch;
  #descriptor: number;
  #poller: Poller | undefined;
  #current = 0;
  /** Of the current datagram, once someone has asked. */
  #clientAddress: Address | undefined = undefined;
  #queued = 0;
  #outputUsed = 0;
  #flushScheduled = false;

  constructor(libc: Libc, binding: Binding, receiver: Receiver, runtime: Pick<Runtime, 'clock' | 'metrics'>) {
    this.#descriptor = bindUdp(libc, binding);
    const wildcard = isWildcard(binding.host);
    this.ipv6 = !isIPv4(binding.host);
    this.#libc = libc;
    this.#binding = binding;
    this.#receiver = receiver;
    this.#clock = runtime.clock;
    this.#boundAddress = wildcard ? undefined : parseAddress(binding.host.replace(/%.*/, ''));
    this.#incoming = new DatagramBatch(libc, this.ipv6, wildcard, BATCH_SIZE * RECEIVE_SLOT_SIZE);
    const makeBatch = (): DatagramBatch => new DatagramBatch(libc, this.ipv6, wildcard, OUTPUT_SIZE);
    this.#outgoing = makeBatch();
    this.#sender = new ReplySender(libc, makeBatch, runtime);
    for (let index = 0; index < BATCH_SIZE; index++) {
      this.#incoming.place(index, index * RECEIVE_SLOT_SIZE, RECEIVE_SLOT_SIZE);
    }
    this.#poller = libc.whenReadable(this.#descriptor, () =>
      this.#receive(BATCHES_PER_WAKE_UP, receiver.workers),
    );
  }

  /** Another one after each received batch. */
  get output(): Buffer {
    return this.#outgoing.data;
  }

  get descriptor(): number {
    return this.#descriptor;
  }

  clientAddress(): Address {
    this.#clientAddress ??= this.#incoming.peerAddress(this.#current);
    return this.#clientAddress;
  }

  clientPort(): number {
    return this.#incoming.peerPort(this.#current);
  }

  localAddress(): Address {
    return this.#boundAddress ?? this.#incoming.localAddress(this.#current);
  }

  reserve(): number {
    if (this.#queued === BATCH_SIZE || this.#outputUsed > OUTPUT_SIZE - MAX_MESSAGE_SIZE) this.#flush();
    return this.#outputUsed;
  }

  send(length: number): void {
    this.#outgoing.replyTo(this.#queued, this.#incoming, this.#current);
    this.#enqueue(length);
  }

  hold(): HeldChannel {
    return new HeldDatagram(this, this.#incoming.envelopeOf(this.#current));
  }

  /** Late replies of one turn of the event loop leave together. */
  sendHeld(envelope: Envelope, length: number): void {
    this.#outgoing.setEnvelope(this.#queued, envelope);
    this.#enqueue(length);
    if (this.#flushScheduled) return;
    this.#flushScheduled = true;
    setImmediate(this.#flushHeld);
  }

  /**
   * A socket that is connected to itself gets no more queries: they go to a process that shares the
   * port, or are refused at once. It keeps what it has queued and can still send to anyone.
   */
  async stopReceiving(): Promise<void> {
    if (!this.#poller) return;
    const { host, port } = this.#binding;
    const loopback = this.ipv6 ? '::1' : '127.0.0.1';
    const self = socketAddress(this.#libc, { host: isWildcard(host) ? loopback : host, port });
    this.#libc.connect(this.#descriptor, self, self.length);
    this.#receive(BATCHES_AT_CLOSE, 0);
    this.#stopPolling();
    await new Promise<void>((resolve) => this.#sender.whenIdle(resolve));
  }

  close(): void {
    const descriptor = this.#descriptor;
    if (descriptor < 0) return;
    this.#stopPolling();
    this.#flush();
    this.#sender.whenIdle(() => this.#libc.close(descriptor));
    this.#descriptor = -1;
  }

  #stopPolling(): void {
    this.#poller?.close();
    this.#poller = undefined;
  }

  #receive(maxBatches: number, workers: number): void {
    const incoming = this.#incoming;
    for (let batch = 0, count = BATCH_SIZE; batch < maxBatches && count === BATCH_SIZE; batch++) {
      count = this.#libc.recvmmsg(this.#descriptor, incoming.headersFrom(0), BATCH_SIZE, 0, 0);
      const now = this.#clock.now();
      for (let index = 0; index < count; index++) {
        const start = index * RECEIVE_SLOT_SIZE;
        this.#current = index;
        this.#clientAddress = undefined;
        this.#receiver.receive(incoming.data, start, start + incoming.receivedLength(index), this, now);
      }
      this.#outgoing = this.#sender.pass(this.#descriptor, this.#outgoing, this.#queued, workers);
      this.#queued = this.#outputUsed = 0;
      // Only a turn of the event loop frees a worker's batch.
      if (workers > 0 && !this.#sender.isIdle) return;
    }
  }

  #enqueue(length: number): void {
    this.#outgoing.place(this.#queued++, this.#outputUsed, length);
    this.#outputUsed += length;
  }

  readonly #flushHeld = (): void => {
    this.#flushScheduled = false;
    this.#flush();
  };

  #flush(): void {
    this.#sender.send(this.#descriptor, this.#outgoing, this.#queued);
    this.#queued = this.#outputUsed = 0;
  }
}

class HeldDatagram implements HeldChannel {
  readonly protocol = 'udp';
  readonly ipv6: boolean;
  readonly #socket: BatchedUdpSocket;
  readonly #envelope: Envelope;
  readonly #clientAddress: Address;
  readonly #clientPort: number;
  readonly #localAddress: Address;

  constructor(socket: BatchedUdpSocket, envelope: Envelope) {
    this.ipv6 = socket.ipv6;
    this.#socket = socket;
    this.#envelope = envelope;
    this.#clientAddress = socket.clientAddress();
    this.#clientPort = socket.clientPort();
    this.#localAddress = socket.localAddress();
  }

  get output(): Buffer {
    return this.#socket.output;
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
    return this.#socket.reserve();
  }

  send(length: number): void {
    this.#socket.sendHeld(this.#envelope, length);
  }

  hold(): HeldChannel {
    return this;
  }

  get patience(): number {
    return this.#socket.descriptor < 0 ? 0 : PATIENCE;
  }

  holdBack(): void {}

  async drained(): Promise<boolean> {
    return true;
  }

  release(): void {}
}
