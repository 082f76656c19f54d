import type { Address } from '../../base/address.ts';
import { idOf } from '../../cluster/objects.ts';
import { type ClusterView, UNTRACKED } from '../../cluster/view.ts';
import { RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { isWithin, type LowerName } from '../../wire/name.ts';
import { reverseName } from '../../wire/reverse-name.ts';
import { fitsOnWire } from '../kubernetes/finding.ts';
import { inZone, isReverse } from '../kubernetes/name-parts.ts';
import type { ExternalRecords } from './records.ts';

const { A, AAAA, CNAME, NS, PTR, SRV } = RecordType;

type Candidate = readonly [name: LowerName, ...types: number[]];

function* candidatesOf(view: ClusterView, records: ExternalRecords, zone: LowerName): Iterable<Candidate> {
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
    const targets = records.targetsOf(service, UNTRACKED);
    const ports = [...service.ports, ...targets.flatMap((target) => target.ports)].filter(
      ({ name }) => name !== '',
    );
    // Nothing may stand beside a CNAME in a zone.
    yield targets.length > 0 ? [inZone(id, zone), A, AAAA, SRV] : [inZone(id, zone), CNAME];
    for (const labels of new Set(ports.map(({ name, protocol }) => `_${name}._${protocol}`)))
      yield [inZone(`${labels}.${id}`, zone), SRV];
    for (const host of new Set(targets.map((target) => target.host)))
      if (host) yield [inZone(`${host}.${id}`, zone), A, AAAA];
  }
}

/** Every record but the SOA, lazily, made by the code that answers queries. */
export function* walkZone(
  view: ClusterView,
  records: ExternalRecords,
  zone: LowerName,
): Iterable<ResourceRecord> {
  for (const [name, ...types] of candidatesOf(view, records, zone)) {
    if (!fitsOnWire(name) || !isWithin(name, zone)) continue;
    for (const type of types)
      yield* records.find({ name, type, zone, reader: UNTRACKED, limit: Infinity }).answer;
  }
}
