import { isWithin, type LowerName, ROOT } from '../../wire/name.ts';
import { IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE } from '../../wire/reverse-name.ts';

/** A name read from the right as `prefix.object.namespace.kind.zone`. What it does not reach is empty. */
export interface NameParts {
  readonly kind: string;
  readonly namespace: string;
  /** A Service's name, or a pod's address with dashes. */
  readonly object: string;
  /** `object.namespace`, which is a Service's id. */
  readonly id: string;
  /** Any number of labels. */
  readonly prefix: string;
}

/** Where the label that ends at `end` begins; 0 also if there is none. */
function labelStart(name: string, end: number): number {
  return end > 0 ? name.lastIndexOf('.', end - 1) + 1 : 0;
}

function between(name: string, start: number, end: number): string {
  return end > start ? name.slice(start, end) : '';
}

/** An escaped dot is taken for a real one. That leaves a backslash in a part, and so it names nothing. */
export function partsOf(name: LowerName, zone: LowerName): NameParts {
  const kindEnd = zone === ROOT ? name.length - 1 : name.length - zone.length - 1;
  const kindStart = labelStart(name, kindEnd);
  const namespaceStart = labelStart(name, kindStart - 1);
  const objectStart = labelStart(name, namespaceStart - 1);
  return {
    kind: between(name, kindStart, kindEnd),
    namespace: between(name, namespaceStart, kindStart - 1),
    object: between(name, objectStart, namespaceStart - 1),
    id: between(name, objectStart, kindStart - 1),
    prefix: between(name, 0, objectStart - 1),
  };
}

/** The name of `labels` in the zone. */
export function inZone(labels: string, zone: LowerName): LowerName {
  return (zone === ROOT ? `${labels}.` : `${labels}.${zone}`) as LowerName;
}

export function serviceName(serviceId: string, zone: LowerName): LowerName {
  return inZone(`${serviceId}.svc`, zone);
}

export function isReverse(name: LowerName): boolean {
  return name.endsWith('.arpa.') && (isWithin(name, IPV4_REVERSE_ZONE) || isWithin(name, IPV6_REVERSE_ZONE));
}
