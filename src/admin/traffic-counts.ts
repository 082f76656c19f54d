import type { Address } from '../base/address.ts';
import { typeNames } from '../wire/mnemonics.ts';
import type { LowerName } from '../wire/name.ts';
import { formatOutcome, verdictOf } from './outcome.ts';
import type { QuestionRow, TopList } from './reports.ts';

/**
 * Finds the most frequent keys of a stream in bounded memory (Misra and Gries, 1982). Of n keys added,
 * any that makes up more than n / (capacity + 1) is held, and no count is too high or more than that too low.
 */
export class HeavyHitters<Key> {
  /** How far any count may be too low. */
  undercount = 0;
  readonly #capacity: number;
  readonly #counters = new Map<Key, { count: number }>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  add(key: Key): void {
    const counters = this.#counters;
    const counter = counters.get(key);
    if (counter) counter.count++;
    else if (counters.size < this.#capacity) counters.set(key, { count: 1 });
    else {
      // Each step undoes one earlier addition, so the cost per key stays constant.
      this.undercount++;
      for (const [held, other] of counters) if (--other.count === 0) counters.delete(held);
    }
  }

  heaviest(limit: number): { key: Key; count: number }[] {
    return Array.from(this.#counters, ([key, { count }]) => ({ key, count }))
      .sort((one, other) => other.count - one.count)
      .slice(0, limit);
  }
}

/** Whatever makes up a thousandth of a list's queries is sure to be seen. */
const KEYS_KEPT = 1000;

/** The queries of one interval. A question's key is its words with spaces between, which no name holds. */
export class TrafficCounts {
  readonly totals = { queries: 0, denials: 0, failures: 0 };
  readonly clients = new HeavyHitters<Address>(KEYS_KEPT);
  readonly names = new HeavyHitters<string>(KEYS_KEPT);
  readonly denials = new HeavyHitters<string>(KEYS_KEPT);
  readonly failures = new HeavyHitters<string>(KEYS_KEPT);

  add(client: Address, name: LowerName, type: number, outcome: number): void {
    const question = `${name} ${type}`;
    this.totals.queries++;
    this.clients.add(client);
    this.names.add(question);
    const verdict = verdictOf(outcome);
    if (verdict === 'answer') return;
    const list = verdict === 'denial' ? 'denials' : 'failures';
    this.totals[list]++;
    this[list].add(`${question} ${outcome}`);
  }
}

export function rank<Key, Row>(
  hitters: HeavyHitters<Key>,
  limit: number,
  rowOf: (key: Key) => Row,
): TopList<Row> {
  const rows = hitters.heaviest(limit).map(({ key, count }) => ({ ...rowOf(key), count }));
  return { rows, undercount: hitters.undercount };
}

export function questionOf(key: string): QuestionRow {
  const [name = '', type, outcome] = key.split(' ');
  return {
    name,
    type: typeNames.format(Number(type)),
    ...(outcome && { outcome: formatOutcome(Number(outcome)) }),
  };
}
