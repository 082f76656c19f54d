import type { Address } from '../../base/address.ts';
import type { Timer } from '../../base/clock.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Classifier } from '../../chain/client-class.ts';
import type { Observer } from '../../chain/exchange.ts';
import { UNTRACKED } from '../../cluster/view.ts';
import type { StandingAt } from './clients.ts';
import type { RateLine } from './options.ts';

const SWEEP_INTERVAL = 500;
/** A client that has run out is let in again with this share of a second's queries, so that its class seldom changes. */
const REFILL_SHARE = 0.05;
/** Of clients that asked within the last second. Further ones go unmetered until the next sweep. */
const MAX_METERS = 65_536;
const FORMS = ['name', 'selector', 'all'];
export const WITHIN_RATE = -1;

/** A token bucket that holds one second's queries. */
class Meter {
  line = WITHIN_RATE;
  rate = Number.POSITIVE_INFINITY;
  tokens = Number.POSITIVE_INFINITY;
  countedAt = Number.NEGATIVE_INFINITY;
  /** Queries that paid in the chain, and whose observer has yet to run. */
  prepaid = 0;
  isOver = false;
  hasAsked = true;
}

const keyOf = (address: Address): string => `rate ${address}`;

/**
 * Meters each client. Most queries never reach the chain, so a client that has run out becomes a class of its own,
 * for which the answer table holds refusals. The chain charges at once, since a reply may take long.
 */
export class Rates {
  /** The most specific first, and among equals the lowest. */
  readonly lines: readonly RateLine[];
  readonly #standingAt: StandingAt;
  readonly #runtime: Runtime;
  readonly #meters = new Map<Address, Meter>();
  readonly #timer: Timer;

  constructor(lines: readonly RateLine[], standingAt: StandingAt, runtime: Runtime) {
    const rank = ({ subject }: RateLine): number => FORMS.indexOf(subject.form);
    this.lines = lines.toSorted((one, other) => rank(one) - rank(other) || one.rate - other.rate);
    this.#standingAt = standingAt;
    this.#runtime = runtime;
    this.#timer = runtime.clock.every(SWEEP_INTERVAL, () => this.#sweep(), 'chore');
  }

  /** The index of the line whose rate the client has used up, or `WITHIN_RATE`. */
  readonly exceeded: Classifier<number> = ({ address }, reader) => {
    reader.dependOn(keyOf(address));
    const meter = this.#meters.get(address);
    return meter?.isOver ? meter.line : WITHIN_RATE;
  };

  /** For every reply to a query that was let in. */
  readonly observer: Observer = (exchange) => {
    const address = exchange.clientAddress();
    const meter = this.#meterOf(address);
    if (meter.prepaid > 0) meter.prepaid--;
    else this.#take(meter, address, exchange.finishedAt);
  };

  charge(address: Address): void {
    const meter = this.#meterOf(address);
    meter.prepaid++;
    this.#take(meter, address, this.#runtime.clock.now());
  }

  /** An address without a pod is held to the line for all. */
  lineFor(address: Address): number {
    const standing = this.#standingAt(address, UNTRACKED);
    if (standing === 'exempt') return WITHIN_RATE;
    const { name, object } = standing === 'unknown' ? { name: '', object: undefined } : standing;
    return this.lines.findIndex(({ subject }) => subject.takes(name, object));
  }

  close(): void {
    this.#timer.cancel();
  }

  #meterOf(address: Address): Meter {
    let meter = this.#meters.get(address);
    if (!meter) {
      meter = new Meter();
      this.#assign(meter, address);
      if (this.#meters.size < MAX_METERS) this.#meters.set(address, meter);
    }
    return meter;
  }

  #assign(meter: Meter, address: Address): void {
    const line = this.lineFor(address);
    if (line === meter.line) return;
    if (meter.isOver) this.#setOver(meter, address, false);
    meter.line = line;
    meter.rate = this.lines[line]?.rate ?? Number.POSITIVE_INFINITY;
    meter.tokens = meter.rate;
  }

  #take(meter: Meter, address: Address, now: number): void {
    const { rate } = meter;
    meter.hasAsked = true;
    if (meter.line === WITHIN_RATE) return;
    meter.tokens = Math.min(rate, meter.tokens + ((now - meter.countedAt) * rate) / 1000) - 1;
    meter.countedAt = now;
    if (meter.tokens >= 1 || meter.isOver) return;
    this.#setOver(meter, address, true);
    const wait = ((Math.max(1, REFILL_SHARE * rate) - meter.tokens) * 1000) / rate;
    this.#runtime.clock.after(wait, () => this.#setOver(meter, address, false));
  }

  #setOver(meter: Meter, address: Address, isOver: boolean): void {
    meter.isOver = isOver;
    this.#runtime.versions.bump(keyOf(address));
  }

  /** Follows labels and addresses that have changed, and drops the meters that a new one would equal. */
  #sweep(): void {
    const now = this.#runtime.clock.now();
    for (const [address, meter] of this.#meters) {
      if (!meter.hasAsked && !meter.isOver && now - meter.countedAt >= 1000) this.#meters.delete(address);
      else this.#assign(meter, address);
      meter.hasAsked = false;
    }
  }
}
