import { type Address, formatAddress } from '../../base/address.ts';
import { idOf, type Port, type Service } from '../../cluster/objects.ts';
import type { ClusterView, NamedEndpoint, Reader } from '../../cluster/view.ts';
import { RecordType } from '../../wire/constants.ts';
import { isWithin, type LowerName, labelsOf } from '../../wire/name.ts';
import { addressRecord, makeRecord, nameData, srvData } from '../../wire/records.ts';
import { addressOfReverseName } from '../../wire/reverse-name.ts';
import {
  type Finding,
  fitsOnWire,
  found,
  foundAddresses,
  MISSING,
  NO_DATA,
  type Search,
} from '../kubernetes/finding.ts';
import { inZone, isReverse } from '../kubernetes/name-parts.ts';
import { foundSrv } from '../kubernetes/srv-records.ts';
import { type ExternalOptions, PLUGIN } from './options.ts';

/** An address of a Service. `host` is empty unless it is an endpoint's. */
type Target = NamedEndpoint;

/** Which ports `_port._protocol`, or `_protocol` alone, stands for. */
function portFilter(labels: readonly string[]): ((port: Port) => boolean) | undefined {
  const [, name, protocol] = /^(?:_([^.]+)\.)?_([^.]+)$/.exec(labels.join('.')) ?? [];
  if (protocol === undefined) return undefined;
  return (port) => port.protocol === protocol && port.name !== '' && port.name === (name ?? port.name);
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

  /** Its external addresses or, with `headless`, its ready endpoints. */
  targetsOf(service: Service, reader: Reader): Target[] {
    const { externalAddresses, externalHosts, ports } = service;
    if (this.#options.headless && service.headless && externalAddresses.length + externalHosts.length === 0) {
      return this.#view.readyEndpoints(service, reader);
    }
    return externalAddresses.map((address) => ({ host: '', address, ports, inGrace: false }));
  }

  find(search: Search): Finding {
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

  #findAtService(service: Service, prefix: readonly string[], search: Search): Finding {
    const all = this.targetsOf(service, search.reader);
    const hosts = all.length > 0 ? [] : service.externalHosts;
    search.reader.explain?.(
      PLUGIN,
      `Service ${service.namespace}/${service.name} is reached from outside at ${
        [...all.slice(0, 8).map(({ address }) => formatAddress(address)), ...hosts].join(', ') || 'no address'
      }`,
    );
    const isWanted = portFilter(prefix);
    if (isWanted) {
      const targets = all.map((target) => ({ ...target, ports: target.ports.filter(isWanted) }));
      const ports =
        hosts.length > 0 ? service.ports.filter(isWanted) : targets.flatMap((target) => target.ports);
      if (ports.length === 0) return MISSING;
      if (prefix.length === 1 || search.type !== RecordType.SRV) return NO_DATA;
      return hosts.length > 0
        ? this.#atHosts(hosts, ports, search)
        : this.#atTargets(service, targets, search);
    }
    if (prefix.length === 0 && hosts.length > 0) return this.#atHosts(hosts, service.ports, search);
    const targets = prefix.length === 0 ? all : all.filter(({ host }) => host === prefix.join('.'));
    return targets.length > 0 ? this.#atTargets(service, targets, search) : MISSING;
  }

  #atTargets(service: Service, targets: readonly Target[], search: Search): Finding {
    const ttl = targets.some(({ inGrace }) => inGrace) ? Math.min(this.#options.ttl, 1) : this.#options.ttl;
    if (search.type !== RecordType.SRV)
      return foundAddresses(search, new Set(targets.map(({ address }) => address)), ttl);
    const id = idOf(service);
    return foundSrv(search, targets, ({ host }) => inZone(host ? `${host}.${id}` : id, search.zone), ttl);
  }

  /** A name has one CNAME at most (RFC 2181 §10.1), so only SRV can name every host of a load balancer. */
  #atHosts(hosts: readonly string[], ports: readonly Port[], { name, type }: Search): Finding {
    const { ttl } = this.#options;
    if (type !== RecordType.SRV)
      return found([makeRecord(name, RecordType.CNAME, ttl, nameData(hosts[0] as LowerName))]);
    const weight = Math.max(Math.floor(100 / (hosts.length * ports.length)), 1);
    const data = hosts.flatMap((host) =>
      ports.map(({ port }) => srvData({ priority: 0, weight, port, target: host as LowerName })),
    );
    return found([...new Set(data)].map((srv) => makeRecord(name, type, ttl, srv)));
  }

  #findReverse({ name, type, reader }: Search): Finding {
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
  #ownAddresses(reader: Reader): Set<Address> {
    const { localAddresses } = this.#view;
    const services = localAddresses.flatMap((address) => this.#view.endpointsAt(address, reader));
    if (services.length === 0) return new Set(localAddresses);
    return new Set(
      services.flatMap(({ service }) => this.targetsOf(service, reader).map(({ address }) => address)),
    );
  }
}
