import type { Address } from '../../base/address.ts';
import type { Port } from '../../cluster/objects.ts';
import { RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import { addressRecord, makeRecord, srvData } from '../../wire/records.ts';
import { type Finding, fitsOnWire, found, type Search } from './finding.ts';

/** One address at which some ports are served. */
export interface Destination {
  readonly address: Address;
  readonly ports: readonly Port[];
}

/** As in CoreDNS, the weight is shared between pairs of address and port before any is found to repeat. */
export function foundSrv<D extends Destination>(
  { name, limit }: Search,
  destinations: readonly D[],
  targetOf: (destination: D) => LowerName,
  ttl: number,
): Finding {
  const pairs = destinations.reduce((count, { ports }) => count + ports.length, 0);
  const weight = Math.max(Math.floor(100 / pairs), 1);
  const answer = new Map<string, ResourceRecord>();
  const additional = new Map<string, ResourceRecord>();
  for (const destination of destinations) {
    if (answer.size >= limit) break;
    const target = targetOf(destination);
    if (destination.ports.length === 0 || !fitsOnWire(target)) continue;
    for (const { port } of destination.ports) {
      const data = srvData({ priority: 0, weight, port, target });
      answer.set(data, makeRecord(name, RecordType.SRV, ttl, data));
    }
    additional.set(target + destination.address, addressRecord(target, ttl, destination.address));
  }
  return found([...answer.values()], [...additional.values()]);
}
