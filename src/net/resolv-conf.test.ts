import { expect, test } from 'vitest';
import { decodeText } from '../base/text-file.ts';
import { parseResolvConf } from './resolv-conf.ts';

const POD = `# written by the kubelet
search shop.svc.cluster.local svc.cluster.local cluster.local
nameserver 10.96.0.10 ; the Service
nameserver\tfe80::53%br_lan
options edns0 ndots:5
`;

test('reads nameservers with their zones, the search path and ndots', () => {
  expect(parseResolvConf(POD)).toEqual({
    nameservers: ['10.96.0.10', 'fe80::53%br_lan'],
    search: ['shop.svc.cluster.local', 'svc.cluster.local', 'cluster.local'],
    ndots: 5,
    problems: [],
  });
});

test('reads a file from another editor like a clean one', () => {
  const saved = Buffer.from(`\ufeff${POD.trimEnd().replaceAll('\n', ' \r\n\r\n  ')}`);
  expect(parseResolvConf(decodeText(saved))).toEqual(parseResolvConf(POD));
});

test('the last search or domain line wins, and "search ." means none', () => {
  expect(parseResolvConf('search a b\ndomain c d').search).toEqual(['c']);
  expect(parseResolvConf('domain c\nsearch .').search).toEqual([]);
});

test('ndots is 1 unless given, and at most 15', () => {
  expect(parseResolvConf('options ndots:x').ndots).toBe(1);
  expect(parseResolvConf('options ndots:99').ndots).toBe(15);
});

test('names the lines whose nameserver is no address, and keeps the others', () => {
  const { nameservers, problems } = parseResolvConf('nameserver\nnameserver 10.0.0.1%eth0\nnameserver ::1');
  expect(nameservers).toEqual(['::1']);
  expect(problems).toEqual([
    'line 1: "" is not an IP address',
    'line 2: "10.0.0.1%eth0" is not an IP address',
  ]);
});
