import type { Query } from '../chain/query.ts';
import { ExtendedError, Rcode } from '../wire/constants.ts';
import type { LowerName } from '../wire/name.ts';
import type { Alarms, Sleeper } from './alarms.ts';
import { Attempt, type AttemptOwner } from './attempt.ts';
import type { Fault } from './channel.ts';
import type { UpstreamContext } from './context.ts';
import { isProbe } from './loop-probe.ts';
import type { Transport } from './settings.ts';
import type { Upstream } from './upstream.ts';

/** All in milliseconds. */
const DEADLINE = 5000;
/** The jitter keeps two replicas in one loop from probing at once; the first to find it ends it for both. */
const PROBE_DELAY = 150;
const PROBE_JITTER = 200;
const PROBE_REPEAT = 1000;
/** Between attempts after two rounds, so that an instant error cannot make them spin. */
const RETRY_PAUSE = 250;

export const LOOPING: Fault = {
  extendedCode: ExtendedError.OTHER,
  reason: 'forwarding loop, it sends our queries back to us',
};

export type UpstreamAttempt = Attempt<Upstream>;

const NO_ATTEMPTS: readonly UpstreamAttempt[] = [];

export interface FlightOwner {
  readonly context: UpstreamContext;
  readonly alarms: Alarms;
}

/** What is asked, and of whom. */
export interface Errand {
  readonly query: Query;
  /** The zone under which to probe for a loop. */
  readonly zone: LowerName;
  readonly transport: Transport;
  /** In the order of the policy. Never empty. */
  readonly upstreams: readonly Upstream[];
}

/**
 * One question on its way round the upstreams. The first is asked at once, and each next one when
 * the last has failed or is overdue. Such a hedge saves time and never changes the answer: under
 * `sequential` its reply is held until all before it have failed, and otherwise an error is.
 */
export abstract class Flight implements Sleeper, AttemptOwner<Upstream> {
  alarmAt = 0;
  alarmIndex = -1;
  readonly errand: Errand;
  attempts: readonly UpstreamAttempt[] = NO_ATTEMPTS;
  readonly #owner: FlightOwner;
  #deadline = 0;
  #probeAt = 0;
  /** Counts on through the rounds. */
  #turn = 0;

  constructor(errand: Errand, owner: FlightOwner) {
    this.errand = errand;
    this.#owner = owner;
  }

  /** Called once, with the attempt whose message is the answer, or with none. */
  protected abstract landed(winner: UpstreamAttempt | undefined): void;

  start(): void {
    const { runtime, settings } = this.#owner.context;
    const now = runtime.clock.now();
    this.#deadline = now + Math.max(DEADLINE, settings.readTimeout);
    this.#probeAt = now + PROBE_DELAY + runtime.random.below(PROBE_JITTER);
    this.#proceed(now);
  }

  cancel(): void {
    this.#owner.alarms.clear(this);
    for (const attempt of this.attempts) attempt.cancel();
    this.attempts = NO_ATTEMPTS;
  }

  /** Stops waiting for an upstream that turned out to be a loop. */
  avoid(upstream: Upstream): void {
    if (isProbe(this.errand.query)) return;
    for (const attempt of this.attempts) if (attempt.peer === upstream && attempt.line) attempt.fail(LOOPING);
  }

  attemptEnded({ peer, message, fault, sentAt, startedAt }: UpstreamAttempt, now: number): void {
    if (message) peer.metrics.countReply(message.rcode, now - startedAt);
    else if (fault !== LOOPING) peer.missed(sentAt);
    this.#proceed(now);
  }

  wake(now: number): void {
    const { readTimeout } = this.#owner.context.settings;
    for (const attempt of this.attempts) {
      if (attempt.waiting && now >= Math.min(attempt.sentAt + readTimeout, this.#deadline)) {
        attempt.timeOut();
        attempt.peer.missed(attempt.sentAt);
      }
    }
    if (now >= this.#probeAt) {
      this.#probeAt = now + PROBE_REPEAT;
      this.suspectLoops();
    }
    this.#proceed(now);
  }

  /** Probes each upstream that still owes a reply. */
  protected suspectLoops(): void {
    for (const { line, peer, transport } of this.attempts) {
      if (line) peer.suspectLoop(this.errand.zone, transport);
    }
  }

  #proceed(now: number): void {
    const { settings } = this.#owner.context;
    let waiting = false;
    let held = false;
    for (const attempt of this.attempts) {
      const rcode = attempt.message?.rcode;
      waiting ||= attempt.waiting;
      if (rcode === undefined || settings.failoverRcodes.includes(rcode)) continue;
      const isAnswer = rcode === Rcode.NOERROR || rcode === Rcode.NXDOMAIN;
      if (!waiting || (isAnswer && settings.policy !== 'sequential')) {
        this.#land(attempt);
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
    if (waiting || nextAt < this.#deadline) this.#sleep(nextAt);
    else this.#land(this.attempts.findLast((attempt) => attempt.message));
  }

  /** Moves the turn to an upstream worth asking, and tells when to ask it. Infinity if there is none. */
  #nextAttemptAt(waiting: boolean): number {
    const { upstreams } = this.errand;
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
    const { upstreams } = this.errand;
    return upstreams[this.#turn % upstreams.length] as Upstream;
  }

  #isWorthAsking(upstream: Upstream): boolean {
    return (
      !upstream.loopsFor(this.errand.zone) &&
      !this.attempts.some(({ peer, message }) => peer === upstream && message)
    );
  }

  #ask(isHedge: boolean, now: number): void {
    const upstream = this.#upstreamInTurn();
    this.#turn++;
    upstream.metrics.requests.value++;
    if (isHedge) upstream.metrics.hedges.value++;
    // If the hedge wins, the overdue attempt never times out, so its upstream is checked now.
    for (const { waiting, peer, sentAt } of this.attempts) if (waiting) peer.missed(sentAt);
    const attempt = new Attempt(upstream, this.errand.query, this.errand.transport, this, now);
    this.attempts = this.attempts.length === 0 ? [attempt] : [...this.attempts, attempt];
  }

  #sleep(nextAttemptAt: number): void {
    const { readTimeout } = this.#owner.context.settings;
    let time = Math.min(nextAttemptAt, this.#probeAt, this.#deadline);
    for (const { waiting, sentAt } of this.attempts) if (waiting) time = Math.min(time, sentAt + readTimeout);
    this.#owner.alarms.set(this, time);
  }

  #land(winner: UpstreamAttempt | undefined): void {
    this.landed(winner);
    this.cancel();
  }
}
