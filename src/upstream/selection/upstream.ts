import { type Address, formatHostPort } from '../../base/address.ts';
import type { Clock } from '../../base/clock.ts';
import type { EdnsOption } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import type { RateLimit } from '../admission/rate-limit.ts';
import type { Attempt, AttemptTarget } from '../exchange/attempt.ts';
import { BackgroundAttempt } from '../exchange/background-attempt.ts';
import type { UpstreamChannel } from '../exchange/channel.ts';
import { EdnsSupport } from '../exchange/edns-support.ts';
import { RetryBudget } from '../exchange/retry-budget.ts';
import { RoundTrips } from '../exchange/round-trips.ts';
import { StreamChannel } from '../exchange/stream-channel.ts';
import { UdpChannel } from '../exchange/udp-channel.ts';
import { loopAdvice } from '../loops/advice.ts';
import { type Arrival, LoopGuard } from '../loops/guard.ts';
import { newLoopMark } from '../loops/probe.ts';
import { UpstreamMetrics } from '../metrics.ts';
import type { ChannelClass, ForwardSettings, Target, Transport, UpstreamContext } from '../settings.ts';
import { Health } from './health.ts';

export interface UpstreamOwner {
  readonly context: UpstreamContext;
  readonly probeSender: string;
  /** The upstream has been found to send queries back, or to send them by another way. */
  foundWayBack(upstream: Upstream): void;
  /** An upstream that failed a health check has replied. */
  recovered(): void;
}

/** One resolver: the sockets to it, and what has been learnt about it. */
export class Upstream implements AttemptTarget {
  readonly target: Target;
  /** `host:port`, as metrics and logs name it. */
  readonly address: string;
  readonly clock: Clock;
  readonly settings: ForwardSettings;
  readonly encrypted: boolean;
  readonly metrics: UpstreamMetrics;
  readonly health: Health;
  readonly roundTrips = new RoundTrips();
  readonly edns = new EdnsSupport();
  readonly retries = new RetryBudget();
  /** It may loop for one zone and serve another, as the cluster's DNS does for a node cache. */
  readonly loopingZones = new Set<LowerName>();
  readonly #owner: UpstreamOwner;
  readonly #guards = new Map<LowerName, LoopGuard>();
  readonly #loopMark: EdnsOption;
  #udp: UdpChannel | undefined;
  #stream: UpstreamChannel | undefined;
  #outrun: BackgroundAttempt | undefined;
  #heardAt = Number.NEGATIVE_INFINITY;
  #retired = false;

  constructor(target: Target, owner: UpstreamOwner) {
    const { runtime, settings } = owner.context;
    this.target = target;
    this.address = formatHostPort(target);
    this.clock = runtime.clock;
    this.settings = settings;
    this.encrypted = target.tlsName !== undefined;
    this.metrics = new UpstreamMetrics(runtime.metrics, this.address);
    this.health = new Health(this, owner.context, this.metrics);
    this.#owner = owner;
    this.#loopMark = newLoopMark(runtime.random);
  }

  get rateLimit(): RateLimit | undefined {
    return this.#owner.context.rateLimits.of(this.address);
  }

  channel(transport: Transport): UpstreamChannel {
    if (transport === 'udp') {
      this.#udp ??= new UdpChannel(this.target, this.#owner.context, this.metrics);
      return this.#udp;
    }
    const { context } = this.#owner;
    const Channel =
      this.target.httpPath === undefined ? StreamChannel : (context.HttpsChannel as ChannelClass);
    this.#stream ??= new Channel(this.target, context, this.metrics);
    return this.#stream;
  }

  heard(roundTrip: number, now: number): void {
    this.#heardAt = now;
    this.roundTrips.add(roundTrip);
    if (this.health.hasFailed) this.#owner.recovered();
    this.health.heard();
  }

  /** A query sent at `sentAt` got no reply. That says nothing against an upstream that has answered others since. */
  missed(sentAt: number): void {
    if (this.#heardAt <= sentAt && !this.#retired) this.health.doubt();
  }

  /**
   * Takes over an attempt that no client needs any more, if only its reply can clear the upstream of
   * doubt: one that is merely slow may well ignore health checks. Tells whether it did.
   */
  hearOut(attempt: Attempt): boolean {
    if (this.#outrun || !this.health.doubted) return false;
    this.#outrun = new BackgroundAttempt(attempt, () => (this.#outrun = undefined));
    return true;
  }

  loopsFor(zone: LowerName): boolean {
    return this.loopingZones.size > 0 && this.loopingZones.has(zone);
  }

  /** Only an upstream that is known to send queries back is shown the mark. */
  loopMarkFor(zone: LowerName): EdnsOption | undefined {
    return this.#guards.get(zone)?.waysBack.size ? this.#loopMark : undefined;
  }

  sendsBackFrom(address: Address, zone: LowerName): boolean {
    return this.#guards.get(zone)?.waysBack.has(address) === true;
  }

  /** Whether a query for the question of `attempt` is that attempt, sent back by this upstream. */
  sentBack(attempt: Attempt, zone: LowerName, { from, marks }: Arrival, isFromAsker: boolean): boolean {
    if (marks.includes(this.#loopMark.data)) return true;
    const markSurvives = this.#guards.get(zone)?.waysBack.get(from);
    // Without a mark to go by, a client that shares the upstream's address may just be asking again.
    return markSurvives !== undefined && !(markSurvives && attempt.marked) && !isFromAsker;
  }

  suspectLoop(zone: LowerName, transport: Transport, insistFor?: number): void {
    if (this.#retired) return;
    let guard = this.#guards.get(zone);
    if (!guard) {
      guard = new LoopGuard(this, zone, this.#owner.context.runtime, {
        sender: this.#owner.probeSender,
        mark: this.#loopMark,
        foundWayBack: () => this.#owner.foundWayBack(this),
        loopingChanged: (looping) => (looping ? this.#loopBegan(zone) : this.#loopEnded(zone)),
      });
      this.#guards.set(zone, guard);
    }
    guard.suspect(transport, insistFor);
  }

  probeSighted(nonce: string, arrival: Arrival): void {
    for (const guard of this.#guards.values()) guard.sighted(nonce, arrival);
  }

  /** Ends its checks and probes. Queries under way go on, and each socket closes after its last. */
  retire(): void {
    this.#retired = true;
    this.health.stop();
    this.#outrun?.cancel();
    for (const guard of this.#guards.values()) guard.stop();
    this.#udp?.retire();
    this.#stream?.retire();
  }

  #loopBegan(zone: LowerName): void {
    const { cause, remedy } = loopAdvice(this.target);
    this.loopingZones.add(zone);
    this.metrics.loops.value++;
    this.#owner.context.runtime.log.error(
      `forwarding loop: upstream ${this.address} sends queries for zone "${zone}" back to this server, ` +
        `and those fail unless another upstream answers them. Likely cause: ${cause}. Remedy: ${remedy}.`,
    );
  }

  #loopEnded(zone: LowerName): void {
    this.loopingZones.delete(zone);
    this.#owner.context.runtime.log.info(
      `the loop through upstream ${this.address} for zone "${zone}" has ended`,
    );
  }
}
