import type { Query } from '../../chain/query.ts';
import type { Trail } from '../../chain/trail.ts';
import { closestZone, type LowerName, lowerCase } from '../../wire/name.ts';

/**
 * CoreDNS matches the zones of `cache` against the client's name up to 1.13, and later against the name that `rewrite`
 * made. Either counts here, so that no Corefile loses its cache.
 */
export function isInScope(zones: readonly LowerName[], query: Query, trail: Trail): boolean {
  if (closestZone(query.name, zones) !== undefined) return true;
  const asked = trail.isLookup ? undefined : trail.clientsName;
  return asked !== undefined && closestZone(lowerCase(asked), zones) !== undefined;
}
