import type { Query } from '../../chain/query.ts';
import type { LowerName } from '../../wire/name.ts';

/** No name holds a raw tab, and JSON holds none either. */
const SEPARATOR = '\t';
const RECURSION_DESIRED = 1;
const CHECKING_DISABLED = 2;
const DNSSEC_OK = 4;

/**
 * Everything that the upstream is told, and so everything that its reply can depend on. Two queries
 * share an entry only if they would send the same question upstream. Saved state holds these keys, so their
 * form must stay readable.
 */
export function keyOf(query: Query): string {
  const bits =
    (query.recursionDesired ? RECURSION_DESIRED : 0) |
    (query.checkingDisabled ? CHECKING_DISABLED : 0) |
    (query.dnssecOk ? DNSSEC_OK : 0);
  const parts: (string | number)[] = [query.name, query.type, query.class, bits];
  if (query.upstreamOptions.length > 0) parts.push(JSON.stringify(query.upstreamOptions));
  // Unlike `+`, this makes one flat string, which is the smallest to keep.
  return parts.join(SEPARATOR);
}

export function nameOf(key: string): LowerName {
  return key.slice(0, key.indexOf(SEPARATOR)) as LowerName;
}

/** The query that fills an entry. AD is always asked for, and masked for each client (RFC 6840 §5.8). */
export function fillingQuery(query: Query): Query {
  return { ...query, authenticData: true, wantsNsid: false };
}

/** The filling query of the entry that has this key. */
export function queryOf(key: string): Query {
  const [name, type, queryClass, bits, options = '[]'] = key.split(SEPARATOR);
  return {
    name: name as LowerName,
    type: Number(type),
    class: Number(queryClass),
    recursionDesired: (Number(bits) & RECURSION_DESIRED) !== 0,
    checkingDisabled: (Number(bits) & CHECKING_DISABLED) !== 0,
    authenticData: true,
    dnssecOk: (Number(bits) & DNSSEC_OK) !== 0,
    wantsNsid: false,
    upstreamOptions: JSON.parse(options),
  };
}
