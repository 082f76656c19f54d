import { randomUUID } from 'node:crypto';
import type { ApiObject } from './api-client.ts';
import type { ControlPlane } from './control-plane.ts';
import { DEFAULT_NODE, endpoint, namespaceObject, pod, type Service, service, slice } from './objects.ts';
import { range, waitFor } from './waiting.ts';

const KEY_PREFIXES: Readonly<Record<string, string>> = {
  Namespace: 'namespaces',
  Service: 'services/specs',
  EndpointSlice: 'endpointslices',
  Pod: 'pods',
  Node: 'minions',
  IPAddress: 'ipaddresses',
  Ingress: 'ingress',
};
const OBJECTS_PER_TRANSACTION = 1000;
const ENDPOINTS_PER_SLICE = 100;

function entryOf(object: ApiObject): [key: string, value: string] {
  const { namespace, name } = object.metadata ?? {};
  const key = ['/registry', KEY_PREFIXES[object.kind ?? ''], namespace, name].filter(Boolean).join('/');
  const creationTimestamp = new Date().toISOString().replace(/\.\d+/, '');
  const metadata = { uid: randomUUID(), creationTimestamp, ...object.metadata };
  return [key, JSON.stringify({ ...object, metadata })];
}

/**
 * Writes objects straight into etcd: hundreds of times faster than the API, and without its validation.
 * Watchers see ordinary events. Namespaces, Services, slices, Pods, Nodes and Ingresses are known.
 */
export async function writeToEtcd(plane: ControlPlane, objects: Iterable<ApiObject>): Promise<void> {
  let batch: [string, string][] = [];
  for (const object of objects) {
    batch.push(entryOf(object));
    if (batch.length < OBJECTS_PER_TRANSACTION) continue;
    await plane.etcd.put(batch);
    batch = [];
  }
  if (batch.length > 0) await plane.etcd.put(batch);
}

export interface ClusterSize {
  readonly services: number;
  /** Spread evenly over the Services. */
  readonly endpoints: number;
  /** Also writes a Pod for each endpoint. */
  readonly pods?: boolean;
}

export interface SeededService {
  readonly namespace: string;
  readonly name: string;
  /** Undefined for every tenth Service, which is headless. */
  readonly clusterIP: string | undefined;
  /** Behind a headless Service, a pod's name is also its hostname. */
  readonly endpoints: readonly { readonly pod: string; readonly address: string }[];
}

/** The Services that `seedCluster` writes, a hundred to a namespace. */
export function planCluster({ services, endpoints }: ClusterSize): SeededService[] {
  const firstEndpoint = (index: number): number => Math.floor((index * endpoints) / services);
  return range(services).map((index) => ({
    namespace: `team-${Math.floor(index / 100)}`,
    name: `service-${index}`,
    clusterIP: index % 10 === 9 ? undefined : `10.96.${1 + (index >> 8)}.${index & 0xff}`,
    endpoints: range(firstEndpoint(index + 1) - firstEndpoint(index)).map((ordinal) => {
      const serial = firstEndpoint(index) + ordinal;
      const address = `10.${64 + (serial >> 16)}.${(serial >> 8) & 0xff}.${serial & 0xff}`;
      return { pod: `service-${index}-${ordinal}`, address };
    }),
  }));
}

/** Without this record of the allocation, the API server would make one for each Service, slowly. */
function allocationOf({ namespace, name, clusterIP }: SeededService): ApiObject & { spec: unknown } {
  const labels = {
    'ipaddress.kubernetes.io/ip-family': 'IPv4',
    'ipaddress.kubernetes.io/managed-by': 'ipallocator.k8s.io',
  };
  return {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'IPAddress',
    metadata: { name: clusterIP, labels },
    spec: { parentRef: { group: '', resource: 'services', namespace, name } },
  };
}

export function allocationsOf(plan: readonly SeededService[]): ApiObject[] {
  return plan.filter(({ clusterIP }) => clusterIP).map(allocationOf);
}

function serviceOf({ namespace, name, clusterIP = 'None' }: SeededService): Service {
  const addresses = { clusterIP, clusterIPs: [clusterIP], ipFamilies: ['IPv4'] };
  return service(namespace, name, { type: 'ClusterIP', ipFamilyPolicy: 'SingleStack', ...addresses });
}

/** The slices of a planned Service, with the fields that the real controller writes. */
export function slicesOfSeeded({
  namespace,
  name,
  clusterIP,
  endpoints,
}: SeededService): ReturnType<typeof slice>[] {
  const all = endpoints.map(({ pod: podName, address }) => ({
    ...endpoint(address, { hostname: clusterIP ? undefined : podName }),
    nodeName: DEFAULT_NODE,
    targetRef: { kind: 'Pod', namespace, name: podName, uid: uidOf(address) },
  }));
  return range(Math.max(1, Math.ceil(all.length / ENDPOINTS_PER_SLICE))).map((index) => {
    const members = all.slice(index * ENDPOINTS_PER_SLICE, (index + 1) * ENDPOINTS_PER_SLICE);
    return slice(namespace, name, members, { name: `${name}-${index}` });
  });
}

function uidOf(address: string): string {
  const digits = address.split('.').map((octet) => octet.padStart(3, '0'));
  return `00000000-0000-4000-8000-${digits.join('')}`;
}

function* objectsOf(plan: readonly SeededService[], withPods: boolean): Iterable<ApiObject> {
  for (const name of new Set(plan.map(({ namespace }) => namespace))) yield namespaceObject(name);
  yield* allocationsOf(plan);
  yield* plan.map(serviceOf);
  for (const seeded of plan) {
    yield* slicesOfSeeded(seeded);
    for (const { pod: name, address } of withPods ? seeded.endpoints : []) {
      const object = pod(seeded.namespace, name, [address], { labels: { app: seeded.name } });
      yield { ...object, metadata: { ...object.metadata, uid: uidOf(address) } };
    }
  }
}

/** Fills a private control plane, and resolves once the API server's caches have caught up. */
export async function seedCluster(plane: ControlPlane, size: ClusterSize): Promise<SeededService[]> {
  const plan = planCluster(size);
  await writeToEtcd(plane, objectsOf(plan, size.pods ?? false));
  const last = plan.at(-1) as SeededService;
  const namespace = `namespaces/${last.namespace}`;
  const paths = [
    `/api/v1/${namespace}/services/${last.name}`,
    `/apis/discovery.k8s.io/v1/${namespace}/endpointslices/${last.name}-0`,
    ...(size.pods ? [`/api/v1/${namespace}/pods/${last.endpoints.at(-1)?.pod}`] : []),
  ];
  for (const path of paths) {
    await waitFor(path, () => plane.api.request('GET', `${path}?resourceVersion=0`), {
      timeout: 600_000,
      interval: 250,
    });
  }
  return plan;
}
