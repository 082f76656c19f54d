import type { Address } from '../base/address.ts';
import type { Fields } from '../base/json-fields.ts';
import type { Schema } from './api/protobuf.ts';
import type { ServiceClaim } from './claims/service-claim.ts';

/**
 * What is kept of Kubernetes objects. Every form is plain data that survives `JSON.stringify`, so a
 * relay can pass it on as it is. Names are lower-case, and what is absent is empty or zero.
 */

export interface ObjectName {
  /** Empty for a Namespace. */
  readonly namespace: string;
  readonly name: string;
}

export interface ClusterObject extends ObjectName {
  /** The API server's resource version. The store tells changes by content, never by this. */
  readonly version: string;
}

export interface Namespace extends ClusterObject {
  readonly labels: Readonly<Record<string, string>>;
}

export interface Port {
  /** Empty for an unnamed port. */
  readonly name: string;
  /** `tcp`, `udp` or `sctp`. */
  readonly protocol: string;
  readonly port: number;
}

/** A Service, or a ServiceImport. */
export interface Service extends ClusterObject {
  /** A hash of the UID, which tells a recreated Service from its predecessor. */
  readonly identity: number;
  readonly headless: boolean;
  readonly clusterAddresses: readonly Address[];
  /** The absolute target of an ExternalName Service. As in CoreDNS, an IP address counts as none. */
  readonly externalName: string;
  readonly ports: readonly Port[];
  /** A load balancer's addresses and `externalIPs`. */
  readonly externalAddresses: readonly Address[];
  /** A load balancer's host names, absolute. */
  readonly externalHosts: readonly string[];
  readonly claim?: ServiceClaim;
}

/**
 * A slice's endpoints in one string, an octet per character. An object for each would take five times
 * the memory and give the garbage collector 150,000 things to visit.
 */
export type PackedEndpoints = string & { readonly brand: 'PackedEndpoints' };

export interface Slice extends ClusterObject {
  /** The Service that its label names. */
  readonly service: string;
  /** The ServiceImport that its label names, and the cluster that it came from. */
  readonly importedService: string;
  readonly sourceCluster: string;
  /** The `identity` of the Service that owns it. */
  readonly owner: number;
  /** When the change that caused this version happened, in milliseconds since the Unix epoch. */
  readonly triggeredAt: number;
  readonly ports: readonly Port[];
  /** Ready or not. */
  readonly endpoints: PackedEndpoints;
}

export interface DnsConfig {
  readonly nameservers: readonly string[];
  readonly searches: readonly string[];
  /** As in resolv.conf: `ndots:2`, `edns0`. */
  readonly options: readonly string[];
}

export interface Pod extends ClusterObject {
  /** The primary one comes first. A pod that has finished has none, since they may be another's by now. */
  readonly addresses: readonly Address[];
  readonly node: string;
  /** Those of its node. */
  readonly hostAddresses: readonly Address[];
  /** The kind and name of what made it, such as a Deployment. For a pod that nothing controls, `Pod` and its name. */
  readonly workloadKind: string;
  readonly workload: string;
  /** From when its addresses may be another's, in seconds since the Unix epoch. Zero while it is to stay. */
  readonly endsAt: number;
  readonly hostNetwork: boolean;
  /** `ClusterFirst` unless the pod says otherwise. */
  readonly dnsPolicy: string;
  readonly dnsConfig: DnsConfig | null;
  /** Empty unless `Wanted.podLabels` is set. */
  readonly labels: Readonly<Record<string, string>>;
}

/** All that the API server, `manifests`, the relay and `doctor` need to know of a kind of object. */
export interface KindDescriptor<T extends ClusterObject = ClusterObject> {
  /** Empty for the core group. A role needs `list` and `watch` on the resource in this group. */
  readonly group: string;
  readonly version: string;
  /** For a custom resource: the versions to try next. If none is served, the cluster has no such objects. */
  readonly olderVersions?: readonly string[];
  /** The `kind` of a manifest. */
  readonly type: string;
  /** Its objects have no namespace, so the name alone is their key. */
  readonly isClusterScoped?: boolean;
  /** Its names stand in domain names, so each must be one label. */
  readonly isNamedByLabel?: boolean;
  /** Every field that `slim` reads, for lists in protobuf. Without it they come as JSON, as a custom resource's must. */
  readonly schema?: Schema;
  /** Gives what is kept of an object. @throws InvalidFieldError, upon which the object is skipped. */
  slim(head: ClusterObject, object: Fields, metadata: Fields, details: SlimDetails): T;
  /** What an API server or a controller would have filled in, and a manifest has to say itself. */
  omissionIn?(object: T): string | undefined;
}

export interface SlimDetails {
  readonly podLabels: boolean;
}

/** `name.namespace`, as the two stand in a domain name. A namespace holds no dot, so it is unique. */
export function idOf({ namespace, name }: ObjectName): string {
  // Joining gives one flat string, where `+` would keep both parts alive behind a third object.
  return [name, namespace].join('.');
}

/** Resource versions are etcd's revisions: decimal numbers that may not fit a double. */
export function isOlder(version: string, other: string): boolean {
  return version.length === other.length ? version < other : version.length < other.length;
}

export function isVersion(value: unknown): value is string {
  return typeof value === 'string' && /^\d{1,32}$/.test(value);
}

/** FNV-1a, cut to the 30 bits that V8 stores without allocating. One hash can seed the next. */
export function hashText(text: string, seed = 0x811c9dc5 | 0, start = 0, end: number = text.length): number {
  let hash = seed | 0;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash ^ (hash >>> 15)) & 0x3fffffff;
}
