import type { Address } from '../../base/address.ts';
import type { Clock } from '../../base/clock.ts';
import type { Trail } from '../../chain/trail.ts';
import type { Confirmation, Confirmed } from '../../cluster/confirmation.ts';
import type { ClusterConnection } from '../../cluster/connection.ts';
import { addressOfDashed, hostOf } from '../../cluster/names/host-names.ts';
import type { HostIndex } from '../../cluster/overlay.ts';
import { endpointsKey, hostKey, SERVICES_KEY, SYNC_KEY } from '../../cluster/store/collection.ts';
import type { Member } from '../../cluster/store/listing.ts';
import { EndpointSelection } from '../../cluster/store/selection.ts';
import type { HeldService } from '../../cluster/store/service-table.ts';
import type { Directory } from '../../cluster/store/slice-table.ts';
import type { ClusterStore } from '../../cluster/store/store.ts';
import { type DependencyTracker, type UnconfirmedName, untrackedFor } from '../../cluster/view.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import type { RecordOptions } from './options.ts';

export interface ServedMember extends Member {
  readonly held: HeldService;
}

/** An answer that depends on many more things cannot be stored. */
const MAX_SERVICES_TRACKED = 8;

/** The store as one server block exposes it. Each read tells its reader what it depends on. */
export class Catalog {
  readonly store: ClusterStore;
  readonly options: RecordOptions;
  readonly clock: Clock;
  readonly localAddresses: readonly Address[];

  readonly #confirmation: Confirmation | undefined;

  constructor(
    { store, confirmation }: ClusterConnection,
    options: RecordOptions,
    clock: Clock,
    localAddresses: readonly Address[],
  ) {
    this.store = store;
    this.#confirmation = confirmation;
    this.options = options;
    this.clock = clock;
    this.localAddresses = localAddresses;
  }

  isSynced(reader: DependencyTracker): boolean {
    if (!this.store.synced) reader.dependOn(SYNC_KEY);
    return this.store.synced;
  }

  directoryOf(zone: LowerName): Directory {
    return closestZone(zone, this.options.multiclusterZones) ? this.store.imported : this.store.local;
  }

  /** A Service needs no Namespace object unless that is selected by label, so a late one denies nothing. */
  exposes(namespace: string, reader: DependencyTracker): boolean {
    const { namespaces, namespaceSelector } = this.options;
    if (namespaces) return namespaces.has(namespace);
    if (!namespaceSelector) return true;
    reader.dependOn(namespace);
    return this.store.namespaces.has(namespace);
  }

  hasNamespace(namespace: string, reader: DependencyTracker): boolean {
    const { namespaces, local, imported } = this.store;
    if (reader.viewer?.hides(namespace, '')) return false;
    reader.dependOn(namespace);
    return (
      this.exposes(namespace, reader) &&
      (namespaces.has(namespace) ||
        local.services.hasAnyIn(namespace) ||
        imported.services.hasAnyIn(namespace))
    );
  }

  service(directory: Directory, id: string, reader: DependencyTracker): HeldService | undefined {
    const dot = id.indexOf('.');
    if (reader.viewer?.hides(id.slice(dot + 1), id.slice(0, dot))) return undefined;
    reader.dependOn(id);
    const held = directory.services.get(id);
    return held && this.exposes(held.service.namespace, reader) ? held : undefined;
  }

  servicesAt(
    address: Address,
    field: 'clusterAddresses' | 'externalAddresses',
    reader: DependencyTracker,
  ): HeldService[] {
    reader.dependOn(address);
    return this.store.local.services
      .at(address, field)
      .filter(
        ({ service }) =>
          this.exposes(service.namespace, reader) && !reader.viewer?.hides(service.namespace, service.name),
      );
  }

  /** Under a ServiceImport, two labels: the host's and its cluster's. */
  labelsOf(directory: Directory, { endpoint, listing }: Member): string {
    const host = hostOf(endpoint, this.options.endpointPodNames);
    const cluster = directory === this.store.imported && listing.slice.sourceCluster;
    return cluster ? `${host}.${cluster}` : host;
  }

  readyMembers(
    directory: Directory,
    serviceId: string,
    reader: DependencyTracker,
    index: HostIndex = directory.endpoints,
  ): EndpointSelection {
    reader.dependOn(endpointsKey(serviceId));
    return index.ready(serviceId);
  }

  /** The ready endpoints that `labels` names under the Service. */
  membersNamed(
    directory: Directory,
    serviceId: string,
    labels: string,
    reader: DependencyTracker,
    index: HostIndex = directory.endpoints,
  ): EndpointSelection {
    const dot = labels.indexOf('.');
    const host = dot < 0 ? labels : labels.slice(0, dot);
    reader.dependOn(hostKey(host, serviceId));
    const candidates = index.named(serviceId, host);
    const address = addressOfDashed(host);
    if (address) {
      reader.dependOn(address);
      candidates.push(...index.withAddress(serviceId, address));
    }
    return EndpointSelection.of(candidates.filter((member) => this.labelsOf(directory, member) === labels));
  }

  /** Undefined if the store cannot be behind on this name. */
  confirm(
    { service, prefix, find }: UnconfirmedName,
    { dryRun: isDryRun, viewer }: Pick<Trail, 'dryRun' | 'viewer'>,
  ): Confirmed | Promise<Confirmed> | undefined {
    if (!service.headless || !this.options.endpoints) return undefined;
    // A pod in `mine` that wants `web.shop` first asks for `web.shop.mine.svc`, where `shop` may be headless.
    const meant = `${prefix.slice(prefix.lastIndexOf('.') + 1)}.${service.name}`;
    const isInPassing = this.service(this.store.local, meant, untrackedFor(viewer)) !== undefined;
    return this.#confirmation?.confirm({ service, find, isInPassing, isDryRun });
  }

  /** The ready endpoints at an address that have a name. */
  membersAt(address: Address, reader: DependencyTracker): ServedMember[] {
    const { local } = this.store;
    reader.dependOn(address);
    const members = local.endpoints.at(address).filter(({ endpoint }) => endpoint.ready);
    const areMany = members.length > MAX_SERVICES_TRACKED;
    if (areMany) {
      reader.dependOn(SERVICES_KEY);
      for (const namespace of new Set(members.map(({ listing }) => listing.slice.namespace)))
        this.exposes(namespace, reader);
    }
    return members.flatMap((member) => {
      const held = this.service(
        local,
        member.listing.serviceId,
        areMany ? untrackedFor(reader.viewer) : reader,
      );
      return held && !held.service.externalName ? [{ ...member, held }] : [];
    });
  }
}
