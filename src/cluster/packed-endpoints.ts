import type { Address } from '../base/address.ts';

export interface Endpoint {
  readonly address: Address;
  readonly ready: boolean;
  readonly terminating: boolean;
  /** Each of these is ASCII of at most 255 characters, and empty if the slice does not give it. */
  readonly hostname: string;
  readonly pod: string;
  readonly zone: string;
}

/**
 * A slice's endpoints in one string, an octet per character. An object for each would take five times
 * the memory and give the garbage collector 150,000 things to visit. Each is a flags octet, the
 * address, then hostname, pod and zone, each behind its length. A position is where one begins.
 */
export type PackedEndpoints = string & { readonly brand: 'PackedEndpoints' };

const READY = 1;
const TERMINATING = 2;
const IPV6 = 4;

function withLength(text: string): string {
  return String.fromCharCode(text.length) + text;
}

export function packEndpoints(endpoints: readonly Endpoint[]): PackedEndpoints {
  let packed = '';
  for (const { address, ready, terminating, hostname, pod, zone } of endpoints) {
    const flags = (ready ? READY : 0) | (terminating ? TERMINATING : 0) | (address.length === 16 ? IPV6 : 0);
    packed +=
      String.fromCharCode(flags) + address + withLength(hostname) + withLength(pod) + withLength(zone);
  }
  // The copy is flat, and lets go of the pieces.
  return Buffer.from(packed, 'latin1').toString('latin1') as PackedEndpoints;
}

function addressEnd(packed: PackedEndpoints, position: number): number {
  return position + (packed.charCodeAt(position) & IPV6 ? 17 : 5);
}

function textEnd(packed: PackedEndpoints, start: number): number {
  return start + 1 + packed.charCodeAt(start);
}

/** The position after this one; past the last endpoint it is no longer below the string's length. */
export function nextPosition(packed: PackedEndpoints, position: number): number {
  return textEnd(packed, textEnd(packed, textEnd(packed, addressEnd(packed, position))));
}

export function endpointAt(packed: PackedEndpoints, position: number): Endpoint {
  const flags = packed.charCodeAt(position);
  const hostnameAt = addressEnd(packed, position);
  const podAt = textEnd(packed, hostnameAt);
  const zoneAt = textEnd(packed, podAt);
  return {
    address: packed.slice(position + 1, hostnameAt) as Address,
    ready: (flags & READY) !== 0,
    terminating: (flags & TERMINATING) !== 0,
    hostname: packed.slice(hostnameAt + 1, podAt),
    pod: packed.slice(podAt + 1, zoneAt),
    zone: packed.slice(zoneAt + 1, textEnd(packed, zoneAt)),
  };
}

export function unpackEndpoints(packed: PackedEndpoints): Endpoint[] {
  const endpoints: Endpoint[] = [];
  for (let position = 0; position < packed.length; position = nextPosition(packed, position)) {
    endpoints.push(endpointAt(packed, position));
  }
  return endpoints;
}
