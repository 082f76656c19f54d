import type { Clock } from '../../base/clock.ts';
import { RateLimit } from './rate-limit.ts';

interface Demand {
  readonly addresses: readonly string[];
  readonly perSecond: number;
}

/** Demands that have an upstream in common become one, at the lowest of their rates. */
function joined(demands: Iterable<Demand>): Demand[] {
  let groups: Demand[] = [];
  for (const demand of demands) {
    const related = groups.filter(({ addresses }) => addresses.some((one) => demand.addresses.includes(one)));
    const all = [...related, demand];
    groups = groups.filter((group) => !related.includes(group));
    groups.push({
      addresses: [...new Set(all.flatMap(({ addresses }) => addresses))],
      perSecond: Math.min(...all.map(({ perSecond }) => perSecond)),
    });
  }
  return groups;
}

/** A server's limits, by upstream. Each binds every line that sends there, and lasts while any line demands one. */
export class RateLimits {
  readonly #clock: Clock;
  readonly #demands = new Map<object, Demand>();
  #byAddress = new Map<string, RateLimit>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  of(address: string): RateLimit | undefined {
    return this.#byAddress.size === 0 ? undefined : this.#byAddress.get(address);
  }

  /** Replaces what `owner` demanded before. */
  demand(owner: object, addresses: readonly string[], perSecond: number): void {
    this.#demands.set(owner, { addresses, perSecond });
    this.#regroup();
  }

  withdraw(owner: object): void {
    if (this.#demands.delete(owner)) this.#regroup();
  }

  /** A limit that is left out still serves those who wait in it. */
  #regroup(): void {
    const before = this.#byAddress;
    const unused = new Set(before.values());
    this.#byAddress = new Map();
    for (const { addresses, perSecond } of joined(this.#demands.values())) {
      const former = addresses.flatMap((address) => before.get(address) ?? []);
      const limit =
        former.find((one) => unused.delete(one)) ??
        new RateLimit(this.#clock, perSecond, former.length === 0);
      limit.perSecond = perSecond;
      for (const address of addresses) this.#byAddress.set(address, limit);
    }
  }
}
