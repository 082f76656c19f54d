import { type Prefix, parsePrefix } from '../base/address.ts';
import { fromByteString } from '../base/bytes.ts';
import { closestZone, type LowerName, parseLowerName, ROOT, toName } from '../wire/name.ts';
import { IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE } from '../wire/reverse-name.ts';

export const SCHEME: RegExp = /^(dns|tls|grpc|https3?|quic):\/\//i;
export const ZONE_REMEDY = 'give a domain name or a CIDR prefix';

/**
 * The zones that one word of a Corefile stands for: a name, or the reverse zones of a CIDR prefix.
 * As in CoreDNS, a scheme and a port around it are passed over.
 */
export function parseZones(text: string): LowerName[] | undefined {
  const bare = text.replace(SCHEME, '').replace(/:\d+$/, '');
  const prefix = bare.includes('/') ? parsePrefix(bare) : undefined;
  if (prefix) return reverseZones(prefix);
  const name = parseLowerName(bare);
  return name && [name];
}

/** Almost any word is a valid domain name. These were hardly meant as one. */
const ODD_NAMES: readonly (readonly [RegExp, string])[] = [
  [/[{}]/, 'put white space around braces'],
  [/,/, 'separate zones with spaces'],
  [/:\/\//, 'use dns:// or tls://'],
  // A slash is fine in a name (RFC 2317), but not in one that has only digits.
  [/^(?:[\d.]+|[^/:]*:[^/]*)\/\d*\.$/, 'correct the CIDR prefix'],
  [/:/, 'give a number from 0 to 65535 after the colon'],
  [/^\*\./, 'leave out "*.", since a zone holds every name below it'],
];

/** Why no client will ask for the zone that `parseZones` made of `text`, if that is so. */
export function oddityOf(
  text: string,
  [zone = ROOT]: readonly LowerName[],
): { problem: string; remedy: string } | undefined {
  const remedy = text.includes("'") ? 'use double quotes' : ODD_NAMES.find(([odd]) => odd.test(zone))?.[1];
  return remedy
    ? { problem: 'is read as the name of one zone, which no client will ask for', remedy }
    : undefined;
}

/** Reverse zones end on an octet or a nibble, so a prefix between two gives several. */
function reverseZones({ address, bits }: Prefix): LowerName[] {
  const octets = [...fromByteString(address)];
  const [digits, digitBits, radix, suffix] =
    octets.length === 4
      ? [octets, 8, 10, IPV4_REVERSE_ZONE]
      : [octets.flatMap((octet) => [octet >> 4, octet & 0xf]), 4, 16, IPV6_REVERSE_ZONE];
  const length = Math.ceil(bits / digitBits);
  if (length === 0) return [suffix];
  const count = 2 ** (length * digitBits - bits);
  const first = (digits[length - 1] as number) & ~(count - 1);
  return Array.from({ length: count }, (_, index) => {
    const labels = [...digits.slice(0, length - 1), first + index].map((digit) => digit.toString(radix));
    return toName(`${labels.reverse().join('.')}.${suffix}`);
  });
}

/** The zone of `from` under which a rule takes the name, if it does. No exception covers that zone's own name. */
export function closestZoneExcept(
  name: LowerName,
  from: readonly LowerName[],
  except: readonly LowerName[],
): LowerName | undefined {
  const zone = closestZone(name, from);
  return zone === undefined || name === zone || closestZone(name, except) === undefined ? zone : undefined;
}
