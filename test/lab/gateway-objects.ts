import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { ApiClient, ApiObject } from './api-client.ts';
import { waitFor } from './waiting.ts';

const GROUP = 'gateway.networking.k8s.io';

export interface Written extends ApiObject {
  readonly spec: object;
  readonly status?: object;
}

const balancerOf = (targets: readonly string[]): object => ({
  loadBalancer: {
    ingress: targets.map((text) => (/^[\d.]+$|:/.test(text) ? { ip: text } : { hostname: text })),
  },
});

export function ingress(
  namespace: string,
  name: string,
  hosts: readonly string[],
  targets: readonly string[],
  ingressClassName?: string,
): Written {
  return {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'Ingress',
    metadata: { namespace, name },
    spec: { ingressClassName, rules: hosts.map((host) => ({ host })) },
    status: balancerOf(targets),
  };
}

export function balancer(
  namespace: string,
  name: string,
  targets: readonly string[],
  spec: object = {},
): Written {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace, name },
    spec: { type: 'LoadBalancer', ports: [{ port: 443, protocol: 'TCP' }], ...spec },
    status: balancerOf(targets),
  };
}

/** `listeners` gives the host of each by its name. */
export function gateway(
  namespace: string,
  name: string,
  addresses: readonly string[],
  listeners: Readonly<Record<string, string | undefined>> = { web: undefined },
): Written {
  return {
    apiVersion: `${GROUP}/v1`,
    kind: 'Gateway',
    metadata: { namespace, name },
    spec: {
      gatewayClassName: 'edge',
      listeners: Object.entries(listeners).map(([name, hostname]) => ({
        name,
        hostname,
        port: 80,
        protocol: 'HTTP',
      })),
    },
    status: { addresses: addresses.map((value) => ({ value })) },
  };
}

export function routeStatus(parentRef: object, isAccepted: boolean): object {
  const condition = {
    type: 'Accepted',
    status: isAccepted ? 'True' : 'False',
    reason: 'Decided',
    message: '',
  };
  const conditions = [{ ...condition, lastTransitionTime: '2030-01-01T00:00:00Z' }];
  return { parents: [{ parentRef, controllerName: 'example.net/controller', conditions }] };
}

export function route(
  kind: 'HTTPRoute' | 'TLSRoute' | 'GRPCRoute',
  namespace: string,
  name: string,
  hostnames: readonly string[],
  parentRef: object,
  isAccepted = true,
): Written {
  return {
    apiVersion: `${GROUP}/v1`,
    kind,
    metadata: { namespace, name },
    spec: { hostnames, parentRefs: [parentRef], rules: [{ backendRefs: [{ name: 'web', port: 80 }] }] },
    status: routeStatus(parentRef, isAccepted),
  };
}

export const withMetadata = <T extends ApiObject>(object: T, metadata: object): T => ({
  ...object,
  metadata: { ...object.metadata, ...metadata },
});

/** No controller runs, so the status is written too. */
export async function createWithStatus(api: ApiClient, { status, ...object }: Written): Promise<Written> {
  const created = await api.create(object);
  return status ? api.patchStatus(created, status) : created;
}

/** One that takes any content. */
function looseDefinition(kind: string, plural: string): ApiObject {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  // As in the releases before 1.5.
  const name = kind === 'TLSRoute' ? 'v1alpha2' : 'v1';
  const versions = [{ name, served: true, storage: true, schema, subresources: { status: {} } }];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {
      name: `${plural}.${GROUP}`,
      annotations: { 'api-approved.kubernetes.io': 'unapproved, for tests' },
    },
    spec: { group: GROUP, scope: 'Namespaced', names: { kind, plural }, versions },
  } as ApiObject;
}

/**
 * Installs the definition from the directory TRUENAME_GATEWAY_CRDS, which is `config/crd/standard` or `experimental`
 * of a release of the Gateway API. Without one, a definition without a schema stands in. Gives its `apiVersion`.
 */
export async function installGatewayKind(api: ApiClient, kind: string): Promise<string> {
  const directory = process.env.TRUENAME_GATEWAY_CRDS;
  const plural = `${kind.toLowerCase()}s`;
  const definition = directory
    ? parse(readFileSync(join(directory, `${GROUP}_${plural}.yaml`), 'utf8'))
    : looseDefinition(kind, plural);
  await api.create(definition);
  const versions: { name: string; served: boolean }[] = definition.spec.versions;
  const apiVersion = `${GROUP}/${versions.find(({ served }) => served)?.name}`;
  await waitFor(`the API of ${plural}`, () => api.list({ apiVersion, kind }));
  return apiVersion;
}
