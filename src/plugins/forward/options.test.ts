import { rmSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startUpstreamIn } from '../../../test/lab/dns-pod.ts';
import { DnsServer, TRUENAME } from '../../../test/lab/dns-server.ts';
import { lookUp, outcomeOf } from '../../../test/lab/lookups.ts';
import { NetworkNamespace } from '../../../test/lab/namespace.ts';
import { NAMESPACES } from '../../../test/lab/programs.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { startForwarding, statusOf } from '../../../test/support/forwarding.ts';
import { answering, denying, startUpstream } from '../../../test/support/mock-upstream.ts';
import { checkCorefile } from '../../../test/support/test-server.ts';

const files = {
  'empty.conf': 'search example.net\n',
  'good.conf': 'nameserver 198.51.100.1\n'.repeat(20),
  'stub.conf': 'nameserver 127.0.0.53\n',
  'odd.conf': 'nameserver x\nnameserver 198.51.100.1',
};
const check = (lines: string, key = '.') =>
  checkCorefile(`${key} {\n${lines.replaceAll('; ', '\n')}\n}`, { files });
const withOption = (option: string) => `forward . 198.51.100.1 {; ${option}; }`;

test.each([
  ['198.51.100.1', '198.51.100.1:53'],
  ['dns://198.51.100.1:5353', '198.51.100.1:5353'],
  ['2001:db8::1', '[2001:db8::1]:53'],
  ['[64:ff9b::8.8.8.8]:53', '[64:ff9b::8.8.8.8]:53'],
  ['fe80::1%eth0', '[fe80::1%eth0]:53'],
  ['[fe80::1%br_0]:5353', '[fe80::1%br_0]:5353'],
  ['198.51.100.1:domain', '198.51.100.1:53'],
  ['198.51.100.2:53, 198.51.100.1', '198.51.100.1:53'],
  ['tls://198.51.100.1', '198.51.100.1:853'],
  ['tls://[2001:db8::1%dns.example.net]:8853', '[2001:db8::1]:8853'],
])('%s is the upstream %s', async (address, expected) => {
  expect(statusOf(await startForwarding([{ address }])).map((upstream) => upstream.address)).toEqual([
    expected,
  ]);
});

test.each([
  ['forward .', 'too few arguments'],
  ['forward . 198.51.100.256', '"198.51.100.256" is not valid'],
  ['forward . grpc://198.51.100.1', 'grpc:// upstreams are not supported'],
  ['forward . https:///etc/resolv.conf', 'https://HOST'],
  ['forward . https://198.51.100.1/é', 'https://HOST'],
  ['forward . missing.conf', 'cannot read missing.conf: no such file'],
  ['forward . empty.conf', 'no nameservers found in empty.conf'],
  ['forward . tls://198.51.100.1 {; tls empty.conf; }', 'cannot use empty.conf'],
  [withOption('policy first'), 'one of random, round_robin, sequential'],
  [withOption('max_concurrent -1'), 'a whole number'],
  [withOption('health_check 1s domain'), 'a domain name after "domain"'],
  [withOption('read_timeout 0'), 'above zero'],
  [withOption('next OOPS'), 'an rcode such as'],
  [withOption('force_tcp yes'), 'too many arguments'],
  [withOption('source_address eth0'), 'an IP address'],
  [withOption('resolver dns.example.net'), 'an IP address'],
  [withOption('max_concurent 5'), 'unknown option "max_concurent"'],
  ['loop 5s', 'too many arguments'],
])('%s is an error', async (lines, problem) => {
  expect((await check(lines)).errors).toEqual([expect.stringContaining(problem)]);
});

test.each([
  [
    'forward . stub.conf',
    '127.0.0.53:53 is this server itself, so no query can be answered by it; set the kubelet',
  ],
  ['bind 127.0.0.2; forward . 127.0.0.2', 'is this server itself'],
  ['forward . odd.conf', 'line 1: "x" is not an IP address'],
  ['forward . 198.51.100.1; forward example.net 198.51.100.2', 'line 2 takes all its names'],
  [withOption('tls_servername dns.example.net'), 'queries go out in clear text'],
  [withOption('next NXDOMAIN'), 'no effect in the last "forward"'],
  [withOption('source_address ::1'), 'cannot be reached from ::1'],
  [withOption('max_concurrent 10000000000'), 'above the 4096'],
  [withOption('doh_method GET'), 'no upstream speaks HTTPS'],
  [withOption('max_fails 4294967295 policy sequential'), 'is read as the next option'],
  ['forward . /etc 198.51.100.1', 'is a directory'],
  ['forward . 198.51.100.1:0', 'has no valid port'],
  ['forward . [2001:db8::1]:99999 198.51.100.1', 'has no valid port'],
  ['forward . tls://good.conf', 'asked in clear text'],
])('%s gets a warning', async (lines, problem) => {
  expect(await check(lines)).toEqual({ errors: [], warnings: [expect.stringContaining(problem)] });
});

test.each([
  'bind 169.254.20.10; forward . stub.conf',
  'forward . 127.0.0.1:5301',
  'forward . dns.example.net',
  'forward . dns://good.conf empty.conf',
  withOption('read_timeout 500us; health_check 1s no_rec no_rec domain a domain b'),
])('%s is fine', async (lines) => expect(await check(lines)).toEqual({ errors: [], warnings: [] }));

test('a line that is left without an upstream starts, and fails its queries', async () => {
  const server = await startForwarding([{ address: '198.51.100.1:53,198.51.100.2' }], '', { others: 'loop' });
  expect(outcomeOf(await server.ask('www.example.net'))).toBe('SERVFAIL');
});

describe('a host name', () => {
  test('is looked up at start, through the resolver', async () => {
    const [up, resolver] = [await startUpstream(), await startUpstream(answering('127.0.0.1'))];
    const server = await startForwarding(
      [{ address: `dns.example.net:${up.port}` }],
      `resolver ${resolver.address}`,
    );
    expect(outcomeOf(await server.ask('www.example.net'))).toBe('192.0.2.1');
  });

  test('that is unknown stops the start', async () => {
    const resolver = await startUpstream(denying);
    await expect(
      startForwarding([{ address: 'dns.example.net' }], `resolver ${resolver.address}`),
    ).rejects.toThrow('"dns.example.net" is no file, and no host that can be found');
  });
});

test('forwarding to the server itself draws no warning where rewrite leads to another block', async () => {
  const alias = 'old.test {\nrewrite name suffix old.test new.test answer auto\nforward . 127.0.0.1\n}';
  expect(await checkCorefile(`${alias}\nnew.test {\nwhoami\n}`)).toMatchObject({ errors: [], warnings: [] });
});

test('a relative resolv.conf is found from the working directory, whatever the root', async () => {
  const { directory } = await startForwarding([{ address: '198.51.100.9' }], '', {
    files: { 'resolv.conf': 'nameserver 198.51.100.1' },
  });
  const address = relative('.', join(directory, 'resolv.conf'));
  const server = await startForwarding([{ address }], '', { others: `root ${resolve('src/plugins')}` });
  expect(statusOf(server).map(({ address }) => address)).toEqual(['198.51.100.1:53']);
});

test('a changed resolv.conf is followed, and one that is empty or gone changes nothing', async () => {
  const server = await startForwarding([{ address: 'resolv.conf' }], '', {
    files: { 'resolv.conf': 'nameserver 198.51.100.1' },
  });
  async function after(change: () => void) {
    change();
    await server.clock.advance(1000);
    return statusOf(server).map(({ address }) => address);
  }
  const both = ['198.51.100.2:53', '198.51.100.3:53'];
  expect(
    await after(() =>
      server.writeFile('resolv.conf', '\ufeffnameserver 198.51.100.2\r\nnameserver\t198.51.100.3'),
    ),
  ).toEqual(both);
  expect(await after(() => server.writeFile('resolv.conf', ''))).toEqual(both);
  expect(await after(() => rmSync(join(server.directory, 'resolv.conf')))).toEqual(both);
  expect(await after(() => server.writeFile('resolv.conf', 'nameserver ::2'))).toEqual(['[::2]:53']);
  expect(server.runtime.logLines.filter((line) => line.includes('still forwarding'))).toHaveLength(2);
});

describeWith(NAMESPACES, 'in a network namespace', () => {
  test('a nameserver with an IPv6 zone', async () => {
    const resolvConf = '# by DHCP\nsearch example.org\noptions ndots:2\nnameserver fe80::53%test0\n';
    const namespace = await NetworkNamespace.create({ resolvConf });
    await namespace.ip(
      'link add test0 type bridge',
      'address add fe80::53/64 dev test0 nodad',
      'link set test0 up',
    );
    await startUpstreamIn(namespace, 'fe80::53%test0', answering());
    const corefile = '. {\nbind 127.0.0.1\nforward . /etc/resolv.conf\n}';
    const server = await DnsServer.start(corefile, { namespace, command: TRUENAME });
    for (const tcp of [false, true])
      expect(await lookUp(server, 'www.example.net', 'A', { tcp })).toBe('192.0.2.1');
  });
});
