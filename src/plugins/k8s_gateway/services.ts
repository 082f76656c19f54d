import { formatAddress } from '../../base/address.ts';
import type { Versions } from '../../base/versions.ts';
import { itemsOf } from '../../cluster/claims/fields.ts';
import type { ServiceClaim } from '../../cluster/claims/service-claim.ts';
import { idOf, type Service } from '../../cluster/objects.ts';
import { endpointsKey, SERVICES_KEY, SYNC_KEY } from '../../cluster/store/collection.ts';
import type { ClusterStore } from '../../cluster/store/store.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import type { LowerName } from '../../wire/name.ts';
import { type Claim, joinTargets, NO_TARGETS, parseTargets, type Resource, type Targets } from './claim.ts';
import { type ClaimIndex, indexerBy } from './claim-index.ts';
import type { GatewayOptions } from './options.ts';

/** An answer that depends on many more things cannot be stored. */
const MAX_BALANCERS_TRACKED = 4;

const indexByClaim = indexerBy<Service>(({ claim }) => itemsOf(claim?.hosts ?? ''));
const indexByBalancer = indexerBy<Service>(({ externalHosts }) => [...new Set(externalHosts)]);

export function awaitedBy(store: ClusterStore, reader: DependencyTracker): readonly string[] {
  if (store.synced) return [];
  reader.dependOn(SYNC_KEY);
  return store.awaited;
}

/** The names that Services claim. */
export class ServiceNames implements Resource {
  readonly #services: ClusterStore;
  readonly #slices: ClusterStore;
  readonly #options: GatewayOptions;
  readonly #index: ClaimIndex<Service>;

  constructor(services: ClusterStore, slices: ClusterStore, options: GatewayOptions, versions: Versions) {
    this.#services = services;
    this.#slices = slices;
    this.#options = options;
    this.#index = indexByClaim(services.local.services, services.local.services.values(), versions);
  }

  awaited(reader: DependencyTracker): readonly string[] {
    return awaitedBy(this.#services, reader);
  }

  namespacesBelow(name: LowerName): Iterable<string> {
    return this.#index.namespacesBelow(name);
  }

  claimsOf(host: LowerName, _name: LowerName, reader: DependencyTracker): Claim[] {
    return Array.from(this.#index.at(host), (service) => {
      const claim = service.claim as ServiceClaim;
      const targets = this.#targetsOf(service, claim, reader);
      return { resource: 'Service', object: service, created: claim.created, ...targets };
    });
  }

  #targetsOf(
    service: Service,
    { role, labels, chosen, assigned }: ServiceClaim,
    reader: DependencyTracker,
  ): Targets & Pick<Claim, 'obstacle'> {
    const { serviceSelectors, clusterIps } = this.#options;
    if (serviceSelectors.length > 0 && !serviceSelectors.some((selects) => selects(labels)))
      return { ...NO_TARGETS, obstacle: '"serviceLabelSelectors" leaves it out' };
    if (role === 'endpoints' || (clusterIps && service.headless)) {
      if (awaitedBy(this.#slices, reader).length > 0)
        return { ...NO_TARGETS, obstacle: 'its endpoints have not been read yet' };
      reader.dependOn(endpointsKey(idOf(service)));
      const members = [...this.#slices.local.endpoints.ready(idOf(service))];
      const addresses = members.flatMap(({ endpoint }) => (endpoint.alias ? [] : endpoint.address));
      return { addresses, aliases: [] };
    }
    if (clusterIps)
      return { addresses: service.clusterAddresses, aliases: itemsOf(service.externalName) as LowerName[] };
    if (role === 'balancer') return parseTargets(itemsOf(chosen || assigned));
    return { ...NO_TARGETS, obstacle: 'it is no load balancer, and "cluster_ips" is not set' };
  }
}

/** For `cluster_ips`: finds the Service behind a load balancer. */
export class Balancers {
  readonly #store: ClusterStore;
  readonly #byHost: ClaimIndex<Service>;

  constructor(store: ClusterStore, versions: Versions) {
    this.#store = store;
    this.#byHost = indexByBalancer(store.local.services, store.local.services.values(), versions);
  }

  awaited(reader: DependencyTracker): readonly string[] {
    return awaitedBy(this.#store, reader);
  }

  /** A target that no Service stands behind stays as it is. */
  behind(
    { addresses, aliases }: Targets,
    ports: readonly number[],
    reader: DependencyTracker,
    onFound: (service: Service, target: string) => void,
  ): Targets {
    const keys = [...addresses, ...aliases];
    for (const key of keys.length > MAX_BALANCERS_TRACKED ? [SERVICES_KEY] : keys) reader.dependOn(key);
    const replace = (target: string, candidates: Iterable<Service>): Targets => {
      const seen = [...candidates].filter(({ namespace, name }) => !reader.viewer?.hides(namespace, name));
      const service = bestOf(seen, target, ports);
      if (!service) return parseTargets([target]);
      onFound(service, target);
      return { addresses: service.clusterAddresses, aliases: [] };
    };
    const { services } = this.#store.local;
    return joinTargets([
      ...addresses.map((address) =>
        replace(
          formatAddress(address),
          services.at(address, 'externalAddresses').map(({ service }) => service),
        ),
      ),
      ...aliases.map((alias) => replace(alias, this.#byHost.at(alias))),
    ]);
  }
}

/**
 * Services can share an address on different ports. Anyone may write `externalIPs`, so a Service that was
 * assigned the address comes first; then one that has the port; then the older.
 */
function bestOf(
  candidates: Iterable<Service>,
  target: string,
  wanted: readonly number[],
): Service | undefined {
  const isAssigned = ({ claim }: Service): number => Number(itemsOf(claim?.assigned ?? '').includes(target));
  const hasPort = ({ ports }: Service): number =>
    Number(ports.some(({ port, protocol }) => protocol === 'tcp' && wanted.includes(port)));
  return [...candidates]
    .filter(({ clusterAddresses }) => clusterAddresses.length > 0)
    .sort(
      (one, other) =>
        isAssigned(other) - isAssigned(one) ||
        hasPort(other) - hasPort(one) ||
        (one.claim?.created ?? 0) - (other.claim?.created ?? 0) ||
        (idOf(one) < idOf(other) ? -1 : 1),
    )[0];
}
