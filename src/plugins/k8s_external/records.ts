import { type Address, formatAddress } from '../../base/address.ts';
import { isHostLabel } from '../../base/json-fields.ts';
import { foundEndpoints, havingPort } from '../../cluster/names/endpoint-records.ts';
import {
  fitsOnWire,
  found,
  foundAddresses,
  type LookupResult,
  MISSING,
  missing,
  NO_DATA,
  type Search,
} from '../../cluster/names/lookup-result.ts';
import { inZone, isReverse } from '../../cluster/names/name-parts.ts';
import { foundSrv, type PortName, pairsIn, portNameOf } from '../../cluster/names/srv-records.ts';
import { idOf, type Service } from '../../cluster/objects.ts';
import type { HostIndex } from '../../cluster/overlay.ts';
import { NO_ADDRESS } from '../../cluster/packed-endpoints.ts';
import type { Member } from '../../cluster/store/listing.ts';
import type { EndpointSelection } from '../../cluster/store/selection.ts';
import { type ClusterView, type DependencyTracker, UNTRACKED } from '../../cluster/view.ts';
import { RecordType } from '../../wire/constants.ts';
import { isWithin, type LowerName, labelsOf } from '../../wire/name.ts';
import { addressRecord, makeRecord, nameData } from '../../wire/records.ts';
import { addressOfReverseName } from '../../wire/reverse-name.ts';
import { type ExternalOptions, PLUGIN } from './options.ts';

function isExternal({ externalAddresses, externalHosts }: Service): boolean {
  return externalAddresses.length + externalHosts.length > 0;
}

/** The records of the external zones, but for the SOA. */
export class ExternalRecords {
  readonly #view: ClusterView;
  readonly #options: ExternalOptions;

  constructor(view: ClusterView, options: ExternalOptions) {
    this.#view = view;
    this.#options = options;
  }

  nameServerOf(zone: LowerName): LowerName {
    return inZone(`ns1.${this.#options.apex}`, zone);
  }

  /** Those that stand in for an external address, all unpacked. */
  endpointsOf(service: Service, reader: DependencyTracker): Member[] {
    const areServed = this.#options.headless && service.headless && !isExternal(service);
    return areServed ? [...this.#view.selectEndpoints(service, '', reader)] : [];
  }

  find(search: Search): LookupResult {
    const { name, type, zone, reader } = search;
    const { ttl, apex } = this.#options;
    const server = this.nameServerOf(zone);
    if (name === zone && type === RecordType.NS) {
      const glue = [...this.#ownAddresses(reader)].map((address) => addressRecord(server, ttl, address));
      return found([makeRecord(zone, type, ttl, nameData(server))], glue);
    }
    if (name === server) return foundAddresses(search, this.#ownAddresses(reader), ttl);
    if (isWithin(server, name)) return NO_DATA;
    if (isWithin(name, inZone(apex, zone))) return MISSING;
    if (isReverse(name)) return this.#findReverse(search);

    const labels = labelsOf(name);
    const [namespace = '', serviceName, ...rest] = labels
      .slice(0, labels.length - labelsOf(zone).length)
      .reverse();
    if (serviceName === undefined) return this.#view.hasNamespace(namespace, reader) ? NO_DATA : MISSING;
    // A dot inside a label would otherwise read as part of another Service's id.
    const service = name.includes('\\')
      ? undefined
      : this.#view.service({ namespace, name: serviceName }, reader);
    if (service) return this.#findAtService(service, rest.reverse(), search);
    reader.explain?.(PLUGIN, `no exposed Service is called ${name.slice(0, -zone.length)}`);
    return MISSING;
  }

  #findAtService(service: Service, labels: readonly string[], search: Search): LookupResult {
    const port = portNameOf(labels.join('.'));
    const { externalAddresses, externalHosts } = service;
    search.reader.explain?.(
      PLUGIN,
      `Service ${service.namespace}/${service.name} is reached from outside at ${
        [...externalAddresses.slice(0, 8).map(formatAddress), ...externalHosts].join(', ') ||
        (this.#options.headless && service.headless ? 'its ready endpoints' : 'no address')
      }`,
    );
    if (labels.length > 1 && !port) return MISSING;
    // As in CoreDNS, any one label before such a Service's name is ignored.
    if (isExternal(service)) return this.#atExternal(service, labels.length > 1 ? port : undefined, search);
    const host = port ? '' : (labels[0] ?? '').replace(/^_/, '');
    if (!this.#options.headless || (!service.headless && host === '')) return MISSING;
    return this.#atEndpoints(service, labels.join('.'), host, port, search);
  }

  #atExternal(service: Service, port: PortName | undefined, search: Search): LookupResult {
    const { ttl } = this.#options;
    const { externalAddresses, externalHosts } = service;
    const ports = port ? service.ports.filter(port.isWanted) : service.ports;
    if (port && ports.length === 0) return MISSING;
    const hosts = (externalAddresses.length > 0 ? [] : externalHosts) as readonly LowerName[];
    if (search.type === RecordType.SRV) {
      const target = inZone(idOf(service), search.zone);
      const destinations = [
        ...externalAddresses.map((address) => ({ target, address, ports })),
        ...hosts.map((host) => ({ target: host, address: NO_ADDRESS, ports })),
      ];
      return foundSrv(search, destinations, pairsIn(destinations), ttl);
    }
    // A name has one CNAME at most (RFC 2181 §10.1), so only SRV can name every host of a load balancer.
    if (hosts[0]) return found([makeRecord(search.name, RecordType.CNAME, ttl, nameData(hosts[0]))]);
    return foundAddresses(search, externalAddresses, ttl);
  }

  #atEndpoints(
    service: Service,
    prefix: string,
    host: string,
    port: PortName | undefined,
    search: Search,
  ): LookupResult {
    const view = this.#view;
    const select = (reader: DependencyTracker, index?: HostIndex): EndpointSelection => {
      const members = view.selectEndpoints(service, host, reader, index);
      return port ? havingPort(members, port.isWanted) : members;
    };
    const nameOf = (member: Member): LowerName =>
      inZone(`${view.hostOf(member)}.${idOf(service)}`, search.zone);
    const answerWith = (members: EndpointSelection): LookupResult =>
      port?.isParent ? NO_DATA : foundEndpoints(search, members, this.#options.ttl, nameOf, port?.isWanted);
    const members = select(search.reader);
    if (!members.isEmpty) return answerWith(members);
    if (host !== '' && !isHostLabel(host)) return MISSING;
    return missing({ service, prefix, find: (index) => select(UNTRACKED, index), answerWith });
  }

  #findReverse({ name, type, reader }: Search): LookupResult {
    const { ttl, primaryZone } = this.#options;
    const address = addressOfReverseName(name);
    const services = address === undefined ? [] : this.#view.servicesAtExternalAddress(address, reader);
    reader.explain?.(
      PLUGIN,
      `Services with this external address: ${services.map(idOf).join(', ') || 'none'}`,
    );
    if (services.length === 0) return MISSING;
    if (type !== RecordType.PTR) return NO_DATA;
    const targets = services.map((service) => inZone(idOf(service), primaryZone)).filter(fitsOnWire);
    return found(targets.sort().map((target) => makeRecord(name, type, ttl, nameData(target))));
  }

  /** Those of the Services in front of this server or, if there is none, its own. */
  #ownAddresses(reader: DependencyTracker): Set<Address> {
    const { localAddresses } = this.#view;
    const services = localAddresses.flatMap((address) => this.#view.endpointsAt(address, reader));
    if (services.length === 0) return new Set(localAddresses);
    return new Set(
      services.flatMap(({ service }) => [
        ...service.externalAddresses,
        ...this.endpointsOf(service, reader).flatMap(({ endpoint }) => endpoint.address || []),
      ]),
    );
  }
}
