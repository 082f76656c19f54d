import type { Address } from '../../base/address.ts';
import { isHostLabel } from '../../base/json-fields.ts';
import { fitsOnWire } from '../../cluster/names/lookup-result.ts';
import { inZone, isReverse } from '../../cluster/names/name-parts.ts';
import { idOf } from '../../cluster/objects.ts';
import { type ClusterView, type DependencyTracker, UNTRACKED } from '../../cluster/view.ts';
import { RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { isWithin, type LowerName } from '../../wire/name.ts';
import { reverseName } from '../../wire/reverse-name.ts';
import type { ExternalRecords } from './records.ts';

const { A, AAAA, CNAME, NS, PTR, SRV } = RecordType;

type ExternalName = readonly [name: LowerName, ...types: number[]];

function* candidatesOf(view: ClusterView, records: ExternalRecords, zone: LowerName): Iterable<ExternalName> {
  const seen = new Set<Address>();
  yield [zone, NS];
  yield [records.nameServerOf(zone), A, AAAA];
  for (const service of view.services()) {
    if (isReverse(zone)) {
      for (const address of service.externalAddresses) {
        if (!seen.has(address)) yield [reverseName(address), PTR];
        seen.add(address);
      }
      continue;
    }
    const id = idOf(service);
    const members = records.endpointsOf(service, UNTRACKED);
    const ports = [...service.ports, ...members.flatMap(({ listing }) => listing.slice.ports)].filter(
      ({ name }) => name !== '',
    );
    const hosts = new Set(members.map((member) => view.hostOf(member)).filter(isHostLabel));
    yield [inZone(id, zone), CNAME, A, AAAA, SRV];
    for (const labels of new Set(ports.map(({ name, protocol }) => `_${name}._${protocol}`)))
      yield [inZone(`${labels}.${id}`, zone), SRV];
    for (const host of hosts) yield [inZone(`${host}.${id}`, zone), CNAME, A, AAAA];
  }
}

/** Every record but the SOA, lazily, made by the code that answers queries. */
export function* walkZone(
  view: ClusterView,
  records: ExternalRecords,
  zone: LowerName,
  reader: DependencyTracker,
): Iterable<ResourceRecord> {
  for (const [name, ...types] of candidatesOf(view, records, zone)) {
    if (!fitsOnWire(name) || !isWithin(name, zone)) continue;
    for (const type of types) {
      const { answer } = records.find({ name, type, zone, reader, room: Infinity });
      yield* answer;
      // Nothing may stand beside a CNAME in a zone.
      if (answer[0]?.type === CNAME) break;
    }
  }
}
