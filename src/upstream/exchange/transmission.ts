import type { Query } from '../../chain/query.ts';
import type { EdnsOption, Message } from '../../wire/message.ts';
import type { RateLimit } from '../admission/rate-limit.ts';
import type { Transport } from '../settings.ts';
import type { RequestHolder, UpstreamChannel, UpstreamRequest } from './channel.ts';
import { type Fault, HELD_BACK } from './fault.ts';
import { encodeQuery, readReply } from './messages.ts';

export interface TransmissionOwner {
  readonly query: Query;
  /** In whose share of `max_rate` it is sent. */
  readonly asker: string;
  /** Without a message, the reply was cut short or malformed. */
  replied(transmission: Transmission, message: Message | undefined, size: number): void;
  failed(transmission: Transmission, fault: Fault): void;
}

/** One sending of a question, with an ID of its own, so a reply tells which sending it answers. */
export class Transmission implements UpstreamRequest {
  id = 0;
  holder: RequestHolder | undefined = undefined;
  sentAt = Number.NaN;
  moves = 0;
  readonly transport: Transport;
  /** The size that it offers with EDNS. Zero is a plain query. */
  readonly udpSize: number;
  readonly loopMark: EdnsOption | undefined;
  readonly original: Transmission | undefined;
  /** Paid for from the retry budget. */
  budgeted = false;
  mayLeave = true;
  readonly #owner: TransmissionOwner;
  #limit: RateLimit | undefined = undefined;

  constructor(
    owner: TransmissionOwner,
    transport: Transport,
    udpSize: number,
    loopMark: EdnsOption | undefined,
    original: Transmission | undefined,
  ) {
    this.#owner = owner;
    this.transport = transport;
    this.udpSize = udpSize;
    this.loopMark = udpSize > 0 ? loopMark : undefined;
    this.original = original;
  }

  get hasLeft(): boolean {
    return !Number.isNaN(this.sentAt);
  }

  sendOver(channel: UpstreamChannel, limit: RateLimit | undefined): void {
    if (!limit) {
      channel.send(this);
      return;
    }
    this.#limit = limit;
    const ticket = limit.pass(this.#owner.asker, () => {
      channel.send(this);
      // If it is still to be written, the packet went to open a connection.
      this.mayLeave = false;
    });
    if (!ticket) return;
    this.holder = {
      remove: () => {
        this.holder = undefined;
        ticket.cancel();
      },
      mayHaveLost: () => false,
      timedOut: () => HELD_BACK,
    };
  }

  whenAllowed(write: () => void): void {
    this.#limit?.pass(this.#owner.asker, write);
  }

  encode(): Uint8Array {
    return encodeQuery(this.#owner.query, this.id, this.udpSize, this.loopMark);
  }

  receive(bytes: Uint8Array, start: number, end: number): boolean {
    const reply = readReply(this.#owner.query, bytes, start, end);
    if (reply === 'foreign') return false;
    this.cancel();
    this.#owner.replied(this, reply === 'broken' ? undefined : reply, end - start);
    return true;
  }

  fail(fault: Fault): void {
    this.#owner.failed(this, fault);
  }

  cancel(): void {
    this.holder?.remove(this);
  }
}
