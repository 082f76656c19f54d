import { expect, it } from 'vitest';
import { Flags } from './flags.ts';
import { NODE_FLAGS, nodeSettings } from './node-flags.ts';
import { SERVE_FLAGS } from './serve.ts';

const settingsOf = (line: string, environment = {}) =>
  nodeSettings(new Flags({ ...SERVE_FLAGS, ...NODE_FLAGS }, line.split(' ')), environment, false);

it("reads the stock manifest's arguments and environment", () => {
  const line = '-localip 169.254.20.10,10.96.0.10 -conf /etc/Corefile -upstreamsvc kube-dns-upstream';
  expect(settingsOf(line, { KUBE_DNS_UPSTREAM_SERVICE_HOST: '10.96.0.53' })).toMatchObject({
    localAddresses: ['169.254.20.10', '10.96.0.10'],
    interfaceName: 'nodelocaldns',
    setUpRules: true,
    syncInterval: 60_000,
    centralAddress: '10.96.0.53',
    centralService: { namespace: 'kube-system', name: 'kube-dns-upstream' },
    metricsAddress: { host: '0.0.0.0', port: 9353 },
  });
});

it.each([
  ['-localip 169.254.20.10,', { localAddresses: ['169.254.20.10'] }],
  ['-localip FD00:0::A', { localAddresses: ['fd00::a'] }],
  ['-localip 10.0.0.7 -nodeip 10.0.0.7', { localAddresses: [], interfaceName: undefined }],
  [
    '-localip ::1 -setupinterface=false -setupiptables=false',
    { interfaceName: undefined, setUpRules: false },
  ],
  ['-localip ::1 -syncinterval 30ns', { syncInterval: 30_000 }],
  ['-localip ::1 -syncinterval 1m30s', { syncInterval: 90_000 }],
  ['-localip ::1 -conf a -corefile b', { corefilePath: 'a' }],
])('reads %s', (line, expected) => {
  expect(settingsOf(line)).toMatchObject(expected);
});

it.each([
  ['-skipteardown', 'give -localip'],
  ['-localip __PILLAR__LOCAL__DNS__', '-localip takes IP addresses, not "__PILLAR__LOCAL__DNS__"'],
  ['-localip 0.0.0.0', '-localip takes'],
  ['-localip ::1 -clients 10.0.0.0/33', '-clients takes'],
  ['-localip ::1 -fallback dns.example', '-fallback takes'],
  ['-localip ::1 -interfacename a/b', '-interfacename takes'],
  ['-localip ::1 -syncinterval 0', '-syncinterval takes'],
  ['-localip ::1 -iptables-backend ipvs', '-iptables-backend takes'],
  ['-localip ::1 -complete-search-path', 'needs -relay'],
])('refuses %s', (line, message) => {
  expect(() => settingsOf(line)).toThrow(message);
});
