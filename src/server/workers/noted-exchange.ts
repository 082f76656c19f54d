import type { Address } from '../../base/address.ts';
import type { Exchange } from '../../chain/exchange.ts';
import type { BatchedUdpSocket } from '../../transport/batched-udp.ts';
import type { SharedRing } from '../../transport/shared-ring.ts';
import { NoteField } from './protocol.ts';

/** A view of a reply that a worker sent. It reads from the worker's note, so it copies nothing. */
export class NotedExchange implements Exchange {
  readonly protocol = 'udp';
  note = 0;
  socket!: BatchedUdpSocket;
  readonly #words: Int32Array;
  readonly #doubles: Float64Array;

  constructor({ words, doubles }: SharedRing) {
    this.#words = words;
    this.#doubles = doubles;
  }

  get id(): number {
    return this.#word(NoteField.ID);
  }

  get ipv6(): boolean {
    return this.socket.ipv6;
  }

  get clientPort(): number {
    return this.#addressed().clientPort();
  }

  clientAddress(): Address {
    return this.#addressed().clientAddress();
  }

  localAddress(): Address {
    return this.#addressed().localAddress();
  }

  get requestSize(): number {
    return this.#word(NoteField.REQUEST_SIZE);
  }

  get bufferSize(): number {
    return this.#word(NoteField.BUFFER_SIZE);
  }

  get replySize(): number {
    return this.#word(NoteField.REPLY_SIZE);
  }

  get truncated(): boolean {
    return this.#word(NoteField.TRUNCATED) === 1;
  }

  get finishedAt(): number {
    return this.#time(NoteField.FINISHED_AT);
  }

  get seconds(): number {
    return Math.max(this.finishedAt - this.#time(NoteField.RECEIVED_AT), 0) / 1000;
  }

  #word(field: number): number {
    return this.#words[this.note + field] as number;
  }

  #time(field: number): number {
    return this.#doubles[(this.note + field) >>> 1] as number;
  }

  #addressed(): BatchedUdpSocket {
    this.socket.loadEnvelope(this.#words, this.note + NoteField.ENVELOPE);
    return this.socket;
  }
}
