import { type Address, parseAddress } from '../base/address.ts';
import {
  addressOf,
  type Fields,
  fieldsOf,
  flagOf,
  InvalidFieldError,
  labelOf,
  listOf,
  NO_FIELDS,
  NONE,
  objectNameOf,
  textOf,
} from '../base/json-fields.ts';
import { parseLowerName } from '../wire/name.ts';
import type { Wanted } from './feed.ts';
import {
  type ClusterObject,
  type DnsConfig,
  hashText,
  type Kind,
  type ObjectName,
  type ObjectsByKind,
  type Pod,
  type Port,
  type Service,
  type Slice,
} from './objects.ts';
import { type Endpoint, NO_ADDRESS, packEndpoints } from './packed-endpoints.ts';

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';
const IMPORT_NAME_LABEL = 'multicluster.kubernetes.io/service-name';
const SOURCE_CLUSTER_LABEL = 'multicluster.kubernetes.io/source-cluster';
const TRIGGER_TIME_ANNOTATION = 'endpoints.kubernetes.io/last-change-trigger-time';
const MAX_SLICE_ADDRESSES = 10_000;
const PROTOCOLS: readonly string[] = ['tcp', 'udp', 'sctp'];
/** What a label's value may be, which is wider than a DNS label. */
const LABEL_VALUE = /^[\w.-]{1,63}$/;

/** What `slim` gives for an object that makes no sense. */
export class Skipped {
  /** Names the object and the field. */
  readonly reason: string;
  /** Undefined if not even the name could be read. */
  readonly name: ObjectName | undefined;

  constructor(reason: string, name: ObjectName | undefined) {
    this.reason = reason;
    this.name = name;
  }
}

type Details = Pick<Wanted, 'podLabels'>;
type Slimmer<T> = (head: ClusterObject, object: Fields, metadata: Fields, details: Details) => T;

const SLIMMERS: { readonly [K in Kind]: Slimmer<ObjectsByKind[K]> } = {
  services: slimService,
  endpointslices: slimSlice,
  pods: slimPod,
  namespaces: (head) => head,
  serviceimports: slimServiceImport,
};

/**
 * Turns an object as the API server sends it into what is kept of it. It never throws. A list delivers
 * only the fields that api/protobuf-schemas.ts names.
 */
export function slim<K extends Kind>(
  kind: K,
  json: unknown,
  details: Details = { podLabels: false },
): ObjectsByKind[K] | Skipped {
  const name = nameOf(kind, json);
  if (!name) {
    const { namespace, name: given } = Object(Object(json).metadata);
    const [left, right] = [namespace, given].map((part) =>
      typeof part === 'string' ? part.slice(0, 80) : '',
    );
    const shown = JSON.stringify(`${left}/${right}`);
    return new Skipped(`${shown} is no valid metadata.namespace and metadata.name`, undefined);
  }
  try {
    const object = json as Fields;
    const metadata = object.metadata as Fields;
    const version = textOf(metadata.resourceVersion, 'metadata.resourceVersion');
    return SLIMMERS[kind]({ namespace: name.namespace, name: name.name, version }, object, metadata, details);
  } catch (error) {
    if (!(error instanceof InvalidFieldError)) throw error;
    return new Skipped(`${name.namespace}${name.namespace && '/'}${name.name}: ${error.message}`, name);
  }
}

/** All that a deletion needs. Undefined if the object has no valid name. */
export function nameOf(kind: Kind, json: unknown): ObjectName | undefined {
  try {
    const metadata = fieldsOf(fieldsOf(json, 'the object').metadata, 'metadata');
    const name = (kind === 'pods' || kind === 'endpointslices' ? objectNameOf : labelOf)(
      metadata.name,
      'name',
    );
    if (kind === 'namespaces') return name ? { namespace: '', name } : undefined;
    const namespace = labelOf(metadata.namespace, 'namespace');
    return name && namespace ? { namespace, name } : undefined;
  } catch {
    return undefined;
  }
}

/** Shares the empty list, and trims the spare room of any other. */
function compact<T>(items: readonly T[]): readonly T[] {
  return items.length === 0 ? NONE : items.slice();
}

function addressesOf(values: readonly unknown[], field: string): readonly Address[] {
  return compact([...new Set(values.map((value) => addressOf(value, field)))]);
}

function identityOf(uid: unknown): number {
  return typeof uid === 'string' && uid !== '' ? hashText(uid) : 0;
}

function domainOf(value: unknown, field: string): string {
  const name = parseLowerName(textOf(value, field));
  if (name === undefined) throw new InvalidFieldError(field, value, 'a domain name');
  return name;
}

/** For a field that only some answers use, where an odd value is no reason to lose the object. */
function labelValueOf(value: unknown): string {
  return typeof value === 'string' && LABEL_VALUE.test(value) ? value.toLowerCase() : '';
}

/** Go's old parser let such addresses into the API. Programs disagree on their value, so they are left out. */
function isUnambiguous(address: unknown): boolean {
  return typeof address !== 'string' || !/^(?:\d+\.){0,3}0\d+(?:\.|$)/.test(address);
}

function portsOf(value: unknown, field: string): readonly Port[] {
  const ports: Port[] = [];
  for (const item of listOf(value, field)) {
    const { name, protocol: given, port } = fieldsOf(item, field);
    // A slice's port without a number stands for all ports, which no SRV record can say.
    if (port === undefined || port === null) continue;
    if (typeof port !== 'number' || !Number.isInteger(port))
      throw new InvalidFieldError(`${field}.port`, port, 'a port number');
    const wanted = textOf(given, `${field}.protocol`).toLowerCase() || 'tcp';
    const protocol = PROTOCOLS.find((known) => known === wanted);
    // The API server checks neither a slice's numbers nor a ServiceImport's ports. An odd one costs only itself.
    if (!protocol || port < 0 || port > 0xffff) continue;
    ports.push({ name: labelValueOf(textOf(name, `${field}.name`)), protocol, port });
  }
  return compact(ports);
}

function slimService({ namespace, name, version }: ClusterObject, object: Fields, metadata: Fields): Service {
  const spec = fieldsOf(object.spec, 'spec');
  const isAlias = spec.type === 'ExternalName';
  const listed = listOf(spec.clusterIPs, 'spec.clusterIPs');
  const clusterIps = isAlias ? NONE : listed.length > 0 ? listed : spec.clusterIP ? [spec.clusterIP] : NONE;
  const headless = clusterIps[0] === 'None';
  const balancer = fieldsOf(fieldsOf(object.status, 'status').loadBalancer, 'status.loadBalancer');
  const ingress = listOf(balancer.ingress, 'ingress').map((item) => fieldsOf(item, 'ingress'));
  const externalIps = [
    ...ingress.flatMap(({ ip }) => ip || NONE),
    ...listOf(spec.externalIPs, 'spec.externalIPs'),
  ];
  const hosts = ingress.filter(({ ip, hostname }) => !ip && hostname);
  return {
    namespace,
    name,
    version,
    identity: identityOf(metadata.uid),
    headless,
    clusterAddresses: headless ? NONE : addressesOf(clusterIps, 'spec.clusterIP'),
    externalName:
      isAlias && !isAddress(spec.externalName) ? domainOf(spec.externalName, 'spec.externalName') : '',
    ports: portsOf(spec.ports, 'spec.ports'),
    externalAddresses: addressesOf(externalIps.filter(isUnambiguous), 'an external IP'),
    externalHosts: compact(
      hosts.flatMap(({ hostname }) => parseLowerName(textOf(hostname, 'ingress.hostname')) ?? []),
    ),
  };
}

function slimServiceImport(head: ClusterObject, object: Fields, metadata: Fields): Service {
  const { type, ips, ports } = fieldsOf(object.spec, 'spec');
  return slimService(head, { spec: { clusterIPs: type === 'Headless' ? ['None'] : ips, ports } }, metadata);
}

function slimSlice({ namespace, name, version }: ClusterObject, object: Fields, metadata: Fields): Slice {
  const labels = fieldsOf(metadata.labels, 'metadata.labels');
  const service = labelValueOf(labels[SERVICE_NAME_LABEL]);
  const importedService = labelValueOf(labels[IMPORT_NAME_LABEL]);
  const owner = listOf(metadata.ownerReferences, 'metadata.ownerReferences')
    .map((item) => fieldsOf(item, 'metadata.ownerReferences'))
    .find(({ kind }) => kind === 'Service');
  const trigger = fieldsOf(metadata.annotations, 'metadata.annotations')[TRIGGER_TIME_ANNOTATION];
  const listed = service || importedService ? object.endpoints : NONE;
  return {
    namespace,
    name,
    version,
    service,
    importedService,
    sourceCluster: labelValueOf(labels[SOURCE_CLUSTER_LABEL]),
    owner: identityOf(owner?.uid),
    triggeredAt: (typeof trigger === 'string' && Date.parse(trigger)) || 0,
    ports: portsOf(object.ports, 'ports'),
    endpoints: packEndpoints(endpointsOf(listed, object.addressType === 'FQDN')),
  };
}

/** Undefined for a name that the API server accepts and DNS cannot carry. */
function aliasEndpoint(text: string, hostname: string, zone: string): Endpoint | undefined {
  const alias = /^[\w.-]+$/.test(text) ? parseLowerName(text) : undefined;
  if (!alias) return undefined;
  const host = hostname || alias.slice(0, -1).replaceAll('.', '-');
  return { address: NO_ADDRESS, alias, ready: true, terminating: false, hostname: host, pod: '', zone };
}

function isAddress(text: unknown): boolean {
  return typeof text === 'string' && parseAddress(text) !== undefined;
}

function endpointsOf(value: unknown, mayBeNames: boolean): Endpoint[] {
  const endpoints: Endpoint[] = [];
  for (const item of listOf(value, 'endpoints')) {
    const fields = fieldsOf(item, 'endpoints');
    const conditions = fieldsOf(fields.conditions, 'endpoints.conditions');
    const ready = flagOf(conditions.ready, 'conditions.ready', true);
    const terminating = flagOf(conditions.terminating, 'conditions.terminating', false);
    const hostname = labelOf(fields.hostname, 'endpoints.hostname');
    const target = fieldsOf(fields.targetRef, 'endpoints.targetRef').name;
    // The API server does not check a reference, so an odd one must not cost the whole slice.
    const pod = typeof target === 'string' && /^[\w.-]{1,253}$/.test(target) ? target.toLowerCase() : '';
    const zone = labelValueOf(fields.zone);
    for (const text of listOf(fields.addresses, 'endpoints.addresses')) {
      if (mayBeNames && !isAddress(text)) {
        const alias = ready && aliasEndpoint(textOf(text, 'an endpoint'), hostname, zone);
        if (alias) endpoints.push(alias);
      } else if (isUnambiguous(text)) {
        endpoints.push({ address: addressOf(text, 'an endpoint'), ready, terminating, hostname, pod, zone });
      }
    }
    if (endpoints.length > MAX_SLICE_ADDRESSES) {
      throw new InvalidFieldError(
        'the number of addresses',
        endpoints.length,
        `at most ${MAX_SLICE_ADDRESSES}`,
      );
    }
  }
  return endpoints;
}

function slimPod(head: ClusterObject, object: Fields, metadata: Fields, { podLabels }: Details): Pod {
  const spec = fieldsOf(object.spec, 'spec');
  const status = fieldsOf(object.status, 'status');
  const others = listOf(status.podIPs, 'status.podIPs').map((item) => fieldsOf(item, 'status.podIPs').ip);
  const finished = status.phase === 'Succeeded' || status.phase === 'Failed';
  const addresses = finished ? NONE : addressesOf([status.podIP, ...others].filter(Boolean), 'status.podIP');
  if (addresses.length > 2)
    throw new InvalidFieldError('the number of pod IPs', addresses.length, 'one or two');
  const labels = podLabels ? Object.entries(fieldsOf(metadata.labels, 'metadata.labels')) : NONE;
  return {
    namespace: head.namespace,
    name: head.name,
    version: head.version,
    addresses,
    node: objectNameOf(spec.nodeName, 'spec.nodeName'),
    hostNetwork: flagOf(spec.hostNetwork, 'spec.hostNetwork', false),
    dnsPolicy: textOf(spec.dnsPolicy, 'spec.dnsPolicy') || 'ClusterFirst',
    dnsConfig: spec.dnsConfig ? dnsConfigOf(fieldsOf(spec.dnsConfig, 'spec.dnsConfig')) : null,
    labels: podLabels
      ? Object.fromEntries(labels.map(([key, text]) => [key, textOf(text, 'a label')]))
      : NO_FIELDS,
  };
}

function dnsConfigOf({ nameservers, searches, options }: Fields): DnsConfig {
  const field = 'spec.dnsConfig';
  return {
    nameservers: listOf(nameservers, field).map((item) => textOf(item, field)),
    searches: listOf(searches, field).map((item) => textOf(item, field)),
    options: listOf(options, field).map((item) => {
      const { name, value } = fieldsOf(item, field);
      return [textOf(name, field), textOf(value, field)].filter(Boolean).join(':');
    }),
  };
}
