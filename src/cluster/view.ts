import type { Address } from '../base/address.ts';
import type { Capability, Host } from '../chain/plugin.ts';
import type { SerialSource, Trail, Viewer } from '../chain/trail.ts';
import { type LowerName, toName } from '../wire/name.ts';
import type { Confirmed, Finder } from './confirmation.ts';
import type { ObjectName, Pod, Port, Service } from './objects.ts';
import type { HostIndex } from './overlay.ts';
import type { Member } from './store/listing.ts';
import type { EndpointSelection } from './store/selection.ts';

/** Told what was read, so that a reply made from it dies with the next change. A `Trail` is one. */
export type DependencyTracker = Pick<Trail, 'dependOn' | 'explain'> & Partial<Pick<Trail, 'viewer'>>;

/** For reads that go into no reply. */
export const UNTRACKED: DependencyTracker = { dependOn: () => {}, explain: undefined };

/** The same, but what is hidden from a viewer stays so. */
export const untrackedFor = (viewer: Viewer | undefined): DependencyTracker =>
  viewer ? { ...UNTRACKED, viewer } : UNTRACKED;

/** A missing name that an endpoint could have taken since the store last heard. */
export interface UnconfirmedName {
  readonly service: Service;
  /** What stands left of the Service's name. */
  readonly prefix: string;
  readonly find: Finder;
}

export interface NamedEndpoint {
  /** The label that it has under its Service. */
  readonly host: string;
  readonly address: Address;
  readonly ports: readonly Port[];
  /** Its records should have a TTL of at most 1. */
  readonly inGrace: boolean;
}

/**
 * Read access to the cluster as one `kubernetes` directive exposes it. Ask `isSynced` first: until then
 * the rest is incomplete, and a reply made from it is not kept up to date.
 */
export interface ClusterView extends SerialSource {
  readonly zones: readonly LowerName[];
  /** The first zone that is not a reverse zone. */
  readonly primaryZone: LowerName;
  /** With `pods verified`. Otherwise `podAt` finds nothing. */
  readonly watchesPods: boolean;
  /** Where the data comes from, in words. */
  readonly origin: string;
  isSynced(reader: DependencyTracker): boolean;
  /** It answers from saved objects. */
  readonly isStale: boolean;
  /** Milliseconds since the data was last known to be current. */
  age(): number;

  /** The unfinished pod with this address, in any namespace. Undefined if several have it. */
  podAt(address: Address, reader: DependencyTracker): Pod | undefined;
  /** The same, but without a watch of pods it goes by the endpoints. For display. */
  podNameAt(address: Address): ObjectName | undefined;

  hasNamespace(namespace: string, reader: DependencyTracker): boolean;
  service(name: ObjectName, reader: DependencyTracker): Service | undefined;
  /** Lazy, and safe to walk while the cluster changes. */
  services(): Iterable<Service>;
  servicesAtExternalAddress(address: Address, reader: DependencyTracker): Service[];
  /** Each pair of name and address once. It unpacks the whole Service, so it is not for answering queries. */
  readyEndpoints(service: ObjectName, reader: DependencyTracker): NamedEndpoint[];
  /** The ready endpoints that have the label `host`, or all if it is empty. By default, those of the store. */
  selectEndpoints(
    service: ObjectName,
    host: string,
    reader: DependencyTracker,
    index?: HostIndex,
  ): EndpointSelection;
  hostOf(member: Member): string;
  /** Undefined if the store cannot be behind on this name. */
  confirm(
    unconfirmed: UnconfirmedName,
    asker: Pick<Trail, 'dryRun' | 'viewer'>,
  ): Confirmed | Promise<Confirmed> | undefined;
  /** The Services that have a ready endpoint at this address, with its label. */
  endpointsAt(address: Address, reader: DependencyTracker): { service: Service; host: string }[];
  /** The addresses of this server, by which it finds the Service in front of it. */
  readonly localAddresses: readonly Address[];

  /** Each name of every zone, with each type that it has records of. Lazy, like `services`. */
  questions(): Iterable<{ readonly name: LowerName; readonly type: number }>;
}

/** Provided by `kubernetes`. */
export const CLUSTER_VIEW: Capability<ClusterView> = { name: 'cluster view' };

/** Provided by `multicluster`, which has no view. */
export const CLUSTERSET_ZONES: Capability<readonly LowerName[]> = { name: 'clusterset zones' };

/** The zones of every `kubernetes`, or the usual one on a node that leaves them to the central servers. */
export function clusterZonesOf(host: Pick<Host, 'provided'>): LowerName[] {
  const zones = new Set(host.provided(CLUSTER_VIEW, 'server').flatMap((view) => view.zones));
  return zones.size > 0 ? [...zones] : [toName('cluster.local')];
}

/** Provided by a node with a relay. It asks the relay, so it is for an operator's question and not for a query. */
export const LIST_NODE_PODS: Capability<() => Promise<readonly Pod[]>> = { name: 'list of node pods' };

/** Provided by a node that completes search paths, and so watches its own pods. */
export const NODE_PODS: Capability<{ at(address: Address): Pod | undefined }> = { name: 'node pods' };
