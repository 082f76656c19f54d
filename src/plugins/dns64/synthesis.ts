import { type Address, type Prefix, unmapped } from '../../base/address.ts';
import type { Reply } from '../../chain/reply.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { addressRecord, typeCovered } from '../../wire/records.ts';

/** RFC 6147 §5.1.7. */
const TTL_WITHOUT_SOA = 600;
const RESERVED_OCTET = 8;

/** RFC 6052 §2.2: the IPv4 address follows the prefix, and steps over an octet that stays zero. */
function embed(prefix: Prefix, ipv4: Address): Address {
  const joined = prefix.address.slice(0, prefix.bits / 8) + ipv4;
  const spaced =
    prefix.bits > 64 ? joined : `${joined.slice(0, RESERVED_OCTET)}\0${joined.slice(RESERVED_OCTET)}`;
  return spaced.padEnd(16, '\0') as Address;
}

const isA = ({ type, data }: ResourceRecord): boolean => type === RecordType.A && data.length === 4;
const isAaaa = ({ type }: ResourceRecord): boolean => type === RecordType.AAAA;
const signsA = (record: ResourceRecord): boolean =>
  record.type === RecordType.RRSIG && typeCovered(record) === RecordType.A;

/** An IPv4-mapped address is of no use to an IPv6-only client (RFC 6147 §5.1.4). */
export function hasUsableAaaa(reply: Reply): boolean {
  return reply.answer.some((record) => isAaaa(record) && unmapped(record.data).length === 16);
}

/** The reply to an AAAA query, made from the real one and from the reply to the A query. */
export function synthesise(prefix: Prefix, real: Reply, ipv4: Reply): Reply {
  if (!ipv4.answer.some(isA)) {
    // A failure to learn the A records must not read as "there is no address" (RFC 6147 §5.1.6).
    const failed = ipv4.rcode !== Rcode.NOERROR && ipv4.rcode !== Rcode.NXDOMAIN;
    return failed || ipv4.truncated || real.answer.some(isAaaa) ? { ...ipv4, authenticData: false } : real;
  }
  const maxTtl = real.authority.find(({ type }) => type === RecordType.SOA)?.ttl ?? TTL_WITHOUT_SOA;
  const answer = ipv4.answer
    .filter((record) => !signsA(record))
    .map((record) =>
      isA(record)
        ? addressRecord(record.name, Math.min(record.ttl, maxTtl), embed(prefix, record.data))
        : record,
    );
  return {
    ...ipv4,
    plugin: 'dns64',
    origin: 'directive',
    authoritative: false,
    authenticData: false,
    answer,
  };
}
