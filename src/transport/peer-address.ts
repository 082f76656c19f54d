import { type Address, parseAddress, unmapped } from '../base/address.ts';

const UNKNOWN = '\0\0\0\0' as Address;

/** Reads an address as Node's sockets report it: perhaps IPv4-mapped, with a zone, or gone after a reset. */
export function peerAddress(text: string | undefined): Address {
  return unmapped(parseAddress(text?.replace(/%.*/, '') ?? '') ?? UNKNOWN);
}
