import type { Address } from '../../base/address.ts';
import type { Query } from '../../chain/query.ts';
import type { LowerName } from '../../wire/name.ts';
import { Attempt, type AttemptOwner } from '../exchange/attempt.ts';
import { HELD_BACK, LOOPING } from '../exchange/fault.ts';
import { isAnswer } from '../exchange/messages.ts';
import { stallSince } from '../exchange/stall.ts';
import type { Arrival } from '../loops/guard.ts';
import type { Transport, UpstreamContext } from '../settings.ts';
import type { Deadline, DeadlineQueue } from './deadline-queue.ts';
import type { Upstream } from './upstream.ts';

/** All in milliseconds. */
const DEADLINE = 5000;
/** A query that loops comes back as a second client. Other replicas in the loop have none, and wait for the first. */
const PROBE_DELAY = 150;
const LONE_PROBE_DELAY = 600;
const PROBE_REPEAT = 1000;
/** Between attempts after two rounds, so that an instant error cannot make them spin. */
const RETRY_PAUSE = 250;
/** What an upstream that is known to loop is allowed, beyond its usual time, to answer a query that it sent back. */
const LOOP_PATIENCE = 200;

export type UpstreamAttempt = Attempt<Upstream>;

const NO_ATTEMPTS: readonly UpstreamAttempt[] = [];

export interface FlightOwner {
  readonly context: UpstreamContext;
  readonly deadlines: DeadlineQueue;
}

/** What is asked, and of whom. */
export interface FlightPlan {
  readonly query: Query;
  /** The zone under which to probe for a loop. */
  readonly zone: LowerName;
  readonly transport: Transport;
  /** The client that asked first. */
  readonly asker: Address;
  /** In the order of the policy. Never empty. */
  readonly upstreams: readonly Upstream[];
}

/**
 * One question on its way round the upstreams. The first is asked at once, and each next one when
 * the last has failed or is overdue. Such a hedge saves time and never changes the answer: under
 * `sequential` its reply is held until all before it have failed, and otherwise an error is.
 */
export abstract class Flight implements Deadline, AttemptOwner<Upstream> {
  dueAt = 0;
  heapIndex = -1;
  readonly plan: FlightPlan;
  attempts: readonly UpstreamAttempt[] = NO_ATTEMPTS;
  readonly #owner: FlightOwner;
  #deadline = 0;
  #probeAt = 0;
  /** Counts on through the rounds. */
  #turn = 0;

  constructor(plan: FlightPlan, owner: FlightOwner) {
    this.plan = plan;
    this.#owner = owner;
  }

  abstract get waiterCount(): number;

  protected abstract hasSecondClient(): boolean;

  /** Called once, with the attempt whose message is the answer, or with none. */
  protected abstract finished(winner: UpstreamAttempt | undefined, now: number): void;

  start(): void {
    const { runtime, settings } = this.#owner.context;
    const now = runtime.clock.now();
    this.#deadline = now + Math.max(DEADLINE, settings.readTimeout);
    this.#probeAt = now + PROBE_DELAY;
    this.#proceed(now);
  }

  cancel(): void {
    this.#owner.deadlines.clear(this);
    for (const attempt of this.attempts)
      if (!attempt.waiting || !attempt.peer.hearOut(attempt)) attempt.cancel();
    this.attempts = NO_ATTEMPTS;
  }

  /** Tells whether a query for this question is one of our own that an upstream sent back, and if so takes note. */
  recognise(arrival: Arrival): boolean {
    const { zone, asker } = this.plan;
    const attempt = this.attempts.findLast(
      (one) => one.listening && one.peer.sentBack(one, zone, arrival, arrival.from === asker),
    );
    if (!attempt) return false;
    const { clock, roundTrips } = attempt.peer;
    const patience = attempt.peer.loopsFor(zone) ? roundTrips.overdueAfter + LOOP_PATIENCE : DEADLINE;
    attempt.cameBack(clock.now() + patience);
    this.#owner.deadlines.set(this, Math.min(this.dueAt, clock.now() + patience));
    return true;
  }

  /** For an upstream that has just been found to send queries back. */
  markQueriesTo(upstream: Upstream): void {
    const mark = upstream.loopMarkFor(this.plan.zone);
    for (const attempt of this.attempts)
      if (mark && attempt.peer === upstream && attempt.waiting) attempt.mark(mark);
  }

  attemptChanged(attempt: UpstreamAttempt, now: number): void {
    this.#discountStall(now);
    this.#noteFault(attempt);
    this.#proceed(now);
  }

  wake(now: number): void {
    this.#discountStall(now);
    for (const attempt of this.attempts) {
      if (!attempt.waiting || now < Math.min(attempt.wakeAt, this.#deadline)) continue;
      if (now >= this.#deadline) attempt.timeOut(now);
      else attempt.wake(now);
      this.#noteFault(attempt);
    }
    if (now >= this.#probeAt) {
      const dueAt = (this.attempts[0]?.startedAt ?? 0) + (this.hasSecondClient() ? 0 : LONE_PROBE_DELAY);
      this.#probeAt = now < dueAt ? dueAt : now + PROBE_REPEAT;
      if (now >= dueAt) this.suspectLoops();
    }
    this.#proceed(now);
  }

  /** Probes each upstream that still owes a reply. */
  protected suspectLoops(): void {
    for (const { listening, peer, transport } of this.attempts) {
      if (listening) peer.suspectLoop(this.plan.zone, transport);
    }
  }

  #discountStall(now: number): void {
    const stall = stallSince(this.dueAt, now);
    if (stall === 0) return;
    this.#deadline += stall;
    this.#probeAt += stall;
    for (const attempt of this.attempts) if (attempt.waiting) attempt.postpone(stall, now);
  }

  #noteFault({ waiting, fault, peer, sentAt }: UpstreamAttempt): void {
    if (!waiting && fault && fault !== LOOPING && fault !== HELD_BACK) peer.missed(sentAt);
  }

  #proceed(now: number): void {
    const { settings } = this.#owner.context;
    let waiting = false;
    let held = false;
    for (const attempt of this.attempts) {
      const rcode = attempt.message?.rcode;
      waiting ||= attempt.waiting;
      if (rcode === undefined || settings.failoverRcodes.includes(rcode)) continue;
      if (!waiting || (isAnswer(rcode) && settings.policy !== 'sequential')) {
        this.#land(attempt, now);
        return;
      }
      held = true;
    }
    let nextAt = held || now >= this.#deadline ? Number.POSITIVE_INFINITY : this.#nextAttemptAt(waiting);
    if (nextAt <= now) {
      this.#ask(waiting, now);
      waiting = true;
      nextAt = this.#nextAttemptAt(waiting);
    }
    if (waiting || nextAt < this.#deadline) this.#sleep(nextAt, now);
    else
      this.#land(
        this.attempts.findLast((attempt) => attempt.message),
        now,
      );
  }

  /** Moves the turn to an upstream worth asking, and tells when to ask it. Infinity if there is none. */
  #nextAttemptAt(waiting: boolean): number {
    const { upstreams } = this.plan;
    const { maxAttempts = 2 * upstreams.length, readTimeout } = this.#owner.context.settings;
    const last = this.attempts.at(-1);
    if (!last) return Number.NEGATIVE_INFINITY;
    // Only the first round is hedged.
    const end = waiting ? upstreams.length : this.#turn + upstreams.length;
    while (this.#turn < end && !this.#isWorthAsking(this.#upstreamInTurn())) this.#turn++;
    if (this.#turn >= end || this.attempts.filter(({ message }) => !message).length >= maxAttempts) {
      return Number.POSITIVE_INFINITY;
    }
    if (last.waiting) return last.sentAt + Math.min(last.peer.roundTrips.overdueAfter, readTimeout / 2);
    return last.startedAt + (this.#turn < 2 * upstreams.length ? 0 : RETRY_PAUSE);
  }

  #upstreamInTurn(): Upstream {
    const { upstreams } = this.plan;
    return upstreams[this.#turn % upstreams.length] as Upstream;
  }

  #isWorthAsking(upstream: Upstream): boolean {
    return !this.attempts.some(
      ({ peer, message, fault }) => peer === upstream && (message || fault === LOOPING),
    );
  }

  #ask(isHedge: boolean, now: number): void {
    const upstream = this.#upstreamInTurn();
    const { query, zone, transport, asker } = this.plan;
    // Later rounds are themselves the repeats.
    const repeats = this.#turn++ < this.plan.upstreams.length;
    upstream.metrics.requests.value++;
    if (isHedge) upstream.metrics.hedges.value++;
    // If the hedge wins, the overdue attempt never times out, so its upstream is checked now.
    for (const { waiting, peer, sentAt } of this.attempts) if (waiting) peer.missed(sentAt);
    const options = {
      transport,
      timeout: upstream.settings.readTimeout,
      repeats,
      asker,
      loopMark: upstream.loopMarkFor(zone),
    };
    const attempt = new Attempt(upstream, query, options, this, now);
    this.attempts = this.attempts.length === 0 ? [attempt] : [...this.attempts, attempt];
  }

  #sleep(nextAttemptAt: number, now: number): void {
    let time = Math.min(nextAttemptAt, this.#probeAt, this.#deadline);
    for (const { waiting, wakeAt } of this.attempts) if (waiting) time = Math.min(time, wakeAt);
    // A time in the past would look like a stall.
    this.#owner.deadlines.set(this, Math.max(time, now));
  }

  #land(winner: UpstreamAttempt | undefined, now: number): void {
    const { failoverRcodes } = this.#owner.context.settings;
    // Alerts written for CoreDNS read these. It would have seen neither a hedge that lost nor a late reply.
    for (const attempt of this.attempts) {
      const { peer, message, late, startedAt, endedAt } = attempt;
      if (message && !late && (attempt === winner || failoverRcodes.includes(message.rcode))) {
        peer.metrics.countReply(message.rcode, endedAt - startedAt, this.waiterCount);
      }
    }
    this.finished(winner, now);
    this.cancel();
  }
}
