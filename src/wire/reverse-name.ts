import type { Address } from '../base/address.ts';
import { fromByteString } from '../base/bytes.ts';
import { type LowerName, toName } from './name.ts';

export const IPV4_REVERSE_ZONE: LowerName = toName('in-addr.arpa');
export const IPV6_REVERSE_ZONE: LowerName = toName('ip6.arpa');

const IPV4_REVERSE_NAME = /^((?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){4})in-addr\.arpa\.$/;
const IPV6_REVERSE_NAME = /^((?:[0-9a-f]\.){32})ip6\.arpa\.$/;

/** The name that owns an address's PTR record. */
export function reverseName(address: Address): LowerName {
  const octets = fromByteString(address);
  if (octets.length === 4) return `${octets.reverse().join('.')}.${IPV4_REVERSE_ZONE}` as LowerName;
  return `${[...octets.toString('hex')].reverse().join('.')}.${IPV6_REVERSE_ZONE}` as LowerName;
}

/** Undefined unless the name spells one whole address. */
export function addressOfReverseName(name: LowerName): Address | undefined {
  const octets = IPV4_REVERSE_NAME.exec(name)?.[1];
  if (octets) return String.fromCharCode(...octets.split('.', 4).reverse().map(Number)) as Address;
  const nibbles = IPV6_REVERSE_NAME.exec(name)?.[1];
  if (!nibbles) return undefined;
  return Buffer.from(nibbles.split('.').reverse().join(''), 'hex').toString('latin1') as Address;
}
