import type { Address } from '../base/address.ts';
import { hashText, type PackedEndpoints } from './objects.ts';

export interface Endpoint {
  /** Empty if it has an alias instead. */
  readonly address: Address;
  /** In a slice of type FQDN, the absolute name that it stands for. It is ready then, and has no pod. */
  readonly alias?: string;
  readonly ready: boolean;
  readonly terminating: boolean;
  /** Each of these is ASCII of at most 255 characters, and empty if the slice does not give it. */
  readonly hostname: string;
  readonly pod: string;
  readonly zone: string;
}

// An endpoint is a flags octet, the address, then hostname, pod and zone, each behind its length.
// A position is where one begins.
export const READY = 1;
export const TERMINATING = 2;
const IPV6 = 4;
/** The alias stands in the pod's place. A node that does not know this flag sees an endpoint that is not ready. */
const ALIAS = 8;
export const NO_ADDRESS = '' as Address;
const UNSPECIFIED = '\0\0\0\0';
const FLAGS_AND_LENGTHS = 4;

/** Holds a slice of the usual hundred endpoints several times over. */
const scratch = Buffer.allocUnsafeSlow(32 << 10);

/** Gives the offset behind the text. For texts this short, a loop is quicker than `Buffer.write`. */
function copyInto(bytes: Buffer, start: number, text: string): number {
  for (let at = 0; at < text.length; at++) bytes[start + at] = text.charCodeAt(at);
  return start + text.length;
}

function copyWithLength(bytes: Buffer, start: number, text: string): number {
  bytes[start] = text.length;
  return copyInto(bytes, start + 1, text);
}

export function packEndpoints(endpoints: readonly Endpoint[]): PackedEndpoints {
  let size = 0;
  for (const { address, alias, hostname, pod, zone } of endpoints) {
    const texts = hostname.length + (alias ?? pod).length + zone.length;
    size += FLAGS_AND_LENGTHS + (address || UNSPECIFIED).length + texts;
  }
  const bytes = size <= scratch.length ? scratch : Buffer.allocUnsafe(size);
  let at = 0;
  for (const { address, alias, ready, terminating, hostname, pod, zone } of endpoints) {
    const flags = (ready ? READY : 0) | (terminating ? TERMINATING : 0) | (address.length === 16 ? IPV6 : 0);
    bytes[at] = alias ? ALIAS : flags;
    at = copyInto(bytes, at + 1, address || UNSPECIFIED);
    at = copyWithLength(bytes, at, hostname);
    at = copyWithLength(bytes, at, alias ?? pod);
    at = copyWithLength(bytes, at, zone);
  }
  return bytes.toString('latin1', 0, size) as PackedEndpoints;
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
  const endpoint = {
    address: packed.slice(position + 1, hostnameAt) as Address,
    ready: (flags & READY) !== 0,
    terminating: (flags & TERMINATING) !== 0,
    hostname: packed.slice(hostnameAt + 1, podAt),
    pod: packed.slice(podAt + 1, zoneAt),
    zone: packed.slice(zoneAt + 1, textEnd(packed, zoneAt)),
  };
  if ((flags & ALIAS) === 0) return endpoint;
  return { ...endpoint, address: NO_ADDRESS, alias: endpoint.pod, pod: '', ready: true };
}

/** The `hashText` of an endpoint's address, without unpacking it. Undefined if it has none. */
export function hashOfAddress(packed: PackedEndpoints, position: number): number | undefined {
  if (packed.charCodeAt(position) & ALIAS) return undefined;
  return hashText(packed, undefined, position + 1, addressEnd(packed, position));
}

/** Likewise of its hostname or, lacking one, its pod. Undefined if it has neither. */
export function hashOfName(packed: PackedEndpoints, position: number, seed: number): number | undefined {
  const hostnameAt = addressEnd(packed, position);
  const nameAt = packed.charCodeAt(hostnameAt) > 0 ? hostnameAt : hostnameAt + 1;
  return packed.charCodeAt(nameAt) > 0
    ? hashText(packed, seed, nameAt + 1, textEnd(packed, nameAt))
    : undefined;
}

export function unpackEndpoints(packed: PackedEndpoints): Endpoint[] {
  const endpoints: Endpoint[] = [];
  for (let position = 0; position < packed.length; position = nextPosition(packed, position)) {
    endpoints.push(endpointAt(packed, position));
  }
  return endpoints;
}
