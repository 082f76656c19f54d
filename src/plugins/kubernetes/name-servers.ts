import type { Address } from '../../base/address.ts';
import { fitsOnWire, found, type LookupResult, type Search } from '../../cluster/names/lookup-result.ts';
import { inZone, isReverse, serviceName } from '../../cluster/names/name-parts.ts';
import { endpointsKey } from '../../cluster/store/collection.ts';
import { membersOf } from '../../cluster/store/listing.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import { RecordType } from '../../wire/constants.ts';
import type { LowerName } from '../../wire/name.ts';
import { addressRecord, makeRecord, nameData } from '../../wire/records.ts';
import type { Catalog, ServedMember } from './catalog.ts';

/** Behind a headless Service, the other servers in the same slice are name servers too. */
function withPeers(member: ServedMember, reader: DependencyTracker): ServedMember[] {
  const { held, listing } = member;
  if (!held.service.headless) return [member];
  reader.dependOn(endpointsKey(held.id));
  return membersOf(listing).flatMap((peer) =>
    peer.endpoint.ready && !peer.endpoint.alias ? { ...peer, held } : [],
  );
}

/** The Services that this server is an endpoint of, or else itself as `ns.dns`, each with its addresses. */
export function nameServersOf(
  catalog: Catalog,
  zone: LowerName,
  reader: DependencyTracker,
): Map<LowerName, Set<Address>> {
  const { local } = catalog.store;
  const isForward = !isReverse(zone) && catalog.directoryOf(zone) === local;
  const home = isForward ? zone : catalog.options.primaryZone;
  const servers = new Map<LowerName, Set<Address>>();
  const own = catalog.localAddresses.flatMap((address) => catalog.membersAt(address, reader));
  for (const member of own.flatMap((it) => withPeers(it, reader))) {
    const { id, service } = member.held;
    const name = serviceName(service.headless ? `${catalog.labelsOf(local, member)}.${id}` : id, home);
    const addresses = service.headless ? [member.endpoint.address] : service.clusterAddresses;
    if (fitsOnWire(name)) servers.set(name, new Set([...(servers.get(name) ?? []), ...addresses]));
  }
  return servers.size > 0 ? servers : new Map([[inZone('ns.dns', zone), new Set(catalog.localAddresses)]]);
}

export function findNameServers(catalog: Catalog, { zone, reader }: Search): LookupResult {
  const { ttl } = catalog.options;
  const servers = [...nameServersOf(catalog, zone, reader)];
  return found(
    servers.map(([name]) => makeRecord(zone, RecordType.NS, ttl, nameData(name))),
    servers.flatMap(([name, addresses]) =>
      [...addresses].map((address) => addressRecord(name, ttl, address)),
    ),
  );
}
