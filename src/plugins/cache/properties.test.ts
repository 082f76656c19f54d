import fc from 'fast-check';
import { expect, it } from 'vitest';
import { forwardingBlock, startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { address, answering, denying, soa, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { extendedError } from '../../chain/reply.ts';
import { Flag, Rcode } from '../../wire/constants.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';

const client = fc.record({
  tcp: fc.boolean(),
  edns: fc.constantFrom(false, 512, 1232),
  dnssecOk: fc.boolean(),
  checkingDisabled: fc.boolean(),
  authenticData: fc.boolean(),
  recursionDesired: fc.boolean(),
  capitals: fc.boolean(),
});

const zone = fc.record({
  aliases: fc.nat(3),
  addresses: fc.constantFrom(0, 1, 2, 40, 90),
  exists: fc.boolean(),
  signed: fc.boolean(),
  authoritative: fc.boolean(),
  explained: fc.boolean(),
  ttls: fc.array(fc.integer({ min: 3, max: 5000 }), { minLength: 5, maxLength: 5 }),
});

/** An upstream whose reply shows every bit of the query that it may depend on. */
function replyOf({ aliases, addresses, exists, signed, authoritative, explained, ttls }, { name, message }) {
  const { flags, edns } = message;
  const withSignature = (records, type) => {
    if (!signed || !edns?.dnssecOk || records.length === 0) return records;
    const [{ name: owner, ttl }] = records;
    const times = '20310101000000 20200101000000';
    return [
      ...records,
      parseRecord(`${owner} ${ttl} IN RRSIG ${type} 8 3 60 ${times} 1 net. ${'A'.repeat(172)}`),
    ];
  };
  const answer = [];
  let owner = name;
  for (let link = 0; link < aliases; link++) {
    answer.push(
      ...withSignature([parseRecord(`${owner} ${ttls[link]} IN CNAME Alias${link}.example.net.`)], 'CNAME'),
    );
    owner = `alias${link}.example.net.`;
  }
  const network = `10.${flags & Flag.CD ? 1 : 0}.${flags & Flag.RD ? 1 : 0}`;
  answer.push(
    ...withSignature(
      Array.from({ length: addresses }, (_, n) => address(owner, `${network}.${n}`, ttls[3])),
      'A',
    ),
  );
  return {
    rcode: addresses > 0 || exists ? Rcode.NOERROR : Rcode.NXDOMAIN,
    flags: (authoritative ? Flag.AA : 0) | (signed && (flags & Flag.AD || edns?.dnssecOk) ? Flag.AD : 0),
    answer,
    authority: addresses > 0 ? [] : withSignature([soa('example.net', ttls[4])], 'SOA'),
    edns: edns && { ...edns, options: explained ? [extendedError(0, 'a remark')] : [] },
  };
}

function withoutTtls(reply) {
  const ageless = (records) => records.map(({ ttl: _, ...record }) => record);
  return { ...reply, answer: ageless(reply.answer), authority: ageless(reply.authority) };
}

it('a hit equals a miss but for TTLs, whoever filled the cache', async () => {
  const { server, upstream, clock, metric } = await startInFrontOf('cache');
  let names = 0;
  const askAs = (name, { capitals, ...options }) =>
    server.ask(capitals ? name.toUpperCase() : name, 'A', { ...options, id: 1 });
  await fc.assert(
    fc.asyncProperty(zone, fc.array(client, { maxLength: 4 }), client, async (data, others, newcomer) => {
      upstream.script = (query) => replyOf(data, query);
      const [untouched, used] = [0, 1].map(() => `n${String(names++).padStart(6, '0')}.example.net`);
      const miss = await askAs(untouched, newcomer);
      for (const other of others) await askAs(used, other);
      const afterOthers = await askAs(used, newcomer);
      const renamed = JSON.stringify(afterOthers).replaceAll(used.slice(1, 7), untouched.slice(1, 7));
      expect(JSON.parse(renamed)).toEqual(JSON.parse(JSON.stringify(miss)));

      const misses = metric('coredns_cache_misses_total');
      for (const age of [1, 2]) {
        await clock.advance(1000);
        const hit = await askAs(untouched, newcomer);
        expect(withoutTtls(hit)).toEqual(withoutTtls(miss));
        expect(hit.answer.map(({ ttl }) => ttl + age)).toEqual(miss.answer.map(({ ttl }) => ttl));
      }
      expect(metric('coredns_cache_misses_total')).toBe(misses);
    }),
    { seed: 4, numRuns: 100 },
  );
});

it.each([
  'cache 30',
  'cache 30 { keepttl; disable denial example.net }',
  'cache 30 { serve_stale 20s verify 0 3s }',
  'cache 30; loadbalance; minimal; header { set aa }; hosts /dev/null { 192.0.2.9 local.example.net; fallthrough }',
  'rewrite ttl regex .* 5-10; cache 30',
])('"%s" answers and counts the same with the answer table on and off', async (directives) => {
  const upstream = await startUpstream((query) => {
    if (query.name.startsWith('broken')) return { rcode: Rcode.SERVFAIL };
    return query.name.startsWith('gone') ? denying() : answering('192.0.2.1', 20)(query);
  });
  const tableHits = await expectSameWithTableOnAndOff(forwardingBlock(directives, upstream), {
    names: ['www', 'gone', 'broken', 'local'].map((label) => `${label}.example.net`),
    steps: 200,
    maxPause: 400,
  });
  expect(tableHits).toBeGreaterThan(10);
});
