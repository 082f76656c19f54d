import type { Port } from '../../cluster/objects.ts';
import type { Directory } from '../../cluster/store/directory.ts';
import type { Member } from '../../cluster/store/endpoint-index.ts';
import { endpointsKey } from '../../cluster/store/keys.ts';
import type { HeldService } from '../../cluster/store/service-table.ts';
import { isHostLabel } from '../../cluster/untrusted.ts';
import { UNTRACKED } from '../../cluster/view.ts';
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
import {
  type Finding,
  found,
  foundAddresses,
  MISSING,
  missing,
  NO_DATA,
  PLUGIN,
  type Search,
  ttlOf,
} from './finding.ts';
import { serviceName } from './name-parts.ts';
import { foundSrv } from './srv-records.ts';

const PORT_NAME = /^(?:_([a-z0-9-]+)\.)?_(tcp|udp|sctp)$/;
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
  find(prefix: string): Finding {
    const { service } = this.#held;
    this.#search.reader.explain?.(PLUGIN, describeService(this.#catalog, this.#directory, this.#held));
    if (service.externalName)
      return prefix === '' ? this.#alias() : this.#deny('nothing lies below an ExternalName');
    if (!service.headless && !this.#isServed()) return MISSING;
    if (prefix === '') return service.headless ? this.#everyMember() : this.#clusterAddresses();
    if (!prefix.includes('_')) return this.#host(prefix);

    const [, portName, protocol] = PORT_NAME.exec(prefix) ?? [];
    if (protocol) return this.#port(portName, protocol);
    const zonal = this.#catalog.options.zonal && this.#isLocal() ? ZONAL_NAME.exec(prefix) : null;
    return zonal ? this.#zonal(zonal[1], zonal[2] === 'prefer') : this.#host(prefix);
  }

  #isLocal(): boolean {
    return this.#directory === this.#catalog.store.local;
  }

  #deny(reason: string): Finding {
    this.#search.reader.explain?.(PLUGIN, reason);
    return MISSING;
  }

  #isServed(): boolean {
    const { reader } = this.#search;
    const { id, service } = this.#held;
    if (service.clusterAddresses.length === 0) {
      reader.explain?.(PLUGIN, 'it has not been given an address');
      return false;
    }
    if (!this.#catalog.options.ignoreEmptyServices) return true;
    reader.dependOn(endpointsKey(id));
    if (this.#directory.endpoints.hasReady(id)) return true;
    reader.explain?.(PLUGIN, 'it has no ready endpoint, and "ignore empty_service" hides such Services');
    return false;
  }

  #alias(): Finding {
    const { name, type } = this.#search;
    if (type === RecordType.SRV) return NO_DATA;
    const target = nameData(this.#held.service.externalName as LowerName);
    return found([makeRecord(name, RecordType.CNAME, this.#catalog.options.ttl, target)]);
  }

  #clusterAddresses(ports: readonly Port[] = this.#held.service.ports): Finding {
    const search = this.#search;
    const { clusterAddresses } = this.#held.service;
    const { ttl } = this.#catalog.options;
    const { explain } = search.reader;
    if (explain)
      for (const line of describeBackends(this.#catalog, this.#directory, this.#held)) explain(PLUGIN, line);
    if (search.type !== RecordType.SRV) return foundAddresses(search, clusterAddresses, ttl);
    const destinations = clusterAddresses.map((address) => ({ address, ports }));
    return foundSrv(search, destinations, () => serviceName(this.#held.id, search.zone), ttl);
  }

  #readyMembers(): Member[] {
    return this.#catalog.readyMembers(this.#directory, this.#held.id, this.#search.reader);
  }

  #everyMember(): Finding {
    const members = this.#readyMembers();
    if (members.length > 0) return this.#members(members);
    this.#search.reader.explain?.(PLUGIN, whyNoEndpoints(this.#catalog, this.#directory, this.#held));
    return MISSING;
  }

  #members(members: readonly Member[], isWanted: (port: Port) => boolean = () => true): Finding {
    const search = this.#search;
    const ttl = ttlOf(members, this.#catalog.options.ttl);
    const { explain } = search.reader;
    if (explain) for (const line of describeMembers(this.#catalog, members)) explain(PLUGIN, line);
    if (search.type !== RecordType.SRV) {
      return foundAddresses(search, new Set(members.map(({ endpoint }) => endpoint.address)), ttl);
    }
    const parent = serviceName(this.#held.id, search.zone);
    return foundSrv(
      search,
      members.map((member) => ({
        member,
        address: member.endpoint.address,
        ports: member.listing.slice.ports.filter(isWanted),
      })),
      ({ member }) => `${this.#catalog.labelsOf(this.#directory, member)}.${parent}` as LowerName,
      ttl,
    );
  }

  #host(labels: string): Finding {
    const catalog = this.#catalog;
    const held = this.#held;
    const { reader } = this.#search;
    const members = catalog.membersNamed(this.#directory, held.id, labels, reader);
    if (members.length > 0) return this.#members(members);
    if (!this.#isLocal()) {
      const isCluster = this.#readyMembers().some(({ listing }) => listing.slice.sourceCluster === labels);
      if (isCluster) return NO_DATA;
    }
    reader.explain?.(PLUGIN, whyNoHost(catalog, this.#directory, held, labels));
    const couldBeLate =
      held.service.headless && catalog.options.endpoints && this.#isLocal() && isHostLabel(labels);
    if (!couldBeLate) return MISSING;
    return missing({
      service: held.service,
      lookIn: (index) => catalog.membersNamed(this.#directory, held.id, labels, UNTRACKED, index),
      answerWith: (fresh) => this.#members(fresh),
    });
  }

  /** Without a port's name this is `_tcp` alone, which exists for the sake of the names below it. */
  #port(portName: string | undefined, protocol: string): Finding {
    const { headless, ports } = this.#held.service;
    const isWanted = (port: Port): boolean =>
      port.protocol === protocol && (portName === undefined ? port.name !== '' : port.name === portName);
    const members = headless
      ? this.#readyMembers().filter(({ listing }) => listing.slice.ports.some(isWanted))
      : [];
    if (headless ? members.length === 0 : !ports.some(isWanted)) {
      const port = `${protocol.toUpperCase()} port ${portName ? `named ${portName}` : 'with a name'}`;
      return this.#deny(headless ? `no slice with a ready endpoint has a ${port}` : `it has no ${port}`);
    }
    if (portName === undefined) return NO_DATA;
    // As in CoreDNS, the name also has the addresses of its targets.
    return headless ? this.#members(members, isWanted) : this.#clusterAddresses(ports.filter(isWanted));
  }

  #zonal(topology: string | undefined, mayWiden: boolean): Finding {
    if (!this.#held.service.headless)
      return this.#deny('the Service is not headless, so it has no names by zone');
    if (topology === undefined) return NO_DATA;
    const all = this.#readyMembers();
    const near = all.filter(({ endpoint }) => endpoint.zone === topology);
    this.#search.reader.explain?.(
      PLUGIN,
      `${near.length} of its ${all.length} ready endpoints are in ${topology}`,
    );
    return this.#members(near.length === 0 && mayWiden ? all : near);
  }
}
