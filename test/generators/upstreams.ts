import fc from 'fast-check';
import { Flag, Rcode, RecordClass, RecordType } from '../../src/wire/constants.ts';
import type { ResourceRecord } from '../../src/wire/message.ts';
import { parseRecord } from '../../src/wire/presentation/parse.ts';
import { range } from '../lab/waiting.ts';
import { type MockReply, type ReceivedQuery, type Script, soa } from '../support/mock-upstream.ts';
import { oneOf } from './choices.ts';
import { OUTSIDE_NAMES } from './names.ts';

interface Asked extends ReceivedQuery {
  /** Which upstream was asked. It shows in the data, so that a reply tells where the query went. */
  readonly upstream: number;
  readonly zone: string;
}

const record = (name: string, data: string, ttl = 20): ResourceRecord =>
  parseRecord(`${name} ${ttl} ${data}`);
const denial = ({ zone }: Asked): MockReply => ({ rcode: Rcode.NXDOMAIN, authority: [soa(zone, 20)] });

function host(
  asked: Asked,
  { name = asked.name as string, count = 1, ttl = 20, hasIpv6 = false } = {},
): MockReply {
  const { type, upstream, zone } = asked;
  const data = range(count).flatMap((index) => [
    `A 203.0.${upstream}.${index + 1}`,
    ...(hasIpv6 ? [`AAAA 2001:db8:${upstream}::${index + 1}`] : []),
    ...(index === 0 ? [`MX 10 mail.${zone}`, `SRV 0 0 ${upstream} www.${zone}`] : []),
  ]);
  const answer = data.map((line) => record(name, line, ttl)).filter((each) => each.type === type);
  return answer.length > 0 ? { answer } : { authority: [soa(zone, 20)] };
}

function alias(asked: Asked, target: string, rest: MockReply): MockReply {
  const link = record(asked.name, `CNAME ${target}`);
  return asked.type === RecordType.CNAME
    ? { answer: [link] }
    : { ...rest, answer: [link, ...(rest.answer ?? [])] };
}

const delegation = (zone: string): MockReply => ({
  authority: [record(zone, `NS ns.${zone}`)],
  additional: [record(`ns.${zone}`, 'A 203.0.113.53')],
});

const CDN = 'edge.cdn.example.';

const BEHAVIOURS = {
  'one address': (asked) => host(asked),
  'both families': (asked) => host(asked, { count: 2, hasIpv6: true }),
  'a long TTL': (asked) => host(asked, { ttl: 86_400 }),
  'a short TTL': (asked) => host(asked, { ttl: 2 }),
  'too large for UDP': (asked) => host(asked, { count: 90, hasIpv6: true }),
  late: (asked) => ({ ...host(asked), delay: 40 }),
  authoritative: (asked) => ({ ...host(asked), flags: Flag.AA }),
  validated: (asked) => {
    const { flags, edns } = asked.message;
    return { ...host(asked), flags: flags & Flag.AD || edns?.dnssecOk ? Flag.AD : 0 };
  },
  'with name servers and glue': (asked) => {
    const reply = host(asked);
    return reply.answer ? { ...reply, ...delegation(asked.zone) } : reply;
  },
  'under another owner': (asked) => host(asked, { name: CDN }),
  'an alias': (asked) => alias(asked, CDN, host({ ...asked, zone: 'cdn.example.' }, { name: CDN })),
  'an alias for a missing name': (asked) => alias(asked, `gone.${asked.zone}`, denial(asked)),
  'an alias alone': (asked) => alias(asked, CDN, {}),
  'a referral': ({ name }) => delegation(name),
  'NODATA without an SOA': () => ({}),
  'NXDOMAIN without an SOA': () => ({ rcode: Rcode.NXDOMAIN }),
  "NXDOMAIN with another zone's SOA": (asked) => denial({ ...asked, zone: 'other.example.' }),
  SERVFAIL: () => ({ rcode: Rcode.SERVFAIL }),
  REFUSED: () => ({ rcode: Rcode.REFUSED }),
  'what it was asked': ({ name, type, message: { flags, edns } }) => {
    const options = edns?.options.filter(({ code }) => code === 8 || code === 0xffee) ?? [];
    const heard = [Boolean(flags & Flag.CD), ...options.map(({ code, data }) => `${code}:${escape(data)}`)];
    return type === RecordType.TXT
      ? { answer: [record(name, `TXT "${heard}"`)] }
      : { authority: [soa('.', 20)] };
  },
} satisfies Record<string, (asked: Asked) => MockReply>;

/** How the upstreams treat one name. They deny every name that has no entry. */
export interface UpstreamName {
  readonly name: string;
  readonly behaviour: keyof typeof BEHAVIOURS;
}

const behaviour = oneOf(
  oneOf('one address', 'both families', 'an alias'),
  oneOf(...(Object.keys(BEHAVIOURS) as UpstreamName['behaviour'][])),
);

export const upstreamNames: fc.Arbitrary<UpstreamName[]> = fc.uniqueArray(
  fc.record({ name: oneOf(...OUTSIDE_NAMES), behaviour }),
  { minLength: 10, maxLength: 20, selector: ({ name }) => name },
);

/** For the `MockUpstream` whose address the Corefile knows as `{$UPSTREAM_1}` or `{$UPSTREAM_2}`. */
export function upstreamScript(names: readonly UpstreamName[], upstream: number): Script {
  return (query) => {
    if (query.message.questions[0]?.class === RecordClass.CH) return { rcode: Rcode.REFUSED };
    const entry = names.find(({ name }) => `${name}.` === query.name);
    const zone = entry ? query.name.split('.').slice(-3).join('.') : '.';
    return (entry ? BEHAVIOURS[entry.behaviour] : denial)({ ...query, upstream, zone });
  };
}
