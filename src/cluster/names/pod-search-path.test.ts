import { expect, it } from 'vitest';
import { toName } from '../../wire/name.ts';
import { searchPathOf } from './pod-search-path.ts';

function pathOf(pod: object, dnsConfig?: object) {
  const config = dnsConfig ? { nameservers: [], searches: [], options: [], ...dnsConfig } : null;
  const whole = {
    namespace: 'shop',
    hostNetwork: false,
    dnsPolicy: 'ClusterFirst',
    dnsConfig: config,
    ...pod,
  };
  return searchPathOf(whole, toName('cluster.local'), ['corp.example']);
}

it("puts the cluster's domains first, then the node's, then the pod's, each once", () => {
  expect(pathOf({}, { searches: ['corp.example', 'team.example'], options: ['edns0', 'ndots:3'] })).toEqual({
    domains: [
      'shop.svc.cluster.local.',
      'svc.cluster.local.',
      'cluster.local.',
      'corp.example.',
      'team.example.',
    ],
    ndots: 3,
  });
});

it('gives a pod without a policy only its own settings', () => {
  const own = { nameservers: ['169.254.20.10'], searches: ['team.example'] };
  expect(pathOf({ dnsPolicy: 'None' }, own)).toEqual({ domains: ['team.example.'], ndots: 1 });
});

it.each([
  [{ hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' }, undefined],
  [{ dnsPolicy: 'Default' }, undefined],
  [{}, { nameservers: ['192.0.2.1'] }],
  [{}, { searches: ['.', 'team.example'] }],
  [{}, { searches: ['a', 'b', 'c'] }],
  [{}, { searches: [`${'long.'.repeat(40)}example`] }],
  [{}, { options: ['ndots'] }],
])('does not guess for %j with %j', (pod, dnsConfig) => {
  expect(pathOf(pod, dnsConfig)).toBeUndefined();
});
