import { RecordType } from '../wire/constants.ts';
import { type LowerName, parentOf, ROOT } from '../wire/name.ts';
import { hasType, type Zone, type ZoneNode } from './zone.ts';

/** Where the walk down from the apex ends, and at which name. */
export type Location =
  | {
      readonly kind: 'exact' | 'wildcard' | 'delegation' | 'redirection';
      readonly owner: LowerName;
      readonly node: ZoneNode;
    }
  /** `owner` is the wildcard that would have matched. */
  | { readonly kind: 'missing'; readonly owner: LowerName };

/** RFC 1034 §4.3.2 step 3, with DNAME (RFC 6672 §3.2) and wildcards (RFC 4592 §3.3). `name` lies in the zone. */
export function locate(zone: Zone, name: LowerName, type: number): Location {
  const below: LowerName[] = [];
  for (let step = name; step !== zone.apex; step = parentOf(step)) below.push(step);
  let owner = zone.apex;
  let node = zone.node(owner) as ZoneNode;
  for (let step = below.pop(); step !== undefined; step = below.pop()) {
    if (hasType(node, RecordType.DNAME)) return { kind: 'redirection', owner, node };
    const child = zone.node(step);
    if (!child) return locateWildcard(zone, owner);
    owner = step;
    node = child;
    // A DS record belongs to the parent's side of the cut (RFC 4035 §3.1.4.1).
    const isOurs = type === RecordType.DS && owner === name;
    if (!isOurs && hasType(node, RecordType.NS)) return { kind: 'delegation', owner, node };
  }
  // Against RFC 4592 §2.2.2 and as in CoreDNS: `_acme-challenge.app` must not take `app` from the wildcard.
  // A signed zone's NSEC chain would contradict that answer.
  const wildcard = node.length === 0 && !zone.isSigned ? locateWildcard(zone, parentOf(owner)) : undefined;
  return wildcard?.kind === 'wildcard' ? wildcard : { kind: 'exact', owner, node };
}

function locateWildcard(zone: Zone, closestEncloser: LowerName): Location {
  const owner = (closestEncloser === ROOT ? '*.' : `*.${closestEncloser}`) as LowerName;
  const node = zone.node(owner);
  return node ? { kind: 'wildcard', owner, node } : { kind: 'missing', owner };
}
