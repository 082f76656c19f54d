import { type Address, formatAddress } from '../../base/address.ts';
import {
  fitsOnWire,
  found,
  type LookupResult,
  MISSING,
  NO_DATA,
  PLUGIN,
  type Search,
  ttlOf,
} from '../../cluster/names/lookup-result.ts';
import { serviceName } from '../../cluster/names/name-parts.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import { RecordType } from '../../wire/constants.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import { makeRecord, nameData } from '../../wire/records.ts';
import { addressOfReverseName } from '../../wire/reverse-name.ts';
import type { Catalog } from './catalog.ts';
import { describeMembers, describeService } from './explanations.ts';

const PARTIAL_NAME =
  /^(?:(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){0,3}in-addr|(?:[0-9a-f]\.){0,31}ip6)\.arpa\.$/;

/** A cluster IP points at its Service alone. Any other address points at each name that resolves to it. */
export function pointersOf(
  catalog: Catalog,
  address: Address,
  reader: DependencyTracker,
): { targets: LowerName[]; ttl: number } {
  const { primaryZone, ttl } = catalog.options;
  const { local } = catalog.store;
  const services = catalog.servicesAt(address, 'clusterAddresses', reader);
  const members = services.length > 0 ? [] : catalog.membersAt(address, reader);
  if (reader.explain) {
    const lines = [
      ...services.map((held) => describeService(catalog, local, held)),
      ...describeMembers(catalog, members),
    ];
    for (const line of lines) reader.explain(PLUGIN, line);
  }
  const ids = [
    ...services.map(({ id }) => id),
    ...members.map((member) => `${catalog.labelsOf(local, member)}.${member.held.id}`),
  ];
  const targets = [...new Set(ids)].sort().map((id) => serviceName(id, primaryZone));
  return { targets: targets.filter(fitsOnWire), ttl: ttlOf(members, ttl) };
}

export function findReverse(catalog: Catalog, { name, type, reader }: Search): LookupResult {
  const address = addressOfReverseName(name);
  if (address === undefined) {
    // NXDOMAIN for a network would deny every address in it (RFC 8020).
    const isOurs = closestZone(name, catalog.options.fallthrough) === undefined;
    return isOurs && PARTIAL_NAME.test(name) ? NO_DATA : MISSING;
  }
  const { targets, ttl } = pointersOf(catalog, address, reader);
  if (targets.length === 0) {
    reader.explain?.(PLUGIN, `no Service and no ready endpoint has the address ${formatAddress(address)}`);
    return MISSING;
  }
  if (type !== RecordType.PTR) return NO_DATA;
  return found(targets.map((target) => makeRecord(name, type, ttl, nameData(target))));
}
