import { get } from 'node:https';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { beforeAll, expect, it } from 'vitest';
import { urlOf } from '../../../test/lab/api-access.ts';
import type { Cluster } from '../../../test/lab/cluster.ts';
import { ControlPlane } from '../../../test/lab/control-plane.ts';
import {
  endpoint,
  externalNameService,
  headlessService,
  pod,
  service,
  slice,
} from '../../../test/lab/objects.ts';
import { CONTROL_PLANE } from '../../../test/lab/programs.ts';
import { describeWith } from '../../../test/lab/suite.ts';
import { podOf } from '../../../test/support/tenants.ts';
import { ReplyError } from '../../net/http-errors.ts';
import { descriptorOf, isOptional, KINDS, type Kind, pathOf, Skipped, slim } from '../kinds.ts';
import type { Schema } from './protobuf.ts';
import { ProtobufList } from './protobuf-list.ts';

function read(kind: Kind, bytes: Buffer, pieceSize = bytes.length) {
  const items: unknown[] = [];
  const list = new ProtobufList(descriptorOf(kind).schema as Schema, (item) =>
    items.push(item && slim(kind, item, { podLabels: true })),
  );
  for (let at = 0; at < bytes.length; at += pieceSize) list.push(bytes.subarray(at, at + pieceSize));
  list.end();
  return items;
}

describeWith(CONTROL_PLANE, "the API server's lists in protobuf", () => {
  let cluster: Cluster;
  let namespace: string;

  function fetchList(kind: Kind, accept = 'application/vnd.kubernetes.protobuf') {
    const { ca, token } = cluster.dns;
    const path =
      kind === 'namespaces'
        ? `${pathOf(kind)}?fieldSelector=metadata.name=${namespace}`
        : pathOf(kind, namespace);
    const options = { ca, headers: { accept, authorization: `Bearer ${token}` } };
    return new Promise<Buffer>((resolve) =>
      get(urlOf(cluster.dns) + path, options, (reply) => resolve(buffer(reply))),
    );
  }

  beforeAll(async () => {
    // Not the shared one: a port without a number crashes the packaged CoreDNS.
    cluster = await ControlPlane.start();
    namespace = await cluster.newNamespace();
    const { api } = cluster;
    const address = (family?: 6) => cluster.newPodAddress(family);
    const leaving = podOf('Deployment', namespace, 'web', address());
    const restarted = podOf('CronJob', namespace, 'nightly', address());
    const ports = [
      { name: 'dns', port: 53, protocol: 'UDP' },
      { name: 'high', port: 65535, protocol: 'SCTP' },
    ];
    const web = await api.create(
      service(namespace, 'web', {
        type: 'LoadBalancer',
        ipFamilyPolicy: 'RequireDualStack',
        externalIPs: [address()],
        ports,
      }),
    );
    await api.patchStatus(web, {
      loadBalancer: { ingress: [{ ip: address() }, { hostname: 'lb.example.net' }] },
    });
    const endpoints = [
      {
        ...endpoint(address(), { hostname: 'a', pod: 'pod-a' }),
        zone: 'west',
        addresses: [address(), address()],
      },
      endpoint(address(), { terminating: true }),
      { addresses: [address()] },
    ];
    const owned = slice(namespace, 'web', endpoints, { ports: [...ports, { name: 'all' }] });
    owned.metadata = {
      ...owned.metadata,
      annotations: { 'endpoints.kubernetes.io/last-change-trigger-time': '2030-01-01T00:00:00Z', note: 'é' },
      ownerReferences: [{ apiVersion: 'v1', kind: 'Service', name: 'web', uid: web.metadata?.uid ?? '' }],
    };
    const dnsConfig = {
      nameservers: ['10.0.0.2'],
      searches: ['corp.example'],
      options: [{ name: 'ndots', value: '2' }, { name: 'edns0' }],
    };
    await api.createAll(
      headlessService(namespace, 'job', { ports: [] }),
      externalNameService(namespace, 'alias', 'www.example.net'),
      owned,
      { ...slice(namespace, 'job', [endpoint('www.example.net')]), addressType: 'FQDN' } as typeof owned,
      pod(namespace, 'plain', [address(), address(6)], { labels: { app: 'web', empty: '' } }),
      pod(namespace, 'custom', [address()], { spec: { hostNetwork: true, dnsPolicy: 'None', dnsConfig } }),
      pod(namespace, 'done', [address()], { phase: 'Succeeded' }),
      {
        ...leaving,
        status: {
          ...leaving.status,
          hostIP: '10.0.0.1',
          hostIPs: [{ ip: '10.0.0.1' }, { ip: 'fd00::1' }],
        },
      },
      {
        ...restarted,
        status: { ...restarted.status, conditions: [{ type: 'PodReadyToStartContainers', status: 'False' }] },
      },
    );
    await cluster.api.delete(leaving, 600);
  });

  it.each(KINDS.filter((kind) => !isOptional(kind) && descriptorOf(kind).schema))(
    'gives the same %s as JSON does, wherever the pieces end',
    async (kind) => {
      const { items } = JSON.parse((await fetchList(kind, 'application/json')).toString());
      const expected = items.map((item: unknown) => slim(kind, item, { podLabels: true }));
      expect(expected.length).toBeGreaterThan(0);
      expect(expected.filter((object: unknown) => object instanceof Skipped)).toEqual([]);
      const bytes = await fetchList(kind);
      for (const size of [1, 2, 3, 7, 100, 1000, bytes.length])
        expect(read(kind, bytes, size)).toEqual(expected);
    },
  );

  it('takes no part of a list for the whole, and survives any damage', async () => {
    const bytes = await fetchList('endpointslices');
    // The last four bytes are two empty fields of the envelope.
    for (let length = 1; length < bytes.length - 4; length++) {
      expect(() => read('endpointslices', bytes.subarray(0, length))).toThrow(ReplyError);
    }
    fc.assert(
      fc.property(fc.array(fc.tuple(fc.nat(bytes.length - 1), fc.nat(255))), (changes) => {
        const damaged = Buffer.from(bytes);
        for (const [at, byte] of changes) damaged[at] = byte;
        try {
          read('endpointslices', damaged, 50);
        } catch (error) {
          expect(error).toBeInstanceOf(ReplyError);
        }
      }),
      { seed: 1, numRuns: 1000 },
    );
  });
});
