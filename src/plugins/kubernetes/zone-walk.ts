import type { Address } from '../../base/address.ts';
import { fitsOnWire } from '../../cluster/names/lookup-result.ts';
import { inZone, isReverse, serviceName } from '../../cluster/names/name-parts.ts';
import type { Port } from '../../cluster/objects.ts';
import type { HeldService } from '../../cluster/store/service-table.ts';
import type { Directory } from '../../cluster/store/slice-table.ts';
import { type DependencyTracker, UNTRACKED } from '../../cluster/view.ts';
import { MAX_LABEL_SIZE, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import { reverseName } from '../../wire/reverse-name.ts';
import type { Catalog } from './catalog.ts';
import { findRecords } from './records.ts';
import { pointersOf } from './reverse-records.ts';

type Candidate = readonly [name: LowerName, type: number];

function* addressTypes(name: LowerName): Iterable<Candidate> {
  yield [name, RecordType.A];
  yield [name, RecordType.AAAA];
}

function* exposedServices(catalog: Catalog, directory: Directory): Iterable<HeldService> {
  for (const held of directory.services.all())
    if (catalog.exposes(held.service.namespace, UNTRACKED)) yield held;
}

function* namesOfService(
  catalog: Catalog,
  { id, service }: HeldService,
  zone: LowerName,
): Iterable<Candidate> {
  const name = serviceName(id, zone);
  if (service.externalName) return yield [name, RecordType.CNAME];
  const directory = catalog.directoryOf(zone);
  const members = service.headless ? [...catalog.readyMembers(directory, id, UNTRACKED)] : [];
  const hosts = new Map<string, boolean>();
  for (const member of members.filter(({ endpoint }) => endpoint.hostname.length <= MAX_LABEL_SIZE)) {
    const labels = catalog.labelsOf(directory, member);
    hosts.set(labels, hosts.get(labels) || !member.endpoint.alias);
  }
  const ports: readonly Port[] = service.headless
    ? members.flatMap(({ listing }) => listing.slice.ports)
    : service.ports;
  // Nothing may stand beside a CNAME in a zone.
  const isAlias = members.length > 0 && members.every(({ endpoint }) => endpoint.alias);
  yield* isAlias
    ? [[name, RecordType.CNAME] as const]
    : [...addressTypes(name), [name, RecordType.SRV] as const];
  for (const labels of new Set(
    ports.flatMap((port) => (port.name ? `_${port.name}._${port.protocol}` : [])),
  )) {
    yield [`${labels}.${name}` as LowerName, RecordType.SRV];
  }
  for (const [labels, hasAddress] of hosts) {
    const host = `${labels}.${name}` as LowerName;
    yield* hasAddress ? addressTypes(host) : [[host, RecordType.CNAME] as const];
  }
}

/** An address that several Services hold comes up under the one that its first pointer names. */
function* reverseNames(catalog: Catalog, reader: DependencyTracker): Iterable<Candidate> {
  const { local } = catalog.store;
  for (const { id, service } of exposedServices(catalog, local)) {
    const name = serviceName(id, catalog.options.primaryZone);
    const members = [...catalog.readyMembers(local, id, UNTRACKED).where(({ endpoint }) => !endpoint.alias)];
    const addresses = new Set<Address>([
      ...service.clusterAddresses,
      ...members.map(({ endpoint }) => endpoint.address),
    ]);
    for (const address of addresses) {
      const [first] = pointersOf(catalog, address, reader).targets;
      if (first === name || first?.endsWith(`.${name}`)) yield [reverseName(address), RecordType.PTR];
    }
  }
}

function* candidatesOf(catalog: Catalog, zone: LowerName, reader: DependencyTracker): Iterable<Candidate> {
  yield [zone, RecordType.NS];
  yield* addressTypes(inZone('ns.dns', zone));
  if (isReverse(zone)) return yield* reverseNames(catalog, reader);
  yield [inZone('dns-version', zone), RecordType.TXT];
  for (const held of exposedServices(catalog, catalog.directoryOf(zone)))
    yield* namesOfService(catalog, held, zone);
}

/**
 * Each set of records in a zone but the SOA, lazily, made by the code that answers queries. As in CoreDNS,
 * it leaves out pod names and the hosts below a Service that has a cluster IP.
 */
export function* recordSetsOf(
  catalog: Catalog,
  zone: LowerName,
  reader: DependencyTracker = UNTRACKED,
): Iterable<readonly ResourceRecord[]> {
  for (const [name, type] of candidatesOf(catalog, zone, reader)) {
    if (!fitsOnWire(name) || closestZone(name, catalog.options.zones) !== zone) continue;
    const result = findRecords(catalog, {
      name,
      type,
      zone,
      reader,
      room: Number.POSITIVE_INFINITY,
    });
    if (result && result.answer.length > 0) yield result.answer;
  }
}
