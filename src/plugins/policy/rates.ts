import type { Address } from '../../base/address.ts';
import { AddressTable, FIRST_FIELD, NO_ROW } from '../../base/address-table.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Classifier } from '../../chain/client-class.ts';
import type { Observer } from '../../chain/exchange.ts';
import { UNTRACKED } from '../../cluster/view.ts';
import type { StandingAt } from './clients.ts';
import type { RateLine } from './options.ts';

/** A client's line is looked up again in each such span of milliseconds, so a changed label counts within 1 s. */
const REVIEW_SPAN = 800;
/** A client that has run out is let in again with this share of a second's queries, so that its class seldom changes. */
const REFILL_SHARE = 0.05;
const MAX_ROWS = 65_536;
const FORMS = ['name', 'selector', 'all'];
export const WITHIN_RATE = -1;

/** A row is a token bucket that holds one second's queries. The first two are in doubles, and the others in words. */
const TOKENS = FIRST_FIELD / 2;
const COUNTED_AT = FIRST_FIELD / 2 + 1;
/** Zero for a client without a limit. */
const RATE = FIRST_FIELD + 4;
/** Queries that paid in the chain, and whose observer has yet to run. */
const PREPAID = FIRST_FIELD + 5;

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
  readonly #rows = new AddressTable(MAX_ROWS);
  /** The line of each client that has run out. */
  readonly #over = new Map<Address, number>();

  constructor(lines: readonly RateLine[], standingAt: StandingAt, runtime: Runtime) {
    const rank = ({ subject }: RateLine): number => FORMS.indexOf(subject.form);
    this.lines = lines.toSorted((one, other) => rank(one) - rank(other) || one.rate - other.rate);
    this.#standingAt = standingAt;
    this.#runtime = runtime;
  }

  /** The index of the line whose rate the client has used up, or `WITHIN_RATE`. */
  readonly exceeded: Classifier<number> = ({ address }, reader) => {
    reader.dependOn(keyOf(address));
    return this.#over.get(address) ?? WITHIN_RATE;
  };

  /** For every reply to a query that was let in. */
  readonly observer: Observer = (exchange) => {
    const address = exchange.clientAddress();
    const row = this.#rowOf(address);
    const { words } = this.#rows;
    if ((words[row + PREPAID] as number) > 0) (words[row + PREPAID] as number)--;
    else this.#take(row, address, exchange.finishedAt);
  };

  charge(address: Address): void {
    const row = this.#rowOf(address);
    (this.#rows.words[row + PREPAID] as number)++;
    this.#take(row, address, this.#runtime.clock.now());
  }

  /** An address without a pod is held to the line for all. */
  lineFor(address: Address): number {
    const standing = this.#standingAt(address, UNTRACKED);
    if (standing === 'exempt') return WITHIN_RATE;
    const { name, object } = standing === 'unknown' ? { name: '', object: undefined } : standing;
    return this.lines.findIndex(({ subject }) => subject.takes(name, object));
  }

  #rowOf(address: Address): number {
    const known = this.#rows.find(address);
    if (known !== NO_ROW) return known;
    const row = this.#rows.add(address);
    this.#rows.doubles[row / 2 + COUNTED_AT] = Number.NEGATIVE_INFINITY;
    return row;
  }

  #take(row: number, address: Address, now: number): void {
    const { words, doubles } = this.#rows;
    const bucket = row >>> 1;
    const countedAt = doubles[bucket + COUNTED_AT] as number;
    if (Math.floor(now / REVIEW_SPAN) !== Math.floor(countedAt / REVIEW_SPAN)) this.#review(row, address);
    const rate = words[row + RATE] as number;
    doubles[bucket + COUNTED_AT] = now;
    if (rate === 0) return;
    const tokens =
      Math.min(rate, (doubles[bucket + TOKENS] as number) + ((now - countedAt) * rate) / 1000) - 1;
    doubles[bucket + TOKENS] = tokens;
    if (tokens < 1) this.#shutOut(address, ((Math.max(1, REFILL_SHARE * rate) - tokens) * 1000) / rate);
  }

  #review(row: number, address: Address): void {
    const { words, doubles } = this.#rows;
    const rate = this.lines[this.lineFor(address)]?.rate ?? 0;
    if (rate !== words[row + RATE]) doubles[row / 2 + TOKENS] = rate;
    words[row + RATE] = rate;
  }

  #shutOut(address: Address, milliseconds: number): void {
    const { clock, versions } = this.#runtime;
    if (this.#over.has(address)) return;
    this.#over.set(address, this.lineFor(address));
    versions.bump(keyOf(address));
    clock.after(milliseconds, () => {
      this.#over.delete(address);
      versions.bump(keyOf(address));
    });
  }
}
