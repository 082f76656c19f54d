import { isIPv6 } from 'node:net';
import type {
  Namespace,
  Node,
  NodeSpec,
  Pod,
  PodSpec,
  Service,
  ServiceSpec,
} from 'kubernetes-types/core/v1.d.ts';
import type { Endpoint, EndpointPort, EndpointSlice } from 'kubernetes-types/discovery/v1.d.ts';

export type { Endpoint, EndpointSlice, Pod, Service };
export type Labels = Record<string, string>;

/** The node that every control plane starts with. The slice controller skips pods on unknown nodes. */
export const DEFAULT_NODE = 'node-0';

export function namespaceObject(name: string, labels: Labels = {}): Namespace {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
}

export function node(name: string, spec: NodeSpec = {}): Node {
  return { apiVersion: 'v1', kind: 'Node', metadata: { name }, spec };
}

/** Unless `spec` says otherwise: a cluster IP that the API server picks, and port 80 named `http`. */
export function service(
  namespace: string,
  name: string,
  spec: ServiceSpec = {},
  labels: Labels = {},
): Service {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace, name, labels },
    spec: { ports: [{ name: 'http', port: 80, protocol: 'TCP' }], ...spec },
  };
}

export function headlessService(namespace: string, name: string, spec: ServiceSpec = {}): Service {
  return service(namespace, name, { clusterIP: 'None', ...spec });
}

export function externalNameService(namespace: string, name: string, externalName: string): Service {
  return service(namespace, name, { type: 'ExternalName', externalName, ports: [] });
}

export interface EndpointOptions {
  readonly hostname?: string;
  /** The name of the pod that `targetRef` points at. */
  readonly pod?: string;
  readonly ready?: boolean;
  readonly terminating?: boolean;
}

export function endpoint(address: string, options: EndpointOptions = {}): Endpoint {
  const { hostname, pod, terminating = false, ready = !terminating } = options;
  return {
    addresses: [address],
    hostname,
    conditions: { ready, serving: ready || terminating, terminating },
    targetRef: pod === undefined ? undefined : { kind: 'Pod', name: pod },
  };
}

export interface SliceOptions {
  /** By default, the Service's name and `-0`. */
  readonly name?: string;
  readonly ports?: EndpointPort[];
}

/** A slice as a person or another controller writes it, for a Service without a selector. */
export function slice(
  namespace: string,
  serviceName: string,
  endpoints: Endpoint[],
  { name = `${serviceName}-0`, ports = [{ name: 'http', port: 80, protocol: 'TCP' }] }: SliceOptions = {},
): EndpointSlice {
  return {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { namespace, name, labels: { 'kubernetes.io/service-name': serviceName } },
    addressType: isIPv6(endpoints[0]?.addresses[0] ?? '') ? 'IPv6' : 'IPv4',
    endpoints,
    ports,
  };
}

export interface PodOptions {
  readonly labels?: Labels;
  readonly ready?: boolean;
  readonly phase?: 'Pending' | 'Running' | 'Succeeded' | 'Failed';
  /** Such as `hostname`, `subdomain`, `nodeName`, `serviceAccountName` and `dnsConfig`. */
  readonly spec?: Partial<PodSpec>;
}

/** A pod with the status that a kubelet would report. `ApiClient.create` writes both. */
export function pod(
  namespace: string,
  name: string,
  addresses: readonly string[],
  options: PodOptions = {},
): Pod {
  const { labels = {}, ready = true, phase = 'Running', spec } = options;
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace, name, labels },
    spec: { nodeName: DEFAULT_NODE, containers: [{ name: 'main', image: 'none' }], ...spec },
    status: {
      phase,
      podIP: addresses[0],
      podIPs: addresses.map((ip) => ({ ip })),
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }],
    },
  };
}
