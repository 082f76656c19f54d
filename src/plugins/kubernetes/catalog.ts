import type { Address } from '../../base/address.ts';
import type { Clock } from '../../base/clock.ts';
import type { HostIndex } from '../../cluster/overlay.ts';
import type { Directory } from '../../cluster/store/directory.ts';
import type { Member } from '../../cluster/store/endpoint-index.ts';
import { endpointsKey, hostKey, SYNC_KEY } from '../../cluster/store/keys.ts';
import type { HeldService } from '../../cluster/store/service-table.ts';
import type { ClusterStore } from '../../cluster/store/store.ts';
import type { Reader } from '../../cluster/view.ts';
import type { LowerName } from '../../wire/name.ts';
import { addressOfDashed, hostOf } from './host-names.ts';
import type { RecordOptions } from './options.ts';

export interface ServedMember extends Member {
  readonly held: HeldService;
}

/** The store as one server block exposes it. Each read tells its reader what it depends on. */
export class Catalog {
  readonly store: ClusterStore;
  readonly options: RecordOptions;
  readonly clock: Clock;
  readonly localAddresses: readonly Address[];

  constructor(store: ClusterStore, options: RecordOptions, clock: Clock, localAddresses: readonly Address[]) {
    this.store = store;
    this.options = options;
    this.clock = clock;
    this.localAddresses = localAddresses;
  }

  isSynced(reader: Reader): boolean {
    if (!this.store.synced) reader.dependOn(SYNC_KEY);
    return this.store.synced;
  }

  directoryOf(zone: LowerName): Directory {
    return this.options.multiclusterZones.includes(zone) ? this.store.imported : this.store.local;
  }

  /** A Service needs no Namespace object unless that is selected by label, so a late one denies nothing. */
  exposes(namespace: string, reader: Reader): boolean {
    const { namespaces, namespaceSelector } = this.options;
    if (namespaces) return namespaces.has(namespace);
    if (!namespaceSelector) return true;
    reader.dependOn(namespace);
    return this.store.namespaces.has(namespace);
  }

  hasNamespace(namespace: string, reader: Reader): boolean {
    const { namespaces, local, imported } = this.store;
    reader.dependOn(namespace);
    return (
      this.exposes(namespace, reader) &&
      (namespaces.has(namespace) ||
        local.services.hasAnyIn(namespace) ||
        imported.services.hasAnyIn(namespace))
    );
  }

  service(directory: Directory, id: string, reader: Reader): HeldService | undefined {
    reader.dependOn(id);
    const held = directory.services.get(id);
    return held && this.exposes(held.service.namespace, reader) ? held : undefined;
  }

  servicesAt(
    address: Address,
    field: 'clusterAddresses' | 'externalAddresses',
    reader: Reader,
  ): HeldService[] {
    reader.dependOn(address);
    return this.store.local.services
      .at(address, field)
      .filter(({ service }) => this.exposes(service.namespace, reader));
  }

  /** Under a ServiceImport, two labels: the host's and its cluster's. */
  labelsOf(directory: Directory, { endpoint, listing }: Member): string {
    const host = hostOf(endpoint, this.options.endpointPodNames);
    const cluster = directory === this.store.imported && listing.slice.sourceCluster;
    return cluster ? `${host}.${cluster}` : host;
  }

  readyMembers(directory: Directory, serviceId: string, reader: Reader): Member[] {
    reader.dependOn(endpointsKey(serviceId));
    return directory.endpoints.ofService(serviceId).filter(({ endpoint }) => endpoint.ready);
  }

  /** The ready endpoints that `labels` names under the Service. */
  membersNamed(
    directory: Directory,
    serviceId: string,
    labels: string,
    reader: Reader,
    index: HostIndex = directory.endpoints,
  ): Member[] {
    const dot = labels.indexOf('.');
    const host = dot < 0 ? labels : labels.slice(0, dot);
    reader.dependOn(hostKey(host, serviceId));
    const candidates = index.named(serviceId, host);
    const address = addressOfDashed(host);
    if (address) {
      reader.dependOn(address);
      candidates.push(...index.at(address).filter(({ listing }) => listing.serviceId === serviceId));
    }
    return candidates.filter(
      (member) => member.endpoint.ready && this.labelsOf(directory, member) === labels,
    );
  }

  /** The ready endpoints at an address that have a name. */
  membersAt(address: Address, reader: Reader): ServedMember[] {
    const { local } = this.store;
    reader.dependOn(address);
    return local.endpoints.at(address).flatMap((member) => {
      const held = member.endpoint.ready ? this.service(local, member.listing.serviceId, reader) : undefined;
      return held && !held.service.externalName ? [{ ...member, held }] : [];
    });
  }
}
