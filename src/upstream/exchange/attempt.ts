import type { Clock } from '../../base/clock.ts';
import type { Query } from '../../chain/query.ts';
import { Flag, MIN_UDP_SIZE, OptionCode, Rcode } from '../../wire/constants.ts';
import type { EdnsOption, Message } from '../../wire/message.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import type { RateLimit } from '../admission/rate-limit.ts';
import type { ForwardSettings, Transport } from '../settings.ts';
import type { UpstreamChannel } from './channel.ts';
import type { EdnsSupport } from './edns-support.ts';
import { type Fault, invalidReply, LOOPING } from './fault.ts';
import { isAnswer, LARGE_UDP_SIZE, TRUNCATED, UDP_SIZE } from './messages.ts';
import type { RetryBudget } from './retry-budget.ts';
import type { RoundTrips } from './round-trips.ts';
import { Transmission, type TransmissionOwner } from './transmission.ts';

/** The highest rcode that a client without EDNS can be given. The rest are about our own hop. */
const MAX_PLAIN_RCODE = 15;
const PLAIN = 0;
const NEVER = Number.POSITIVE_INFINITY;
/** In milliseconds. A stub resolver with the shortest timeout gives up after twice this. */
const LAST_REPEAT = 1000;
/** What a connection is allowed, beyond two round trips, before a firewall is taken to be dropping it. */
const TCP_PATIENCE = 250;

const MALFORMED = invalidReply('malformed reply');

/** An upstream, as an attempt sees it. */
export interface AttemptTarget {
  readonly clock: Clock;
  readonly settings: ForwardSettings;
  readonly encrypted: boolean;
  readonly roundTrips: RoundTrips;
  readonly edns: EdnsSupport;
  readonly retries: RetryBudget;
  readonly rateLimit: RateLimit | undefined;
  channel(transport: Transport): UpstreamChannel;
  /** It has replied, whatever the reply says. */
  heard(roundTrip: number, now: number): void;
}

export interface AttemptOwner<P extends AttemptTarget> {
  /** A packet has ended the attempt, or moved its `wakeAt`. Never called from `wake`. */
  attemptChanged(attempt: Attempt<P>, now: number): void;
}

export interface AttemptOptions {
  readonly transport: Transport;
  readonly timeout: number;
  /** Whether a silence is a reason to send again. */
  readonly repeats: boolean;
  readonly withoutEdns?: boolean;
  readonly loopMark?: EdnsOption | undefined;
  /** The client's address. The server's own questions have none, and count as one more client. */
  readonly asker?: string;
}

/** What is done next if nothing comes. */
type NextStep = 'repeat' | 'repeat otherwise' | 'widen' | 'settle';

/**
 * One question to one upstream, asked in as many ways as it takes: again if it is overdue, over TCP if
 * the reply does not fit, with a larger buffer if there is no TCP, and without EDNS if that is in the
 * way. Each is tried once. The best reply so far is held, and stands if nothing better comes.
 */
export class Attempt<P extends AttemptTarget = AttemptTarget> implements TransmissionOwner {
  readonly peer: P;
  readonly query: Query;
  readonly startedAt: number;
  /** When it was last asked in a new way. The timeout counts from here. */
  sentAt: number;
  endedAt = NEVER;
  /** Neither answered, failed nor timed out. */
  waiting = true;
  /** The reply came after the timeout. */
  late = false;
  message: Message | undefined = undefined;
  fault: Fault | undefined = undefined;
  readonly #options: AttemptOptions;
  #owner: AttemptOwner<P> | undefined;
  #loopMark: EdnsOption | undefined;
  #sent: Transmission[] = [];
  #step: NextStep = 'repeat';
  #stepAt = NEVER;
  #held: Message | undefined = undefined;
  #heldIsPlain = false;
  #rejected = false;
  #cameBack = false;

  constructor(peer: P, query: Query, options: AttemptOptions, owner: AttemptOwner<P>, now: number) {
    this.peer = peer;
    this.query = query;
    this.startedAt = now;
    this.sentAt = now;
    this.#options = options;
    this.#owner = owner;
    this.#loopMark = options.loopMark;
    const isPlain = options.withoutEdns || (peer.edns.isLacking(now) && !this.#needsEdns);
    peer.retries.earn();
    this.#ask(peer.encrypted ? 'tcp' : options.transport, isPlain ? PLAIN : UDP_SIZE, now);
  }

  get asker(): string {
    return this.#options.asker ?? '';
  }

  get transport(): Transport {
    return this.#latest.transport;
  }

  get wakeAt(): number {
    return Math.min(this.#stepAt, this.sentAt + this.#options.timeout);
  }

  /** A reply may still come. */
  get listening(): boolean {
    return this.#sent.some(({ holder }) => holder);
  }

  /** It has carried the loop mark from the start. */
  get marked(): boolean {
    return this.#sent[0]?.loopMark !== undefined;
  }

  /** For an attempt that waits, once `wakeAt` has come. */
  wake(now: number): void {
    if (now >= this.sentAt + this.#options.timeout) {
      this.timeOut(now);
      return;
    }
    const step = this.#step;
    this.#stepAt = NEVER;
    if (step === 'repeat') this.#repeat(now);
    else if (step === 'repeat otherwise') this.#repeatOtherwise(now);
    else if (step === 'widen') this.#widen(now);
    else this.#settle(LOOPING, now);
  }

  /** Leaves a stall of the process, which has just ended, out of the time that it has waited. */
  postpone(stall: number, now: number): void {
    this.sentAt = Math.min(this.sentAt + stall, now);
    this.#stepAt += stall;
  }

  /** With nothing held it goes on listening until cancelled, since a late reply is better than none. */
  timeOut(now: number): void {
    const faults = this.#sent.map((transmission) => transmission.holder?.timedOut(transmission));
    if (this.#held) {
      this.#finish(this.#held, this.#heldIsPlain, now);
    } else {
      this.waiting = false;
      this.late = true;
      this.fault = faults.find((fault) => fault);
    }
  }

  cancel(): void {
    this.#owner = undefined;
    this.#recall();
  }

  /** Asks again, so that the query is known if it comes back. */
  mark(loopMark: EdnsOption): void {
    if (this.#loopMark || this.#cameBack || !this.#hasTried(undefined, UDP_SIZE)) return;
    this.#loopMark = loopMark;
    this.#send(this.transport, UDP_SIZE);
  }

  /** The upstream has sent the question back and been refused. It has until `deadline` to find an answer elsewhere. */
  cameBack(deadline: number): void {
    if (!this.#cameBack) this.#schedule('settle', deadline);
    this.#cameBack = true;
  }

  replied(transmission: Transmission, message: Message | undefined, size: number): void {
    const now = this.peer.clock.now();
    this.peer.heard(now - transmission.sentAt, now);
    if (!this.#owner) return;
    const isCut = !message || (message.flags & Flag.TC) !== 0;
    // A reply past the size that was offered may have come in fragments, which are easy to forge.
    if (transmission.transport === 'udp' && (isCut || size > Math.max(transmission.udpSize, UDP_SIZE))) {
      this.#didNotFit(transmission, message ?? (size >= MIN_UDP_SIZE ? TRUNCATED : undefined), now);
    } else if (!message) {
      this.#ledNowhere(transmission, MALFORMED, now);
    } else if (isAnswer(message.rcode)) {
      this.#answered(transmission, message, now);
    } else {
      this.#turnedDown(transmission, message, now);
    }
    this.#owner?.attemptChanged(this, now);
  }

  failed(transmission: Transmission, fault: Fault): void {
    const now = this.peer.clock.now();
    this.#ledNowhere(transmission, fault, now);
    this.#owner?.attemptChanged(this, now);
  }

  /** Hands the attempt to one who only wants to hear how it ends. */
  handOver(owner: AttemptOwner<P>): void {
    this.#owner = owner;
  }

  get #latest(): Transmission {
    return this.#sent[this.#sent.length - 1] as Transmission;
  }

  get #needsEdns(): boolean {
    return this.query.dnssecOk || this.query.upstreamOptions.length > 0;
  }

  get #latestRepeat(): number {
    return Math.min(LAST_REPEAT, this.#options.timeout / 2);
  }

  /** One slow name can lift the measure of what is overdue past the timeout. */
  get #repeatAfter(): number {
    return Math.min(this.peer.roundTrips.overdueAfter, this.#latestRepeat);
  }

  #hasTried(transport: Transport | undefined, udpSize?: number): boolean {
    return this.#sent.some(
      (sent) =>
        sent.transport === (transport ?? sent.transport) && sent.udpSize === (udpSize ?? sent.udpSize),
    );
  }

  #mayDropEdns(now: number): boolean {
    return !this.#hasTried(undefined, PLAIN) && (!this.#needsEdns || this.peer.edns.mayBeLacking(now));
  }

  #send(transport: Transport, udpSize: number, original?: Transmission): Transmission {
    const transmission = new Transmission(this, transport, udpSize, this.#loopMark, original);
    // A list that is pushed to starts with room for seventeen.
    this.#sent = this.#sent.length === 0 ? [transmission] : [...this.#sent, transmission];
    transmission.sendOver(this.peer.channel(transport), this.peer.rateLimit);
    return transmission;
  }

  /** In a new way, and with a new timeout. */
  #ask(transport: Transport, udpSize: number, now: number): Transmission {
    this.sentAt = now;
    this.waiting = true;
    this.#schedule('repeat', this.#options.repeats ? now + this.#repeatAfter : NEVER);
    return this.#send(transport, udpSize);
  }

  #schedule(step: NextStep, time: number): void {
    this.#step = step;
    this.#stepAt = time;
  }

  #repeat(now: number): void {
    const { roundTrips, retries, edns } = this.peer;
    const overdue = this.#latest;
    const dueAt = overdue.sentAt + this.#repeatAfter;
    if (dueAt > now) {
      this.#schedule('repeat', dueAt);
      return;
    }
    if (overdue.holder?.mayHaveLost(overdue) && retries.spend()) {
      this.#send(overdue.transport, overdue.udpSize, overdue).budgeted = true;
    }
    const isSoon = overdue.transport === 'udp' && !edns.works(now);
    const least = isSoon ? 0 : this.#latestRepeat;
    this.#schedule('repeat otherwise', this.sentAt + Math.max(3 * roundTrips.overdueAfter, least));
  }

  /** Some servers and firewalls drop a query that has EDNS. */
  #repeatOtherwise(now: number): void {
    const overdue = this.#latest;
    const udpSize = this.#mayDropEdns(now) ? PLAIN : overdue.udpSize;
    if (overdue.hasLeft) this.#send(overdue.transport, udpSize, overdue);
  }

  #didNotFit(transmission: Transmission, message: Message | undefined, now: number): void {
    const kept = this.#heldIsPlain && this.#needsEdns ? undefined : this.#held;
    if (message && message.answer.length >= (kept?.answer.length ?? 0)) this.#hold(transmission, message);
    if (this.#hasTried('tcp')) {
      this.#ledNowhere(transmission, MALFORMED, now);
      return;
    }
    this.#recall();
    this.#ask('tcp', transmission.udpSize, now);
    // Under `prefer_udp` the client may be on TCP already, and have no use for a truncated reply.
    if (this.#held && this.peer.settings.transport !== 'udp') {
      this.#schedule('widen', now + 2 * (now - transmission.sentAt) + TCP_PATIENCE);
    }
  }

  /** TCP has failed or stalls. A client's own buffer might have been large enough to do without it. */
  #widen(now: number): void {
    const isCut = ((this.#held?.flags ?? 0) & Flag.TC) !== 0;
    if (!isCut) {
      this.#settle(MALFORMED, now);
      return;
    }
    this.#send('udp', LARGE_UDP_SIZE);
    this.#schedule('settle', now + this.peer.roundTrips.overdueAfter + TCP_PATIENCE);
  }

  #answered(transmission: Transmission, message: Message, now: number): void {
    const isPlain = transmission.udpSize === PLAIN;
    if (transmission.budgeted) this.peer.retries.refund();
    if (!isPlain || !this.#needsEdns) {
      this.#finish(message, isPlain, now);
      return;
    }
    // An outage may just have ended, or the rejection been forged. EDNS must fail after this success, too.
    this.#hold(transmission, message);
    this.#ask(transmission.transport, UDP_SIZE, now);
    // Signatures may take far longer than a plain answer that the upstream had in its cache.
    if (!this.peer.edns.isLacking(now)) return;
    this.#schedule(
      'settle',
      now + Math.max(this.peer.roundTrips.overdueAfter, 2 * (now - transmission.sentAt)),
    );
  }

  #turnedDown(transmission: Transmission, message: Message, now: number): void {
    const { rcode } = message;
    const fault = invalidReply(`replied ${rcodeNames.format(rcode)}`);
    if (this.#cameBack || (this.#held && isAnswer(this.#held.rcode))) {
      this.#ledNowhere(transmission, fault, now);
      return;
    }
    if (rcode <= MAX_PLAIN_RCODE) this.#hold(transmission, message);
    const isPlain = transmission.udpSize === PLAIN;
    const isPlainOut = this.#sent.some(({ udpSize, holder }) => udpSize === PLAIN && holder);
    if (!isPlain && isPlainOut && (this.#rejected || !this.peer.edns.works(now))) return;
    if (!isPlain && !this.#rejected && this.#mayBeAboutEdns(message, now)) {
      this.#rejected = true;
      if (isPlainOut) return;
      const udpSize = this.#mayDropEdns(now) ? PLAIN : transmission.udpSize;
      this.#ask(transmission.transport, udpSize, now).budgeted = true;
    } else if (!transmission.original?.holder) {
      // Otherwise the upstream may have turned down a repeat of a query that it is still working on.
      this.#settle(fault, now);
    }
  }

  /** RFC 6891 §7 asks for FORMERR without an OPT record, but servers turn EDNS down with every rcode. */
  #mayBeAboutEdns({ rcode, edns }: Message, now: number): boolean {
    if (!edns || rcode === Rcode.FORMERR || rcode === Rcode.NOTIMP || rcode > MAX_PLAIN_RCODE) return true;
    const isExplained = edns.options.some(({ code }) => code === OptionCode.EXTENDED_ERROR);
    return !isExplained && !this.peer.edns.works(now) && this.#mayDropEdns(now) && this.peer.retries.spend();
  }

  #ledNowhere(transmission: Transmission, fault: Fault, now: number): void {
    const first = this.#sent[0] as Transmission;
    const isRefetch = transmission.transport !== first.transport;
    if (this.#cameBack) {
      this.#settle(LOOPING, now);
    } else if (isRefetch && this.#held && !this.#hasTried('udp', LARGE_UDP_SIZE)) {
      this.#widen(now);
    } else if (this.listening) {
      return;
    } else if (!this.#held && this.#mayHaveChoked(transmission, fault, now)) {
      this.#ask(first.transport, PLAIN, now);
    } else {
      const reason = `no whole reply over UDP, and over TCP: ${fault.reason}`;
      this.#settle(isRefetch ? { ...fault, reason } : fault, now);
    }
  }

  /** It took the query, and replied with nonsense or hung up. */
  #mayHaveChoked({ transport, hasLeft }: Transmission, fault: Fault, now: number): boolean {
    const tookIt = fault === MALFORMED || (transport === 'tcp' && (hasLeft || this.#hasTried('udp')));
    return tookIt && this.#options.repeats && this.#mayDropEdns(now);
  }

  #hold({ udpSize }: Transmission, message: Message): void {
    this.#held = message;
    this.#heldIsPlain = udpSize === PLAIN;
  }

  /** Ends with what is held, or else with the fault. */
  #settle(fault: Fault, now: number): void {
    if (this.#held && !this.#cameBack) {
      this.#finish(this.#held, this.#heldIsPlain, now);
      return;
    }
    this.#recall();
    this.waiting = false;
    this.fault = fault;
  }

  #finish(message: Message, isPlain: boolean, now: number): void {
    const { edns } = this.peer;
    if (isAnswer(message.rcode) && !isPlain) edns.worked(now);
    else if (isAnswer(message.rcode) && this.#hasTried(undefined, UDP_SIZE))
      edns.onlyPlainWorked(this.startedAt, now);
    this.#recall();
    this.waiting = false;
    this.endedAt = now;
    this.fault = undefined;
    this.message = message;
  }

  #recall(): void {
    for (const transmission of this.#sent) transmission.cancel();
  }
}
