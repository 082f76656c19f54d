import { isIPv4, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { type ByteString, fromByteString, uint32Bytes } from './bytes.ts';

/** An IP address as its 4 or 16 octets, which is also the data of its A or AAAA record. */
export type Address = ByteString;

export interface Prefix {
  readonly address: Address;
  readonly bits: number;
}

export interface HostPort {
  /** Without brackets. Empty means every local address. */
  readonly host: string;
  readonly port: number;
}

const IPV4_MAPPED_PREFIX = '\0\0\0\0\0\0\0\0\0\0\xff\xff';

/** For checked text. Splitting it would take a tenth of the time that reading a large cluster takes. */
function dottedQuad(text: string): Address {
  let value = 0;
  let octet = 0;
  for (let at = 0; at < text.length; at++) {
    if (text[at] === '.') {
      value = (value | octet) << 8;
      octet = 0;
    } else {
      octet = 10 * octet + text.charCodeAt(at) - 0x30;
    }
  }
  return uint32Bytes(value | octet);
}

/** Strict, like Go: no octal, no short forms, no `%zone`. */
export function parseAddress(text: string): Address | undefined {
  if (isIPv4(text)) return dottedQuad(text);
  if (!isIPv6(text) || text.includes('%')) return undefined;
  // ipaddr.js reads `::1.2.3.4` as IPv4-mapped, so a dotted tail is turned into groups first.
  const groups = text.replace(/(\d+)\.(\d+)\.(\d+)\.(\d+)$/, (_, a, b, c, d) =>
    [a * 256 + Number(b), c * 256 + Number(d)].map((group) => group.toString(16)).join(':'),
  );
  return String.fromCharCode(...ipaddr.IPv6.parse(groups).toByteArray()) as Address;
}

/** IPv6 comes out in the form of RFC 5952. */
export function formatAddress(address: Address): string {
  if (address.length === 4) {
    return `${address.charCodeAt(0)}.${address.charCodeAt(1)}.${address.charCodeAt(2)}.${address.charCodeAt(3)}`;
  }
  return new ipaddr.IPv6([...fromByteString(address)]).toRFC5952String();
}

/** Turns `::ffff:a.b.c.d`, as a dual-stack socket reports an IPv4 peer, into the IPv4 address. */
export function unmapped(address: Address): Address {
  return address.length === 16 && address.startsWith(IPV4_MAPPED_PREFIX)
    ? (address.slice(12) as Address)
    : address;
}

/** Reads `10.0.0.0/8`, or a bare address as a prefix of full length. */
export function parsePrefix(text: string): Prefix | undefined {
  const [, host, length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const address = host === undefined ? undefined : parseAddress(host);
  if (address === undefined) return undefined;
  const bits = length === undefined ? address.length * 8 : Number(length);
  return bits <= address.length * 8 ? { address, bits } : undefined;
}

export function inPrefix(address: Address, prefix: Prefix): boolean {
  if (address.length !== prefix.address.length) return false;
  for (let at = 0, bits = prefix.bits; bits > 0; at++, bits -= 8) {
    const difference = address.charCodeAt(at) ^ prefix.address.charCodeAt(at);
    if (difference >>> Math.max(8 - bits, 0) !== 0) return false;
  }
  return true;
}

/** Reads `host:port`, `[v6]:port` or `:port`; with a default port, also a host or IPv6 address alone. */
export function parseHostPort(text: string, defaultPort?: number): HostPort | undefined {
  const match = isIPv6(text) ? [text, text] : /^(?:\[([^\]]+)\]|([^:[\]]*))(?::(\d{1,5}))?$/.exec(text);
  if (!match) return undefined;
  const port = match[3] === undefined ? defaultPort : Number(match[3]);
  return port === undefined || port > 0xffff ? undefined : { host: match[1] ?? match[2] ?? '', port };
}

export function formatHostPort({ host, port }: HostPort): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

/** For an address as text. */
export const isLoopback = (host: string): boolean => host.startsWith('127.') || host === '::1';
