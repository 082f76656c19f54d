import type { Address } from '../../base/address.ts';
import { idOf, type ObjectName, type Pod, type Service } from '../../cluster/objects.ts';
import {
  type ClusterView,
  type DependencyTracker,
  type NamedEndpoint,
  UNTRACKED,
} from '../../cluster/view.ts';
import type { LowerName } from '../../wire/name.ts';
import type { Catalog } from './catalog.ts';
import { recordSetsOf } from './zone-walk.ts';

function theOnly<T>(items: readonly T[]): T | undefined {
  return items.length === 1 ? items[0] : undefined;
}

export function viewOf(catalog: Catalog, origin: string): ClusterView {
  const { store, options } = catalog;
  const { local } = store;

  function podAt(address: Address, reader: DependencyTracker): Pod | undefined {
    reader.dependOn(address);
    return theOnly(store.pods.at(address));
  }

  return {
    zones: options.zones,
    primaryZone: options.primaryZone,
    watchesPods: options.pods === 'verified',
    localAddresses: catalog.localAddresses,
    origin,
    get serial(): number {
      return store.serial;
    },
    isSynced: (reader) => catalog.isSynced(reader),
    get isStale(): boolean {
      return store.isStale;
    },
    age: () => store.age,
    podAt,
    podNameAt(address): ObjectName | undefined {
      const listed = local.endpoints
        .at(address)
        .filter(({ endpoint }) => endpoint.pod !== '')
        .map(({ endpoint, listing }) => ({ namespace: listing.slice.namespace, name: endpoint.pod }));
      return (
        podAt(address, UNTRACKED) ?? theOnly([...new Map(listed.map((pod) => [idOf(pod), pod])).values()])
      );
    },
    hasNamespace: (namespace, reader) => catalog.hasNamespace(namespace, reader),
    service: (name, reader) => catalog.service(local, idOf(name), reader)?.service,
    *services(): Iterable<Service> {
      for (const { service } of local.services.all())
        if (catalog.exposes(service.namespace, UNTRACKED)) yield service;
    },
    servicesAtExternalAddress: (address, reader) =>
      catalog.servicesAt(address, 'externalAddresses', reader).map(({ service }) => service),
    readyEndpoints(service, reader): NamedEndpoint[] {
      const endpoints = new Map<string, NamedEndpoint>();
      if (!catalog.service(local, idOf(service), reader)) return [];
      for (const member of catalog.readyMembers(local, idOf(service), reader)) {
        if (member.endpoint.alias) continue;
        const host = catalog.labelsOf(local, member);
        const { address } = member.endpoint;
        const { slice, inGrace } = member.listing;
        const known = endpoints.get(`${host}.${address}`)?.ports ?? [];
        const added = slice.ports.filter(
          ({ name, port }) => !known.some((it) => it.name === name && it.port === port),
        );
        endpoints.set(`${host}.${address}`, { host, address, ports: [...known, ...added], inGrace });
      }
      return [...endpoints.values()];
    },
    selectEndpoints: (service, host, reader, index) =>
      host === ''
        ? catalog.readyMembers(local, idOf(service), reader, index)
        : catalog.membersNamed(local, idOf(service), host, reader, index),
    hostOf: (member) => catalog.labelsOf(local, member),
    confirm: (unconfirmed, asker) => catalog.confirm(unconfirmed, asker),
    endpointsAt: (address, reader) =>
      catalog
        .membersAt(address, reader)
        .map((member) => ({ service: member.held.service, host: catalog.labelsOf(local, member) })),
    *questions(): Iterable<{ name: LowerName; type: number }> {
      for (const zone of options.zones) {
        for (const [first] of recordSetsOf(catalog, zone)) {
          if (first) yield { name: first.name as LowerName, type: first.type };
        }
      }
    },
  };
}
