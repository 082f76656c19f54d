import { RecordType } from '../../wire/constants.ts';
import type { LowerName } from '../../wire/name.ts';
import { makeRecord, nameData } from '../../wire/records.ts';
import type { Port } from '../objects.ts';
import type { Member } from '../store/listing.ts';
import type { EndpointSelection } from '../store/selection.ts';
import {
  addressSizeOf,
  found,
  foundAddresses,
  type LookupResult,
  NO_DATA,
  type Search,
  ttlOf,
} from './lookup-result.ts';
import { foundSrv, type PortFilter } from './srv-records.ts';

function* mapped<T>(members: EndpointSelection, change: (member: Member) => T): Iterable<T> {
  for (const member of members) yield change(member);
}

export function havingPort(members: EndpointSelection, isWanted: PortFilter): EndpointSelection {
  return members.where(({ listing }) => listing.slice.ports.some(isWanted));
}

/** The records of a name that stands for these endpoints. None is unpacked that the reply has no room for. */
export function foundEndpoints(
  search: Search,
  members: EndpointSelection,
  usualTtl: number,
  nameOf: (member: Member) => LowerName,
  isWanted: PortFilter = () => true,
): LookupResult {
  const ttl = ttlOf(members, usualTtl);
  if (search.type === RecordType.SRV) {
    const portsOf = ({ listing }: Member): readonly Port[] => listing.slice.ports.filter(isWanted);
    const destinations = mapped(havingPort(members, isWanted), (member) => ({
      target: (member.endpoint.alias as LowerName | undefined) ?? nameOf(member),
      address: member.endpoint.address,
      ports: portsOf(member),
    }));
    const pairs = members.sum((member) => Math.max(portsOf(member).length, 1));
    return foundSrv(search, destinations, pairs, ttl);
  }
  // A name has one CNAME at most, and nothing beside it (RFC 2181 §10.1).
  const [first] = members.some(({ endpoint }) => !endpoint.alias) ? [] : members;
  if (first) {
    return found([
      makeRecord(search.name, RecordType.CNAME, ttl, nameData(first.endpoint.alias as LowerName)),
    ]);
  }
  const size = addressSizeOf(search.type);
  if (size === 0) return NO_DATA;
  const ofFamily = members.where(({ endpoint }) => endpoint.address.length === size);
  return foundAddresses(
    search,
    mapped(ofFamily, ({ endpoint }) => endpoint.address),
    ttl,
  );
}
