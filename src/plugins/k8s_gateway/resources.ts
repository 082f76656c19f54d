import type { Host } from '../../chain/plugin.ts';
import { type Claiming, itemsOf } from '../../cluster/claims/fields.ts';
import type { Gateway, GatewayListener, GatewayRoute } from '../../cluster/claims/gateway-api.ts';
import { apiProvider, type Lister, serversSource, storeWith, watchKind } from '../../cluster/connection.ts';
import type { SourceProvider } from '../../cluster/feed.ts';
import type { ObjectsByKind, OptionalKind } from '../../cluster/kinds.ts';
import type { ObjectName } from '../../cluster/objects.ts';
import type { ClusterStore } from '../../cluster/store/store.ts';
import type { DependencyTracker } from '../../cluster/view.ts';
import type { LowerName } from '../../wire/name.ts';
import { type Claim, NO_TARGETS, parseTargets, type Resource } from './claim.ts';
import { indexerBy } from './claim-index.ts';
import type { GatewayOptions, ResourceName } from './options.ts';
import { awaitedBy, Balancers, ServiceNames } from './services.ts';

const WEB_PORTS = [443, 80];
const ROUTE_KINDS = { HTTPRoute: 'httproutes', TLSRoute: 'tlsroutes', GRPCRoute: 'grpcroutes' } as const;

type ClaimingKind = { [K in OptionalKind]: ObjectsByKind[K] extends Claiming ? K : never }[OptionalKind];
type Content = Omit<Claim, 'resource' | 'object' | 'created'>;
type Reader<T> = (object: T, host: LowerName, name: LowerName, reader: DependencyTracker) => Content;

const indexByHost = indexerBy<Claiming & ObjectName>(({ hosts }) => itemsOf(hosts));
const admits = (classes: readonly string[], name: string): boolean =>
  classes.length === 0 || classes.includes(name);

/** As in the Gateway API, a listener's wildcard covers any number of labels. */
const takes = ({ host }: GatewayListener, name: LowerName): boolean =>
  host === '' || host === name || (host.startsWith('*.') && name.endsWith(host.slice(1)));

/** A Gateway accepts a route for any one of its hosts, and serves only those that a listener takes. */
function routeReader(gateways: Lister<Gateway>, classes: readonly string[]): Reader<GatewayRoute> {
  return ({ parents }, host, name, reader) => {
    const targets: string[] = [];
    const ports: number[] = [];
    for (const parent of parents) {
      const gateway = gateways.get(parent, reader);
      if (!gateway || !admits(classes, gateway.className)) continue;
      const listeners = gateway.listeners.filter(
        (listener) =>
          [listener.name, ''].includes(parent.section) &&
          [listener.port, 0].includes(parent.port) &&
          (takes(listener, name) || takes(listener, host)),
      );
      if (listeners.length > 0) targets.push(...itemsOf(gateway.targets));
      ports.push(...listeners.map(({ port }) => port));
    }
    return ports.length > 0
      ? { ...parseTargets(targets), ports }
      : { ...NO_TARGETS, obstacle: 'no Gateway that is served here has accepted it for this name' };
  };
}

/** The objects that one `k8s_gateway` reads. */
export class Resources {
  /** In the order of the option. */
  readonly all: Resource[] = [];
  /** Those that answers cannot do without. */
  readonly stores: ClusterStore[] = [];
  /** With `cluster_ips`. */
  balancers: Balancers | undefined;
  readonly #host: Host;
  readonly #options: GatewayOptions;
  readonly #provider: SourceProvider;

  /** Once every `kubernetes` has started, so that their source and their watches can be shared. */
  static async open(host: Host, options: GatewayOptions): Promise<Resources> {
    const resources = new Resources(host, options);
    for (const name of options.resources) resources.all.push(await resources.#open(name));
    if (options.clusterIps) resources.balancers = new Balancers(await resources.#services(), host.versions);
    return resources;
  }

  private constructor(host: Host, options: GatewayOptions) {
    const { own } = options;
    this.#host = host;
    this.#options = options;
    this.#provider = own ? apiProvider(own.api, own.server) : serversSource(host);
  }

  get isStale(): boolean {
    return this.stores.some(({ isStale }) => isStale);
  }

  async #open(resource: ResourceName): Promise<Resource> {
    const { ingressClasses, gatewayClasses, nodeAddressType } = this.#options;
    switch (resource) {
      case 'Service': {
        const slices = await storeWith(this.#host, this.#provider, 'endpointslices');
        return new ServiceNames(await this.#services(), slices, this.#options, this.#host.versions);
      }
      case 'Ingress':
        return this.#claiming(resource, 'ingresses', ({ className, targets }) =>
          admits(ingressClasses, className)
            ? { ...parseTargets(itemsOf(targets)), ports: WEB_PORTS }
            : { ...NO_TARGETS, obstacle: '"ingressClasses" leaves it out' },
        );
      case 'Node':
        return this.#claiming(resource, 'nodes', (node) => parseTargets(itemsOf(node[nodeAddressType])));
      case 'DNSEndpoint':
        return this.#claiming(resource, 'dnsendpoints', ({ sets }, host) => {
          const own = sets.filter((set) => set.host === host);
          const { addresses } = parseTargets(own.flatMap(({ targets }) => itemsOf(targets)));
          return { addresses, aliases: [], texts: own.flatMap(({ texts }) => texts) };
        });
      default: {
        const gateways = await this.#watch('gateways');
        const read = routeReader(gateways, gatewayClasses);
        return this.#claiming(resource, ROUTE_KINDS[resource], read, [gateways.store]);
      }
    }
  }

  async #services(): Promise<ClusterStore> {
    const store = await storeWith(this.#host, this.#provider, 'services');
    this.stores.push(store);
    return store;
  }

  async #watch<K extends OptionalKind>(kind: K): Promise<Lister<ObjectsByKind[K]>> {
    const lister = await watchKind(this.#host, kind, this.#provider);
    this.stores.push(lister.store);
    return lister;
  }

  async #claiming<K extends ClaimingKind>(
    resource: ResourceName,
    kind: K,
    read: Reader<ObjectsByKind[K]>,
    others: readonly ClusterStore[] = [],
  ): Promise<Resource> {
    const { store } = await this.#watch(kind);
    const table = store.tableOf(kind);
    const index = indexByHost<ObjectsByKind[K]>(table, table.values(), this.#host.versions);
    const stores = [store, ...others];
    return {
      awaited: (reader) => stores.flatMap((each) => awaitedBy(each, reader)),
      namespacesBelow: (name) => index.namespacesBelow(name),
      claimsOf: (host, name, reader) =>
        Array.from(index.at(host), (object) => ({
          resource,
          object,
          created: object.created,
          ...read(object, host, name, reader),
        })),
    };
  }
}
