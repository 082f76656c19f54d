import { isHostLabel } from '../../base/json-fields.ts';
import { foundEndpoints, havingPort } from '../../cluster/names/endpoint-records.ts';
import {
  found,
  foundAddresses,
  type LookupResult,
  MISSING,
  missing,
  NO_DATA,
  PLUGIN,
  type Search,
} from '../../cluster/names/lookup-result.ts';
import { serviceName } from '../../cluster/names/name-parts.ts';
import {
  foundSrv,
  type PortFilter,
  type PortName,
  pairsIn,
  portNameOf,
} from '../../cluster/names/srv-records.ts';
import type { Port } from '../../cluster/objects.ts';
import type { HostIndex } from '../../cluster/overlay.ts';
import type { EndpointSelection } from '../../cluster/store/selection.ts';
import type { HeldService } from '../../cluster/store/service-table.ts';
import type { Directory } from '../../cluster/store/slice-table.ts';
import { type DependencyTracker, UNTRACKED } from '../../cluster/view.ts';
import { RecordType } from '../../wire/constants.ts';
import type { LowerName } from '../../wire/name.ts';
import { makeRecord, nameData } from '../../wire/records.ts';
import type { Catalog } from './catalog.ts';
import {
  describeBackends,
  describeMembers,
  describeService,
  whyNoEndpoints,
  whyNoHost,
} from './explanations.ts';

const ZONAL_NAME = /^(?:(?:([\w.-]+)\.)?(pin|prefer)\.)?_zone$/;

/** The names at and below one Service, for one search. */
export class ServiceRecords {
  readonly #catalog: Catalog;
  readonly #directory: Directory;
  readonly #held: HeldService;
  readonly #search: Search;

  constructor(catalog: Catalog, directory: Directory, held: HeldService, search: Search) {
    this.#catalog = catalog;
    this.#directory = directory;
    this.#held = held;
    this.#search = search;
  }

  /** `prefix` is what stands left of the Service's name. */
  find(prefix: string): LookupResult {
    const { service } = this.#held;
    this.#search.reader.explain?.(PLUGIN, describeService(this.#catalog, this.#directory, this.#held));
    if (service.externalName)
      return prefix === '' ? this.#alias() : this.#deny('nothing lies below an ExternalName');
    if (!service.headless && !this.#isServed()) return MISSING;
    if (prefix === '') return service.headless ? this.#everyMember() : this.#clusterAddresses();
    // Under a ServiceImport, two plain labels are a host and its cluster.
    const port = prefix.includes('_') || this.#isLocal() ? portNameOf(prefix) : undefined;
    if (port) return this.#port(prefix, port);
    const zonal = this.#catalog.options.zonal && this.#isLocal() ? ZONAL_NAME.exec(prefix) : null;
    return zonal ? this.#zonal(zonal[1], zonal[2] === 'prefer') : this.#host(prefix);
  }

  #isLocal(): boolean {
    return this.#directory === this.#catalog.store.local;
  }

  #deny(reason: string): LookupResult {
    this.#search.reader.explain?.(PLUGIN, reason);
    return MISSING;
  }

  #isServed(): boolean {
    const { reader } = this.#search;
    const { service } = this.#held;
    if (service.clusterAddresses.length === 0) {
      reader.explain?.(PLUGIN, 'it has neither a cluster IP nor an ExternalName that is a domain name');
      return false;
    }
    if (!this.#catalog.options.ignoreEmptyServices) return true;
    if (!this.#readyMembers().isEmpty) return true;
    reader.explain?.(PLUGIN, 'it has no ready endpoint, and "ignore empty_service" hides such Services');
    return false;
  }

  #alias(): LookupResult {
    const { name, type } = this.#search;
    if (type === RecordType.SRV) return NO_DATA;
    const target = nameData(this.#held.service.externalName as LowerName);
    return found([makeRecord(name, RecordType.CNAME, this.#catalog.options.ttl, target)]);
  }

  #clusterAddresses(ports: readonly Port[] = this.#held.service.ports): LookupResult {
    const search = this.#search;
    const { clusterAddresses } = this.#held.service;
    const { ttl } = this.#catalog.options;
    const { explain } = search.reader;
    if (explain)
      for (const line of describeBackends(this.#catalog, this.#directory, this.#held)) explain(PLUGIN, line);
    if (search.type !== RecordType.SRV) return foundAddresses(search, clusterAddresses, ttl);
    const target = serviceName(this.#held.id, search.zone);
    const destinations = clusterAddresses.map((address) => ({ target, address, ports }));
    return foundSrv(search, destinations, pairsIn(destinations), ttl);
  }

  #readyMembers(reader: DependencyTracker = this.#search.reader, index?: HostIndex): EndpointSelection {
    return this.#catalog.readyMembers(this.#directory, this.#held.id, reader, index);
  }

  /** A denial that `find` could still overturn, given fresher endpoints. */
  #missingUnless(
    prefix: string,
    find: (index: HostIndex) => EndpointSelection,
    answerWith = (members: EndpointSelection): LookupResult => this.#members(members),
  ): LookupResult {
    return this.#isLocal() ? missing({ service: this.#held.service, prefix, find, answerWith }) : MISSING;
  }

  #everyMember(): LookupResult {
    const members = this.#readyMembers();
    if (!members.isEmpty) return this.#members(members);
    this.#search.reader.explain?.(PLUGIN, whyNoEndpoints(this.#catalog, this.#directory, this.#held));
    return this.#missingUnless('', (index) => this.#readyMembers(UNTRACKED, index));
  }

  #members(members: EndpointSelection, isWanted?: PortFilter): LookupResult {
    const catalog = this.#catalog;
    const search = this.#search;
    const { explain } = search.reader;
    if (explain) for (const line of describeMembers(catalog, [...members])) explain(PLUGIN, line);
    const parent = serviceName(this.#held.id, search.zone);
    return foundEndpoints(
      search,
      // As for an ExternalName, an alias has no SRV record.
      search.type === RecordType.SRV ? members.where(({ endpoint }) => !endpoint.alias) : members,
      catalog.options.ttl,
      (member) => `${catalog.labelsOf(this.#directory, member)}.${parent}` as LowerName,
      isWanted,
    );
  }

  #host(labels: string): LookupResult {
    const catalog = this.#catalog;
    const held = this.#held;
    const { reader } = this.#search;
    const members = catalog.membersNamed(this.#directory, held.id, labels, reader);
    if (!members.isEmpty) return this.#members(members);
    if (!this.#isLocal()) {
      const isCluster = this.#readyMembers().some(({ listing }) => listing.slice.sourceCluster === labels);
      if (isCluster) return NO_DATA;
    }
    reader.explain?.(PLUGIN, whyNoHost(catalog, this.#directory, held, labels));
    if (!isHostLabel(labels)) return MISSING;
    return this.#missingUnless(labels, (index) =>
      catalog.membersNamed(this.#directory, held.id, labels, UNTRACKED, index),
    );
  }

  /** As in CoreDNS, an SRV name also has the addresses of its targets. */
  #port(prefix: string, { isWanted, isParent, describe }: PortName): LookupResult {
    const { reader } = this.#search;
    const { headless, ports } = this.#held.service;
    if (!headless) {
      if (!ports.some(isWanted)) return this.#deny(`it has no ${describe()}`);
      return isParent ? NO_DATA : this.#clusterAddresses(ports.filter(isWanted));
    }
    const answerWith = (members: EndpointSelection): LookupResult =>
      isParent ? NO_DATA : this.#members(members, isWanted);
    const members = havingPort(this.#readyMembers(), isWanted);
    if (!members.isEmpty) return answerWith(members);
    reader.explain?.(PLUGIN, `no slice with a ready endpoint has a ${describe()}`);
    return this.#missingUnless(
      prefix,
      (index) => havingPort(this.#readyMembers(UNTRACKED, index), isWanted),
      answerWith,
    );
  }

  #zonal(topology: string | undefined, mayWiden: boolean): LookupResult {
    if (!this.#held.service.headless)
      return this.#deny('the Service is not headless, so it has no names by zone');
    if (topology === undefined) return NO_DATA;
    const all = this.#readyMembers();
    const near = all.where(({ endpoint }) => endpoint.zone === topology);
    this.#search.reader.explain?.(
      PLUGIN,
      `${near.sum()} of its ${all.sum()} ready endpoints are in ${topology}`,
    );
    return this.#members(near.isEmpty && mayWiden ? all : near);
  }
}
