import { isIP } from 'node:net';
import { readTextFile } from '../base/text-file.ts';

export interface ResolvConf {
  /** As written: an IP address, perhaps with an IPv6 zone such as `fe80::53%eth0`. */
  readonly nameservers: readonly string[];
  /** As written, from the last `search` or `domain` line. */
  readonly search: readonly string[];
  readonly ndots: number;
  /** `nameserver` lines that hold no address. Resolvers pass over them, so the caller only warns. */
  readonly problems: readonly string[];
}

export const MAX_RESOLV_CONF_BYTES = 64 * 1024;
/** glibc and musl cap it here. */
const MAX_NDOTS = 15;

/** Reads the format of resolv.conf(5). As in the C libraries, unknown keywords and options mean nothing. */
export function parseResolvConf(text: string): ResolvConf {
  const nameservers: string[] = [];
  const problems: string[] = [];
  let search: string[] = [];
  let ndots = 1;
  for (const [index, line] of text.split('\n').entries()) {
    const [keyword, ...values] = line.replace(/[#;].*/s, '').match(/\S+/g) ?? [];
    if (keyword === 'nameserver') {
      const [address = ''] = values;
      if (isIpWithZone(address)) nameservers.push(address);
      else problems.push(`line ${index + 1}: ${JSON.stringify(address.slice(0, 80))} is not an IP address`);
    } else if (keyword === 'search' || keyword === 'domain') {
      search = values.slice(0, keyword === 'domain' ? 1 : undefined).filter((domain) => domain !== '.');
    } else if (keyword === 'options') {
      for (const option of values) ndots = Number(/^ndots:(\d+)$/.exec(option)?.[1] ?? ndots);
    }
  }
  return { nameservers, search, ndots: Math.min(ndots, MAX_NDOTS), problems };
}

/** @throws FileError */
export function readResolvConf(path: string): ResolvConf {
  return parseResolvConf(readTextFile(path, MAX_RESOLV_CONF_BYTES));
}

/** An IP address, or an IPv6 one with the interface that it is on (RFC 4007 §11). */
export function isIpWithZone(text: string): boolean {
  const [, address = '', zone] = /^([^%]+)(%[\w.@-]+)?$/.exec(text) ?? [];
  return zone === undefined ? isIP(address) !== 0 : isIP(address) === 6;
}
