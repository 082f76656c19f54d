import { constants } from 'node:os';
import type { HostPort } from '../base/address.ts';
import { BATCH_SIZE, DatagramBatch } from '../platform/datagram-batch.ts';
import { type Libc, type Poller, systemError } from '../platform/libc.ts';
import { connectSocket, localAddressOf, SocketOption } from '../platform/native-socket.ts';
import { MAX_MESSAGE_SIZE } from '../wire/constants.ts';
import {
  type DatagramLink,
  type DatagramReceiver,
  LINK_BUFFER_SIZE,
  type OpenLink,
} from './datagram-link.ts';

/** A longer datagram arrives cut to this size, which is the most that we ask for. */
const RECEIVE_SLOT_SIZE = 4096;
const OUTPUT_SIZE = 2 * MAX_MESSAGE_SIZE;

/** The buffers that all links share, so that opening one allocates next to nothing. */
class Batches {
  readonly libc: Libc;
  readonly incoming: DatagramBatch;
  readonly outgoing: DatagramBatch;
  readonly #unflushed: BatchedLink[] = [];
  #queued = 0;
  #outputUsed = 0;
  #turnScheduled = false;

  constructor(libc: Libc) {
    this.libc = libc;
    this.incoming = new DatagramBatch(libc, false, false, BATCH_SIZE * RECEIVE_SLOT_SIZE).withoutAddresses();
    this.outgoing = new DatagramBatch(libc, false, false, OUTPUT_SIZE).withoutAddresses();
    for (let index = 0; index < BATCH_SIZE; index++) {
      this.incoming.place(index, index * RECEIVE_SLOT_SIZE, RECEIVE_SLOT_SIZE);
    }
  }

  enqueue(link: BatchedLink, bytes: Uint8Array): void {
    if (this.#queued === BATCH_SIZE || this.#outputUsed + bytes.length > OUTPUT_SIZE) this.#flush();
    if (link.unsent.length === 0) this.#unflushed.push(link);
    link.unsent.push(this.#outputUsed, bytes.length);
    this.outgoing.data.set(bytes, this.#outputUsed);
    this.#outputUsed += bytes.length;
    this.#queued++;
    if (this.#turnScheduled) return;
    this.#turnScheduled = true;
    setImmediate(this.#endTurn);
  }

  /** The queries of one turn of the event loop leave together. */
  readonly #endTurn = (): void => {
    this.#turnScheduled = false;
    this.#flush();
  };

  #flush(): void {
    for (let link = this.#unflushed.pop(); link; link = this.#unflushed.pop()) link.flush();
    this.#queued = 0;
    this.#outputUsed = 0;
  }
}

class BatchedLink implements DatagramLink {
  /** The start and length of each datagram that waits in the shared buffer. */
  unsent: number[] = [];
  readonly #batches: Batches;
  readonly #receiver: DatagramReceiver;
  #descriptor = -1;
  #poller: Poller | undefined;

  constructor(batches: Batches, remote: HostPort, source: string | undefined, receiver: DatagramReceiver) {
    this.#batches = batches;
    this.#receiver = receiver;
    try {
      this.#descriptor = connectSocket(batches.libc, remote, source, [
        SocketOption.RECEIVE_BUFFER,
        LINK_BUFFER_SIZE,
      ]);
      this.#poller = batches.libc.whenReadable(this.#descriptor, () => this.#receive());
      this.#poller.unref();
    } catch (error) {
      this.#failSoon(error as Error);
    }
  }

  send(bytes: Uint8Array): void {
    this.#batches.enqueue(this, bytes);
  }

  /** What the kernel has no room for is lost, like any datagram. */
  flush(): void {
    const { libc, outgoing } = this.#batches;
    const { unsent } = this;
    const count = unsent.length / 2;
    this.unsent = [];
    for (let index = 0; index < count; index++) {
      outgoing.place(index, unsent[2 * index] as number, unsent[2 * index + 1] as number);
    }
    for (let done = 0; done < count && this.#descriptor >= 0; ) {
      const sent = libc.sendmmsg(this.#descriptor, outgoing.headersFrom(done), count - done, 0);
      if (sent < 0 && libc.errno() !== constants.errno.EAGAIN) this.#failSoon(systemError(libc, 'send'));
      done = sent < 0 ? count : done + sent;
    }
  }

  localAddress(): HostPort | undefined {
    return localAddressOf(this.#batches.libc, this.#descriptor);
  }

  close(): void {
    this.#poller?.close();
    if (this.#descriptor >= 0) this.#batches.libc.close(this.#descriptor);
    this.#descriptor = -1;
  }

  #receive(): void {
    const { libc, incoming } = this.#batches;
    const count = libc.recvmmsg(this.#descriptor, incoming.headersFrom(0), BATCH_SIZE, 0, 0);
    if (count < 0 && libc.errno() !== constants.errno.EAGAIN) this.#failSoon(systemError(libc, 'receive'));
    for (let index = 0; index < count; index++) {
      const start = index * RECEIVE_SLOT_SIZE;
      this.#receiver.receive(incoming.data, start, start + incoming.receivedLength(index));
    }
  }

  #failSoon(error: Error): void {
    setImmediate(() => this.#receiver.fail(error));
  }
}

/** Links that send and receive through `sendmmsg` and `recvmmsg`. */
export function batchedLinks(libc: Libc): OpenLink {
  const batches = new Batches(libc);
  return (remote, sourceAddress, receiver) => new BatchedLink(batches, remote, sourceAddress, receiver);
}
