import { type Address, inPrefix } from '../../base/address.ts';
import type { Classifier } from '../../chain/client-class.ts';
import type { Query } from '../../chain/query.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import type { AccessList, AclPolicy } from './options.ts';

export interface AclRule extends AclPolicy {
  readonly zone: LowerName;
}

/** The rules that concern a question, in the order in which they are tried. */
interface RuleSet {
  readonly rules: readonly AclRule[];
  /** The index of the rule that denies the query, or -1. A number where no client's address matters. */
  readonly deny: number | Classifier<number>;
}

export function firstRuleFor(rules: readonly AclRule[], address: Address): number {
  return rules.findIndex(({ sources }) => !sources || sources.some((source) => inPrefix(address, source)));
}

function ruleSetOf(rules: readonly AclRule[]): RuleSet {
  // All who are allowed are one class, whichever rule allows them.
  const denying = (index: number): number => ((rules[index]?.action ?? 'allow') === 'allow' ? -1 : index);
  if (!rules[0]?.sources) return { rules, deny: denying(0) };
  return { rules, deny: ({ address }) => denying(firstRuleFor(rules, address)) };
}

/** Questions that the lists cannot tell apart share one set, so there are no more than zones times named types. */
export function rulesByQuestion(lists: readonly AccessList[]): (query: Query) => RuleSet {
  const namedTypes = new Set(
    lists.flatMap(({ policies }) => policies.flatMap(({ types = [] }) => [...types])),
  );
  const allZones = lists.flatMap(({ zones }) => zones);
  const sets = new Map<string, RuleSet>();
  return ({ name, type }) => {
    const key = `${closestZone(name, allZones) ?? ''} ${namedTypes.has(type) ? type : ''}`;
    let set = sets.get(key);
    if (set) return set;
    set = ruleSetOf(
      lists.flatMap(({ zones, policies }) => {
        const zone = closestZone(name, zones);
        return zone
          ? policies.filter(({ types }) => !types || types.has(type)).map((policy) => ({ ...policy, zone }))
          : [];
      }),
    );
    sets.set(key, set);
    return set;
  };
}
