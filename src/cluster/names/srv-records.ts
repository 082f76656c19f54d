import type { Address } from '../../base/address.ts';
import { isHostLabel, NONE } from '../../base/json-fields.ts';
import { RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import { addressRecord, makeRecord, srvData } from '../../wire/records.ts';
import type { Port } from '../objects.ts';
import { fitsOnWire, found, type LookupResult, RECORD_HEAD_SIZE, type Search } from './lookup-result.ts';

const PORT_LABELS = /^_?([^.]*)\._?(tcp|udp|sctp|)$/;
const PROTOCOL_LABEL = /^_(tcp|udp|sctp)$/;

export type PortFilter = (port: Port) => boolean;

export interface PortName {
  readonly isWanted: PortFilter;
  /** `_tcp` alone, which exists for the sake of the names below it. */
  readonly isParent: boolean;
  /** For `explain`. */
  describe(): string;
}

/** Reads `_port._protocol`. As in CoreDNS, an underscore may be left out, and one alone matches anything. */
export function portNameOf(prefix: string): PortName | undefined {
  const [, parent] = PROTOCOL_LABEL.exec(prefix) ?? [];
  if (parent) {
    const isWanted: PortFilter = (port) => port.protocol === parent && port.name !== '';
    return { isWanted, isParent: true, describe: () => `${parent.toUpperCase()} port with a name` };
  }
  const [, name, protocol = ''] = PORT_LABELS.exec(prefix) ?? [];
  if (name === undefined || (name !== '' && !isHostLabel(name.replaceAll('_', '0')))) return undefined;
  return {
    isWanted: (port) => (!name || port.name === name) && (!protocol || port.protocol === protocol),
    isParent: false,
    describe: () => `${protocol.toUpperCase()} port${name && ` named ${name}`}`.trim(),
  };
}

/** One place at which some ports are served. */
export interface Destination {
  readonly target: LowerName;
  /** Empty if the target is somebody else's name. */
  readonly address: Address;
  readonly ports: readonly Port[];
}

export function pairsIn(destinations: readonly Destination[]): number {
  return destinations.reduce((count, { ports }) => count + ports.length, 0);
}

/** As in CoreDNS, the weight is shared between the `pairs` of address and port before any is found to repeat. */
export function foundSrv(
  { name, room }: Search,
  destinations: Iterable<Destination>,
  pairs: number,
  ttl: number,
): LookupResult {
  const weight = Math.max(Math.floor(100 / pairs), 1);
  const seen = new Set<string>();
  const answer: ResourceRecord[] = [];
  const served: Destination[] = [];
  let size = 0;
  for (const destination of destinations) {
    const { target, address, ports } = destination;
    if (ports.length === 0 || !fitsOnWire(target)) continue;
    for (const { port } of ports) {
      const data = srvData({ priority: 0, weight, port, target });
      if (seen.add(data).size === answer.length) continue;
      if (size > room) return found(answer, NONE, true);
      answer.push(makeRecord(name, RecordType.SRV, ttl, data));
      size += RECORD_HEAD_SIZE + data.length;
    }
    if (address) served.push(destination);
  }
  const additional = new Map(
    served.map(({ target, address }) => [target + address, addressRecord(target, ttl, address)]),
  );
  return found(answer, [...additional.values()]);
}
