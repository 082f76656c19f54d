import { fieldsOf, textOf } from '../../base/json-fields.ts';
import type { ClusterObject, KindDescriptor } from '../objects.ts';
import { CLAIMING_METADATA, type Claiming, claimingOf, mapsOf, targetsOf } from './fields.ts';

export interface Ingress extends ClusterObject, Claiming {
  readonly className: string;
  readonly targets: string;
}

export const descriptor: KindDescriptor<Ingress> = {
  group: 'networking.k8s.io',
  version: 'v1',
  type: 'Ingress',
  schema: {
    1: ['metadata', CLAIMING_METADATA],
    2: ['spec', { 3: ['rules', [{ 1: ['host', 'string'] }]], 4: ['ingressClassName', 'string'] }],
    3: [
      'status',
      { 1: ['loadBalancer', { 1: ['ingress', [{ 1: ['ip', 'string'], 2: ['hostname', 'string'] }]] }] },
    ],
  },
  slim({ namespace, name, version }, object, metadata): Ingress {
    const spec = fieldsOf(object.spec, 'spec');
    const balancer = fieldsOf(fieldsOf(object.status, 'status').loadBalancer, 'status.loadBalancer');
    const written = mapsOf(spec.rules, 'spec.rules').map(({ host }) => host);
    const { created, hosts } = claimingOf(metadata, written);
    const entries = mapsOf(balancer.ingress, 'status.loadBalancer.ingress');
    // Spelled out: with a spread, each object would take twice the memory.
    return {
      namespace,
      name,
      version,
      created,
      hosts,
      className: textOf(spec.ingressClassName, 'spec.ingressClassName'),
      targets: targetsOf(entries.map(({ ip, hostname }) => ip || hostname)),
    };
  },
};
