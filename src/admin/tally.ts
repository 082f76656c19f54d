import type { Address } from '../base/address.ts';
import { typeNames } from '../wire/mnemonics.ts';
import type { LowerName } from '../wire/name.ts';
import { HeavyHitters } from './heavy-hitters.ts';
import { formatOutcome, verdictOf } from './outcome.ts';
import type { QuestionRow, Ranking } from './reports.ts';

/** Whatever makes up a thousandth of a list's queries is sure to be seen. */
const KEYS_KEPT = 1000;

/** The queries of one interval. A question's key is its words with spaces between, which no name holds. */
export class Tally {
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
): Ranking<Row> {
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
