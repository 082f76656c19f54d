import fc from 'fast-check';
import { oneOf, text } from './choices.ts';
import { HOSTS, OUTSIDE_ADDRESSES, OUTSIDE_ADDRESSES_V6, OUTSIDE_NAMES, SERVICE_NAMES } from './names.ts';

const ipv4 = oneOf(...OUTSIDE_ADDRESSES);
const ipv6 = oneOf(...OUTSIDE_ADDRESSES_V6);
const host = oneOf(...HOSTS);
const elsewhere = text`${oneOf(oneOf(...OUTSIDE_NAMES), oneOf(...SERVICE_NAMES))}.`;
const owner = oneOf(host, host, host, host, oneOf('@', '*', '*.sub', 'APP'));

const zoneLine = oneOf(
  text`${owner} A ${ipv4}`,
  text`${owner} A ${ipv4}`,
  text`${owner} AAAA ${ipv6}`,
  text`${owner} CNAME ${oneOf(host, host, '@', 'none', elsewhere, elsewhere)}`,
  text`${owner} ${oneOf('MX 10', 'SRV 0 5 5060', 'HTTPS 1')} ${host}`,
  oneOf(
    text`${owner} TXT "v=1"`,
    text`${owner} TXT "v=2" "more"`,
    text`${oneOf('sub', 'a.sub')} NS ${oneOf('b.a.sub', 'www', 'ns.example.org.')}`,
    text`${oneOf('sub', 'mail')} DNAME ${oneOf('example.net.', 'shop.svc.cluster.local.')}`,
    text`${oneOf('www.example.net.', 'app.example.net.')} A ${ipv4}`,
  ),
);

/** The records of a zone besides its SOA and NS. Most names are relative, so the file serves any zone. */
export const zoneLines: fc.Arbitrary<string[]> = fc.array(zoneLine, { minLength: 3, maxLength: 14 });

export function zoneFile(records: readonly string[]): string {
  return ['$TTL 300', '@ SOA ns hostmaster 7 7200 1800 86400 60', '@ NS ns', ...records, ''].join('\n');
}

const hostName = oneOf(
  oneOf(...OUTSIDE_NAMES),
  oneOf(...OUTSIDE_NAMES),
  oneOf(...SERVICE_NAMES, 'WWW.Example.com', 'app', '*.example.com', '*.corp.test'),
);

export const hostsLine: fc.Arbitrary<string> = oneOf(
  text`${oneOf(ipv4, ipv4, ipv6, '10.244.0.1')} ${hostName}`,
  text`${ipv4} ${hostName} ${hostName}`,
);

export const hostsLines: fc.Arbitrary<string[]> = fc.array(hostsLine, { minLength: 1, maxLength: 8 });
