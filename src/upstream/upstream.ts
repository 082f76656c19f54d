import { formatHostPort } from '../base/address.ts';
import type { Clock } from '../base/clock.ts';
import type { LowerName } from '../wire/name.ts';
import type { Peer } from './attempt.ts';
import type { Channel } from './channel.ts';
import type { UpstreamContext } from './context.ts';
import { Health } from './health.ts';
import { loopAdvice } from './loop-advice.ts';
import { LoopGuard } from './loop-guard.ts';
import { UpstreamMetrics } from './metrics.ts';
import { RoundTrips } from './round-trips.ts';
import type { Target, Transport } from './settings.ts';
import { StreamChannel } from './stream-channel.ts';
import { UdpChannel } from './udp-channel.ts';

export interface UpstreamOwner {
  readonly context: UpstreamContext;
  readonly probeSender: string;
  quarantined(upstream: Upstream, zone: LowerName): void;
}

/** One resolver: the sockets to it, and what has been learnt about it. */
export class Upstream implements Peer {
  readonly target: Target;
  /** `host:port`, as metrics and logs name it. */
  readonly address: string;
  readonly clock: Clock;
  readonly encrypted: boolean;
  readonly metrics: UpstreamMetrics;
  readonly health: Health;
  readonly roundTrips = new RoundTrips();
  /** It may loop for one zone and serve another, as the cluster's DNS does for a node cache. */
  readonly loopingZones = new Set<LowerName>();
  readonly #owner: UpstreamOwner;
  readonly #guards = new Map<LowerName, LoopGuard>();
  #udp: UdpChannel | undefined;
  #stream: StreamChannel | undefined;
  #heardAt = Number.NEGATIVE_INFINITY;
  #retired = false;

  constructor(target: Target, owner: UpstreamOwner) {
    const { runtime } = owner.context;
    this.target = target;
    this.address = formatHostPort(target);
    this.clock = runtime.clock;
    this.encrypted = target.tlsName !== undefined;
    this.metrics = new UpstreamMetrics(runtime.metrics, this.address);
    this.health = new Health(this, owner.context, this.metrics);
    this.#owner = owner;
  }

  channel(transport: Transport): Channel {
    if (transport === 'udp') {
      this.#udp ??= new UdpChannel(this.target, this.#owner.context, this.metrics);
      return this.#udp;
    }
    this.#stream ??= new StreamChannel(this.target, this.#owner.context, this.metrics);
    return this.#stream;
  }

  heard(roundTrip: number, now: number): void {
    this.#heardAt = now;
    this.roundTrips.add(roundTrip);
    this.health.heard();
  }

  /** A query sent at `sentAt` got no reply. That says nothing against an upstream that has answered others since. */
  missed(sentAt: number): void {
    if (this.#heardAt <= sentAt && !this.#retired) this.health.doubt();
  }

  loopsFor(zone: LowerName): boolean {
    return this.loopingZones.size > 0 && this.loopingZones.has(zone);
  }

  suspectLoop(zone: LowerName, transport: Transport, insistFor?: number): void {
    if (this.#retired) return;
    let guard = this.#guards.get(zone);
    if (!guard) {
      guard = new LoopGuard(this, zone, this.#owner.context.runtime, {
        sender: this.#owner.probeSender,
        quarantineChanged: ({ quarantined }) => (quarantined ? this.#quarantine(zone) : this.#release(zone)),
      });
      this.#guards.set(zone, guard);
    }
    guard.suspect(transport, insistFor);
  }

  probeSighted(nonce: string): void {
    for (const guard of this.#guards.values()) guard.sighted(nonce);
  }

  /** Ends its checks and probes. Queries under way go on, and each socket closes after its last. */
  retire(): void {
    this.#retired = true;
    this.health.stop();
    for (const guard of this.#guards.values()) guard.stop();
    this.#udp?.retire();
    this.#stream?.retire();
  }

  #quarantine(zone: LowerName): void {
    const { cause, remedy } = loopAdvice(this.target);
    this.loopingZones.add(zone);
    this.metrics.loops.value++;
    this.#owner.context.runtime.log.error(
      `forwarding loop: upstream ${this.address} sends queries for zone "${zone}" back to this server, ` +
        `and is not used until that ends. Likely cause: ${cause}. Remedy: ${remedy}.`,
    );
    this.#owner.quarantined(this, zone);
  }

  #release(zone: LowerName): void {
    this.loopingZones.delete(zone);
    this.#owner.context.runtime.log.info(
      `upstream ${this.address} no longer sends queries for zone "${zone}" back, and is in use again`,
    );
  }
}
