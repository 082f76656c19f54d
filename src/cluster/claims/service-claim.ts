import { type Fields, fieldsOf, listOf } from '../../base/json-fields.ts';
import { type Claiming, claimingOf, targetsOf } from './fields.ts';

const HOST_ANNOTATIONS = ['coredns.io/hostname', 'external-dns.alpha.kubernetes.io/hostname'];
const ENDPOINTS_ANNOTATION = 'k8s-gateway.dns/resolve-endpoints';

/** What `k8s_gateway` needs of a Service. It travels with the Service, so that one watch serves both directives. */
export interface ServiceClaim extends Claiming {
  /** Only `cluster_ips` gives an `alias` any address. */
  readonly role: 'balancer' | 'endpoints' | 'alias';
  /** Its `externalIPs`. */
  readonly chosen: string;
  /** What its status has. */
  readonly assigned: string;
  readonly labels: Fields;
}

/** Undefined for most Services, which are neither load balancers nor annotated. */
export function serviceClaimOf(
  id: { readonly namespace: string; readonly name: string },
  metadata: Fields,
  spec: Fields,
  balancers: readonly Fields[],
): ServiceClaim | undefined {
  const annotations = fieldsOf(metadata.annotations, 'metadata.annotations');
  const written = HOST_ANNOTATIONS.map((key) => annotations[key]).find((text) => typeof text === 'string');
  const toEndpoints = annotations[ENDPOINTS_ANNOTATION] === 'true';
  const role = toEndpoints ? 'endpoints' : spec.type === 'LoadBalancer' ? 'balancer' : 'alias';
  if (role === 'alias' && written === undefined) return undefined;
  const hosts = written?.split(',').map((host) => host.trim()) ?? [`${id.name}.${id.namespace}`];
  return {
    ...claimingOf(metadata, hosts),
    role,
    chosen: targetsOf(listOf(spec.externalIPs, 'spec.externalIPs')),
    assigned: targetsOf(balancers.map(({ ip, hostname }) => ip || hostname)),
    // In one order, since relay and node compare objects as text.
    labels: Object.fromEntries(Object.entries(fieldsOf(metadata.labels, 'metadata.labels')).sort()),
  };
}
