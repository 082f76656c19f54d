import { type Prefix, parsePrefix } from '../base/address.ts';
import { fromByteString } from '../base/bytes.ts';
import { type LowerName, parseLowerName, toName } from '../wire/name.ts';
import { IPV4_REVERSE_ZONE, IPV6_REVERSE_ZONE } from '../wire/reverse-name.ts';

/**
 * The zones that one word of a Corefile stands for: a name, or the reverse zones of a CIDR prefix.
 * As in CoreDNS, a scheme and a port around it are passed over.
 */
export function parseZones(text: string): LowerName[] | undefined {
  const bare = text.replace(/^[a-z0-9]+:\/\//, '').replace(/:\d+$/, '');
  const prefix = bare.includes('/') ? parsePrefix(bare) : undefined;
  if (prefix) return reverseZones(prefix);
  // A slash is fine in a name (RFC 2317), but this one is a mistyped prefix.
  if (/^(?:[\d.]+|[^/:]*:[^/]*)\/\d*$/.test(bare)) return undefined;
  const name = parseLowerName(bare);
  return name && [name];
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
