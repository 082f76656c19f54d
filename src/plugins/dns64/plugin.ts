import { type Address, type Prefix, unmapped } from '../../base/address.ts';
import type { Classifier } from '../../chain/client-class.ts';
import type { Observer } from '../../chain/exchange.ts';
import { andThen } from '../../chain/maybe-async.ts';
import type { Configure, Host, Middleware } from '../../chain/plugin.ts';
import { askInstead, type Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { Rcode, RecordClass, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { addressRecord, typeCovered } from '../../wire/records.ts';
import { type Dns64Options, readDns64Options } from './options.ts';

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

function isEligible(query: Query): boolean {
  // A client that validates for itself would reject made-up records (RFC 6147 §5.5).
  const validates = query.dnssecOk && query.checkingDisabled;
  return query.type === RecordType.AAAA && query.class === RecordClass.IN && !validates;
}

const isIpv6: Classifier<boolean> = ({ address }) => address.length === 16;

function needsTranslation(options: Dns64Options, real: Reply, trail: Trail): boolean {
  if (real.dropped || real.truncated || real.rcode === Rcode.NXDOMAIN) return false;
  if (!options.translateAll && hasUsableAaaa(real)) return false;
  return options.allowIpv4 || trail.classify(isIpv6);
}

function translate(options: Dns64Options, host: Host): Middleware {
  const translated = host.metrics.counter({
    name: 'coredns_dns64_requests_translated_total',
    help: 'AAAA queries for which the A records were looked up.',
    labels: ['server'],
  });
  const counters = new Map<string, Observer>();
  for (const { server } of host.routes) {
    const cell = translated.with(server);
    counters.set(server, () => void cell.value++);
  }
  return (next) => (query, trail) => {
    if (!isEligible(query)) return next(query, trail);
    return andThen(next(query, trail), (real) => {
      if (!needsTranslation(options, real, trail)) return real;
      trail.explain?.('dns64', 'looks up the A records, to make AAAA records from them');
      const count = counters.get(trail.route.server);
      if (count) trail.observe(count);
      // The failure that led here may be over by the next query.
      if (real.error !== undefined) trail.doNotStore();
      return andThen(trail.lookUp(askInstead(query, query.name, RecordType.A)), (ipv4) =>
        synthesise(options.prefix, real, ipv4),
      );
    });
  };
}

export const configure: Configure = (directives) => {
  const options = readDns64Options(directives);
  return (host) => host.use(translate(options, host));
};
