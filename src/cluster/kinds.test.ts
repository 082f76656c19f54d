import fc from 'fast-check';
import { expect, test } from 'vitest';
import { endpoint, pod, service, slice } from '../../test/lab/objects.ts';
import { testRuntime } from '../../test/support/test-runtime.ts';
import { formatAddress, parseAddress } from '../base/address.ts';
import { Skipped, slim } from './kinds.ts';
import { unpackEndpoints } from './packed-endpoints.ts';
import { ClusterStore } from './store/store.ts';

const SAMPLES = {
  services: {
    ...service('shop', 'web', { clusterIPs: ['10.96.0.1', 'fd00::1'], externalIPs: ['192.0.2.1'] }),
    status: { loadBalancer: { ingress: [{ ip: '192.0.2.2' }, { hostname: 'LB.example.net' }] } },
  },
  endpointslices: slice('shop', 'web', [
    { ...endpoint('10.1.0.200', { hostname: 'a', pod: 'p', terminating: true }), zone: 'z' },
  ]),
  pods: pod('shop', 'p', ['10.1.0.1', 'fd00::2'], {
    labels: { app: 'web' },
    spec: {
      dnsPolicy: 'None',
      dnsConfig: { searches: ['example.net'], options: [{ name: 'ndots', value: '2' }, { name: 'edns0' }] },
    },
  }),
};

test('keeps what answers and explanations need, in a form that survives JSON', () => {
  const [web, endpoints, client] = Object.entries(SAMPLES).map(([kind, it]) =>
    JSON.parse(JSON.stringify(slim(kind, it))),
  );
  expect([web.externalAddresses.map(formatAddress), web.externalHosts]).toEqual([
    ['192.0.2.2', '192.0.2.1'],
    ['lb.example.net.'],
  ]);
  expect(unpackEndpoints(endpoints.endpoints)).toEqual([
    {
      address: parseAddress('10.1.0.200'),
      hostname: 'a',
      pod: 'p',
      zone: 'z',
      ready: false,
      terminating: true,
    },
  ]);
  expect([client.dnsConfig.options, client.labels]).toEqual([['ndots:2', 'edns0'], {}]);
});

test('the store gives a pod back as it was put in, until it is removed', () => {
  const store = new ClusterStore(['pods'], testRuntime());
  const pods = Array.from({ length: 500 }, (_, index) => {
    const object = pod(`n${index % 7}`, `p${index}`, [`10.1.${index >> 8}.${index & 255}`], {
      spec: { nodeName: `node-${index % 9}` },
    });
    return slim('pods', index === 1 ? { ...SAMPLES.pods, status: object.status } : object, {
      podLabels: true,
    });
  });
  for (const it of pods) store.upsert('pods', it);
  for (const it of pods.filter((_, index) => index % 2 === 0)) store.remove('pods', it);
  expect(pods.map(({ addresses }) => store.pods.at(addresses[0]))).toEqual(
    pods.map((it, index) => (index % 2 ? [it] : [])),
  );
});

function pathsIn(value, path = []) {
  const inner = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  return [path, ...inner.flatMap(([key, child]) => pathsIn(child, [...path, key]))];
}

function replaced(value, [key, ...rest], replacement) {
  if (key === undefined) return replacement;
  return Object.assign(structuredClone(value), { [key]: replaced(value[key], rest, replacement) });
}

test.each(Object.keys(SAMPLES))(
  'any value in any field of %s is either stored or skipped with a reason',
  (kind) => {
    const store = new ClusterStore([kind], testRuntime());
    const outcomes = new Set();
    const values = fc.oneof(fc.jsonValue(), fc.string({ unit: 'binary', maxLength: 300 }));
    fc.assert(
      fc.property(fc.constantFrom(...pathsIn(SAMPLES[kind])), values, (path, value) => {
        const result = slim(kind, replaced(SAMPLES[kind], path, value), { podLabels: true });
        outcomes.add(result instanceof Skipped);
        if (result instanceof Skipped) return /must be|no valid/.test(result.reason);
        store.upsert(kind, result);
        store.remove(kind, result);
        return store.countOf(kind) === 0;
      }),
      { seed: 1, numRuns: 1000 },
    );
    expect(outcomes.size).toBe(2);
  },
);

test('an external address that the API server accepts and DNS cannot use costs only itself', () => {
  const web = slim('services', {
    ...service('shop', 'web', { clusterIP: '10.96.0.1', externalIPs: ['192.0.2.010', '192.0.2.1'] }),
    status: { loadBalancer: { ingress: [{ hostname: `${'x'.repeat(64)}.example.net` }] } },
  });
  expect(web).toMatchObject({
    clusterAddresses: [parseAddress('10.96.0.1')],
    externalAddresses: [parseAddress('192.0.2.1')],
    externalHosts: [],
  });
});

test('an endpoint address with leading zeros, which old API servers accept, costs only itself', () => {
  const { endpoints } = slim(
    'endpointslices',
    slice('shop', 'db', [endpoint('10.1.0.010'), endpoint('10.1.0.2')]),
  );
  expect(unpackEndpoints(endpoints).map(({ address }) => formatAddress(address))).toEqual(['10.1.0.2']);
});
