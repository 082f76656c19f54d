import type { Clock } from '../base/clock.ts';
import type { Query } from '../chain/query.ts';
import { ExtendedError, Flag, Rcode } from '../wire/constants.ts';
import type { Message } from '../wire/message.ts';
import { rcodeNames } from '../wire/mnemonics.ts';
import type { Channel, Fault, Line, Request } from './channel.ts';
import { encodeQuery, readReply, UDP_SIZE } from './messages.ts';
import type { Transport } from './settings.ts';

/** The highest rcode that a client without EDNS can be given. The rest are about our own hop. */
const MAX_PLAIN_RCODE = 15;

const TIMED_OUT: Fault = { extendedCode: ExtendedError.NO_REACHABLE_AUTHORITY, reason: 'i/o timeout' };

/** An upstream, as an attempt sees it. */
export interface Peer {
  readonly clock: Clock;
  readonly encrypted: boolean;
  channel(transport: Transport): Channel;
  /** It has replied, whatever the reply says. */
  heard(roundTrip: number, now: number): void;
}

export interface AttemptOwner<P extends Peer> {
  /** The attempt now has a message or a fault. */
  attemptEnded(attempt: Attempt<P>, now: number): void;
}

/** One question to one upstream. It asks again by itself if the reply calls for TCP, or for no EDNS. */
export class Attempt<P extends Peer = Peer> implements Request {
  id = 0;
  line: Line | undefined = undefined;
  readonly peer: P;
  readonly startedAt: number;
  /** Of the latest message. */
  sentAt: number;
  transport: Transport;
  /** Neither answered, failed nor timed out. */
  waiting = true;
  message: Message | undefined = undefined;
  fault: Fault | undefined = undefined;
  readonly #query: Query;
  readonly #owner: AttemptOwner<P>;
  #withEdns = true;
  #refetching = false;

  constructor(peer: P, query: Query, transport: Transport, owner: AttemptOwner<P>, now: number) {
    this.peer = peer;
    this.startedAt = now;
    this.sentAt = now;
    this.transport = peer.encrypted ? 'tcp' : transport;
    this.#query = query;
    this.#owner = owner;
    peer.channel(this.transport).send(this);
  }

  encode(): Uint8Array {
    return encodeQuery(this.#query, this.id, this.#withEdns);
  }

  receive(bytes: Uint8Array, start: number, end: number): boolean {
    const reply = readReply(this.#query, bytes, start, end);
    if (reply === 'foreign') return false;
    const now = this.peer.clock.now();
    this.cancel();
    this.peer.heard(now - this.sentAt, now);
    if (this.transport === 'udp' && (reply === 'broken' || reply.flags & Flag.TC || end - start > UDP_SIZE)) {
      this.transport = 'tcp';
      this.#refetching = true;
      this.#askAgain(now);
    } else if (reply === 'broken') {
      this.fail({ extendedCode: ExtendedError.INVALID_DATA, reason: 'malformed reply' });
    } else if (reply.rcode === Rcode.FORMERR && this.#withEdns && !reply.edns) {
      // A server from before EDNS (RFC 6891 §7).
      this.#withEdns = false;
      this.#askAgain(now);
    } else if (reply.rcode > MAX_PLAIN_RCODE) {
      this.fail({
        extendedCode: ExtendedError.INVALID_DATA,
        reason: `replied ${rcodeNames.format(reply.rcode)}`,
      });
    } else {
      this.waiting = false;
      this.fault = undefined;
      this.message = reply;
      this.#owner.attemptEnded(this, now);
    }
    return true;
  }

  fail(fault: Fault): void {
    this.cancel();
    this.#giveUp(fault);
    this.#owner.attemptEnded(this, this.peer.clock.now());
  }

  /** It goes on listening until cancelled, since a late reply is better than none. */
  timeOut(): void {
    this.#giveUp(TIMED_OUT);
    this.line?.timedOut(this.sentAt);
  }

  cancel(): void {
    this.line?.remove(this);
  }

  #giveUp(fault: Fault): void {
    this.waiting = false;
    this.fault = this.#refetching
      ? { ...fault, reason: `no whole reply over UDP, and over TCP: ${fault.reason}` }
      : fault;
  }

  #askAgain(now: number): void {
    this.sentAt = now;
    this.peer.channel(this.transport).send(this);
  }
}

/** A question outside any client's query. `done` is called once, unless the result is called first to cancel it. */
export function askOnce(
  peer: Peer,
  query: Query,
  transport: Transport,
  timeout: number,
  done: (fault: Fault | undefined) => void,
): () => void {
  const attemptEnded = (): void => {
    cancel();
    done(attempt.fault);
  };
  const attempt: Attempt = new Attempt(peer, query, transport, { attemptEnded }, peer.clock.now());
  const timer = peer.clock.after(timeout, () => {
    attempt.timeOut();
    attemptEnded();
  });
  function cancel(): void {
    timer.cancel();
    attempt.cancel();
  }
  return cancel;
}
