import { expect, it } from 'vitest';
import { ask, dataOf, rcodeOf } from '../../../test/support/dns-client.ts';
import { forwardingBlock, startInFrontOf } from '../../../test/support/forwarding-server.ts';
import { address, denying, soa, startUpstream } from '../../../test/support/mock-upstream.ts';
import { expectSameWithTableOnAndOff } from '../../../test/support/table-property.ts';
import { checkCorefile } from '../../../test/support/test-server.ts';
import { Flag, Rcode, RecordType } from '../../wire/constants.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';

const ALL = 'dns64 { allow_ipv4 }';
const WWW = 'www.example.net';
const aaaaOf = async (server, options) => dataOf((await server.ask(WWW, 'AAAA', options)).answer);
const byType = (a, aaaa) => (query) => (query.type === RecordType.A ? a : aaaa);
const ipv4 = { answer: [address(WWW, '192.0.2.33', 900)] };
const nodata = { authority: [soa('example.net', 40)] };
const SERVFAIL = { rcode: Rcode.SERVFAIL };

// The examples of RFC 6052 §2.4.
it.each([
  ['2001:db8::/32', '2001:db8:c000:221::'],
  ['2001:db8:100::/40', '2001:db8:1c0:2:21::'],
  ['2001:db8:122::/48', '2001:db8:122:c000:2:2100::'],
  ['2001:db8:122:300::/56', '2001:db8:122:3c0:0:221::'],
  ['2001:db8:122:344::/64', '2001:db8:122:344:c0:2:2100:0'],
  ['2001:db8:122:344::/96', '2001:db8:122:344::c000:221'],
])('puts 192.0.2.33 into %s', async (prefix, expected) => {
  const { server } = await startInFrontOf(`dns64 { allow_ipv4; prefix ${prefix} }`, byType(ipv4, nodata));
  expect((await server.ask(WWW, 'AAAA')).answer).toEqual([address(WWW, expected, 40)]);
});

it.each([
  [
    'real records',
    ALL,
    ipv4,
    { answer: [address(WWW, '2001:db8::1')] },
    'NOERROR',
    [address(WWW, '2001:db8::1')],
  ],
  [
    'real records under translate_all',
    'dns64 { allow_ipv4; translate_all }',
    ipv4,
    { answer: [address(WWW, '2001:db8::1')] },
    'NOERROR',
    [address(WWW, '64:ff9b::c000:221', 600)],
  ],
  [
    'mapped records',
    ALL,
    ipv4,
    { answer: [address(WWW, '::ffff:192.0.2.1')] },
    'NOERROR',
    [address(WWW, '64:ff9b::c000:221', 600)],
  ],
  ['NXDOMAIN', ALL, ipv4, denying(), 'NXDOMAIN', []],
  ['a failing AAAA query', ALL, ipv4, SERVFAIL, 'NOERROR', [address(WWW, '64:ff9b::c000:221', 600)]],
  ['a failing A query', ALL, SERVFAIL, nodata, 'SERVFAIL', []],
  ['no address at all', ALL, nodata, nodata, 'NOERROR', []],
])('handles %s', async (_, directive, a, aaaa, rcode, answer) => {
  const { server } = await startInFrontOf(directive, byType(a, aaaa));
  const reply = await server.ask(WWW, 'AAAA');
  expect([rcodeOf(reply), reply.answer]).toEqual([rcode, answer]);
});

it('keeps aliases, vouches for nothing it made, and leaves a validating client alone', async () => {
  const alias = parseRecord(`${WWW}. 60 IN CNAME cdn.example.net.`);
  const signature = parseRecord(
    'cdn.example.net. 60 IN RRSIG A 13 3 60 20310101000000 20200101000000 1 example.net. AAAA',
  );
  const signed = { flags: Flag.AD, answer: [alias, address('cdn.example.net', '192.0.2.33', 9), signature] };
  const { server } = await startInFrontOf(ALL, byType(signed, nodata));
  const reply = await server.ask(WWW, 'AAAA', { dnssecOk: true });
  expect([reply.flags & Flag.AD, reply.answer]).toEqual([
    0,
    [alias, address('cdn.example.net', '64:ff9b::c000:221', 9)],
  ]);
  expect(await aaaaOf(server, { dnssecOk: true, checkingDisabled: true })).toEqual([]);
});

it('translates only for IPv6 clients by default, whoever asked before', async () => {
  const { server, metric } = await startInFrontOf('dns64; cache', byType(ipv4, nodata));
  for (let round = 0; round < 3; round++) {
    const overIpv6 = await ask({ host: '::1', port: server.port }, WWW, 'AAAA');
    expect(dataOf(overIpv6.answer)).toEqual(['64:ff9b::c000:221']);
    expect(await aaaaOf(server)).toEqual([]);
  }
  expect(metric('coredns_dns64_requests_translated_total')).toBe(3);
});

it.each(['10.0.0.0/32', '64:ff9b::/84', '64:ff9b::'])('refuses the prefix %s', async (prefix) => {
  expect((await checkCorefile(`. {\ndns64 ${prefix}\n}`)).errors).toEqual([
    expect.stringContaining('an IPv6 prefix of length'),
  ]);
});

it.each([ALL, 'dns64'])('"%s" answers the same with the answer table on and off', async (directive) => {
  const corefile = forwardingBlock(`${directive}; cache`, await startUpstream(byType(ipv4, nodata)));
  expect(await expectSameWithTableOnAndOff(corefile, { names: [WWW], maxPause: 400 })).toBeGreaterThan(0);
});
