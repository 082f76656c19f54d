import { inPrefix, type Prefix } from '../../base/address.ts';
import { type Random, shuffled } from '../../base/random.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { isAddressType } from '../../wire/records.ts';

export type Reordering = (reply: Reply, trail: Trail) => Reply;

type Records = readonly ResourceRecord[];

export const isAddress = ({ type }: ResourceRecord): boolean => isAddressType(type);
const isAlias = ({ type }: ResourceRecord): boolean => type === RecordType.CNAME;
const isMailExchange = ({ type }: ResourceRecord): boolean => type === RecordType.MX;

/** Rearranges the chosen records among the places that they hold. */
export function rearrange(
  records: Records,
  chosen: (record: ResourceRecord) => boolean,
  arrange: (records: Records) => Records,
): Records {
  const arranged = arrange(records.filter(chosen));
  let next = 0;
  return records.map((record) => (chosen(record) ? (arranged[next++] as ResourceRecord) : record));
}

/**
 * With `deferred`, addresses are shuffled as each reply is sent, so the reply itself can be stored.
 * Otherwise a later step needs to see the order.
 */
export function roundRobin(random: Random, deferred: boolean): Reordering {
  const shuffle = (records: Records): Records => shuffled(records, random);
  return (reply, trail) => {
    if (deferred) trail.shuffleAddresses();
    if (reply.answer.length < 2) return reply;
    let answer = aliasesFirst(reply.answer);
    for (const chosen of deferred ? [isMailExchange] : [isMailExchange, isAddress]) {
      if (answer.findIndex(chosen) === answer.findLastIndex(chosen)) continue;
      trail.doNotStore();
      answer = rearrange(answer, chosen, shuffle);
    }
    return answer === reply.answer ? reply : { ...reply, answer };
  };
}

/** Some stub resolvers stop at an address that stands ahead of its CNAME. */
function aliasesFirst(records: Records): Records {
  const firstAddress = records.findIndex(isAddress);
  if (firstAddress < 0 || records.findLastIndex(isAlias) < firstAddress) return records;
  return [...records.filter(isAlias), ...records.filter((record) => !isAlias(record))];
}

/** Addresses in an earlier prefix go first. Equals keep the order that `base` gave them. */
export function preferring(prefixes: readonly Prefix[], base: Reordering): Reordering {
  function rank({ data }: ResourceRecord): number {
    const index = prefixes.findIndex((prefix) => inPrefix(data, prefix));
    return index < 0 ? prefixes.length : index;
  }
  const sort = (records: Records): Records => records.toSorted((one, other) => rank(one) - rank(other));
  return (reply, trail) => {
    const balanced = base(reply, trail);
    const { answer, additional } = balanced;
    if (answer.length < 2 && additional.length < 2) return balanced;
    return {
      ...balanced,
      answer: rearrange(answer, isAddress, sort),
      additional: rearrange(additional, isAddress, sort),
    };
  };
}
