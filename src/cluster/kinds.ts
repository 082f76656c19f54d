import {
  type Fields,
  fieldsOf,
  InvalidFieldError,
  labelOf,
  objectNameOf,
  textOf,
} from '../base/json-fields.ts';
import { CORE_KINDS } from './core-kinds.ts';
import type { KindDescriptor, ObjectName, SlimDetails } from './objects.ts';

type Loader = () => Promise<{ readonly descriptor: KindDescriptor }>;

const gatewayApi = (): Promise<typeof import('./claims/gateway-api.ts')> => import('./claims/gateway-api.ts');

/** The kinds that a directive may ask for with `watchKind`. None is loaded before that. */
const OPTIONAL_KINDS = {
  ingresses: () => import('./claims/ingresses.ts'),
  gateways: async () => ({ descriptor: (await gatewayApi()).gateways }),
  httproutes: async () => ({ descriptor: (await gatewayApi()).httproutes }),
  grpcroutes: async () => ({ descriptor: (await gatewayApi()).grpcroutes }),
  tlsroutes: async () => ({ descriptor: (await gatewayApi()).tlsroutes }),
  dnsendpoints: () => import('./claims/dns-endpoints.ts'),
  nodes: () => import('./claims/nodes.ts'),
} satisfies Record<string, Loader>;

export type OptionalKind = keyof typeof OPTIONAL_KINDS;
/** The resource's name in the API. */
export type Kind = keyof typeof CORE_KINDS | OptionalKind;

type Loaded<T> = { [K in keyof T]: T[K] extends () => Promise<{ descriptor: infer D }> ? D : never };
type Descriptors = typeof CORE_KINDS & Loaded<typeof OPTIONAL_KINDS>;
export type ObjectsByKind = { readonly [K in Kind]: ReturnType<Descriptors[K]['slim']> };

export const KINDS = Object.keys({ ...CORE_KINDS, ...OPTIONAL_KINDS }) as readonly Kind[];
const loaders = new Map<string, Loader>(Object.entries(OPTIONAL_KINDS));
const loaded = new Map<string, KindDescriptor>(Object.entries(CORE_KINDS));

export const isOptional = (kind: Kind): boolean => loaders.has(kind);

/** The functions below know an optional kind only after this. */
export async function loadKind(kind: Kind): Promise<void> {
  const load = loaders.get(kind);
  if (load) loaded.set(kind, (await load()).descriptor);
}

export function descriptorOf(kind: Kind): KindDescriptor {
  const descriptor = loaded.get(kind);
  if (!descriptor) throw new Error(`the kind ${kind} has not been loaded`);
  return descriptor;
}

/** `written` is a manifest's `kind`, behind its API group if it names one. */
export function kindOfManifest(written: string): Kind | undefined {
  for (const [kind, { group, type }] of loaded)
    if (written === type || (group && written === `${group}/${type}`)) return kind as Kind;
  return undefined;
}

/** Those of the API that may serve the kind, the newest first. */
export function versionsOf(kind: Kind): readonly string[] {
  const { version, olderVersions = [] } = descriptorOf(kind);
  return [version, ...olderVersions];
}

export function pathOf(kind: Kind, namespace?: string, version: string = descriptorOf(kind).version): string {
  const { group } = descriptorOf(kind);
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `${group ? `/apis/${group}` : '/api'}/${version}${scope}/${kind}`;
}

/** What an operator must do if the API server answers a list with this status, if it says that the kind is missing. */
export function remedyFor(kind: Kind, status: number | undefined): string | undefined {
  const { group } = descriptorOf(kind);
  const resource = group ? `${kind}.${group}` : kind;
  if (status === 403) return `allow "list" and "watch" on ${resource} in the server's ClusterRole`;
  return status === 404 ? `install the API for ${resource}, or drop the option that needs it` : undefined;
}

/** What `slim` gives for an object that makes no sense. */
export class Skipped {
  /** Names the object and the field. */
  readonly reason: string;
  /** Undefined if not even the name could be read. */
  readonly name: ObjectName | undefined;

  constructor(reason: string, name: ObjectName | undefined) {
    this.reason = reason;
    this.name = name;
  }
}

/**
 * Turns an object as the API server sends it into what is kept of it. It never throws. A list delivers
 * only the fields that the descriptor's schema names.
 */
export function slim<K extends Kind>(
  kind: K,
  json: unknown,
  details: SlimDetails = { podLabels: false },
): ObjectsByKind[K] | Skipped {
  const name = nameOf(kind, json);
  if (!name) {
    const { namespace, name: given } = Object(Object(json).metadata);
    const [left, right] = [namespace, given].map((part) =>
      typeof part === 'string' ? part.slice(0, 80) : '',
    );
    const shown = JSON.stringify(`${left}/${right}`);
    return new Skipped(`${shown} is no valid metadata.namespace and metadata.name`, undefined);
  }
  try {
    const object = json as Fields;
    const metadata = object.metadata as Fields;
    const version = textOf(metadata.resourceVersion, 'metadata.resourceVersion');
    return descriptorOf(kind).slim(
      { namespace: name.namespace, name: name.name, version },
      object,
      metadata,
      details,
    ) as ObjectsByKind[K];
  } catch (error) {
    if (!(error instanceof InvalidFieldError)) throw error;
    return new Skipped(`${name.namespace}${name.namespace && '/'}${name.name}: ${error.message}`, name);
  }
}

/** All that a deletion needs. Undefined if the object has no valid name. */
export function nameOf(kind: Kind, json: unknown): ObjectName | undefined {
  const { isClusterScoped, isNamedByLabel } = descriptorOf(kind);
  try {
    const metadata = fieldsOf(fieldsOf(json, 'the object').metadata, 'metadata');
    const name = (isNamedByLabel ? labelOf : objectNameOf)(metadata.name, 'name');
    if (isClusterScoped) return name ? { namespace: '', name } : undefined;
    const namespace = labelOf(metadata.namespace, 'namespace');
    return name && namespace ? { namespace, name } : undefined;
  } catch {
    return undefined;
  }
}
