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
import { PlainEndpoints, readPlainEndpoints } from './api/plain-endpoints.ts';
import type { Schema } from './api/protobuf.ts';
import { CREATION_TIME } from './claims/fields.ts';
import { serviceClaimOf } from './claims/service-claim.ts';
import type { KindDescriptor, SlimDetails } from './objects.ts';
import {
  type ClusterObject,
  type DnsConfig,
  hashText,
  type Namespace,
  type Pod,
  type Port,
  type Service,
  type Slice,
} from './objects.ts';
import { type Endpoint, NO_ADDRESS, packEndpoints } from './packed-endpoints.ts';
import { workloadOf } from './pod-owner.ts';

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';
const IMPORT_NAME_LABEL = 'multicluster.kubernetes.io/service-name';
const SOURCE_CLUSTER_LABEL = 'multicluster.kubernetes.io/source-cluster';
const TRIGGER_TIME_ANNOTATION = 'endpoints.kubernetes.io/last-change-trigger-time';
const MAX_SLICE_ADDRESSES = 10_000;
const PROTOCOLS: readonly string[] = ['tcp', 'udp', 'sctp'];
/** What a label's value may be, which is wider than a DNS label. */
const LABEL_VALUE = /^[\w.-]{1,63}$/;

// Fields go by their numbers in the API's generated.proto files, which never change.
const METADATA: Schema = {
  1: ['name', 'string'],
  3: ['namespace', 'string'],
  5: ['uid', 'string'],
  6: ['resourceVersion', 'string'],
  11: ['labels', 'map'],
};

const PORT: Schema = { 1: ['name', 'string'], 2: ['protocol', 'string'], 3: ['port', 'number'] };

const SERVICE_SPEC: Schema = {
  1: ['ports', [PORT]],
  3: ['clusterIP', 'string'],
  4: ['type', 'string'],
  5: ['externalIPs', ['string']],
  10: ['externalName', 'string'],
  18: ['clusterIPs', ['string']],
};

const LOAD_BALANCER: Schema = { 1: ['ingress', [{ 1: ['ip', 'string'], 2: ['hostname', 'string'] }]] };

const SLICE_METADATA: Schema = {
  ...METADATA,
  12: ['annotations', 'map'],
  13: ['ownerReferences', [{ 1: ['kind', 'string'], 4: ['uid', 'string'] }]],
};

const ENDPOINT: Schema = {
  1: ['addresses', ['string']],
  2: ['conditions', { 1: ['ready', 'boolean'], 3: ['terminating', 'boolean'] }],
  3: ['hostname', 'string'],
  4: ['targetRef', { 3: ['name', 'string'] }],
  7: ['zone', 'string'],
};

const DNS_CONFIG: Schema = {
  1: ['nameservers', ['string']],
  2: ['searches', ['string']],
  3: ['options', [{ 1: ['name', 'string'], 2: ['value', 'string'] }]],
};

const POD_METADATA: Schema = {
  ...METADATA,
  9: ['deletionTimestamp', { 1: ['seconds', 'number'] }],
  13: ['ownerReferences', [{ 1: ['kind', 'string'], 3: ['name', 'string'], 6: ['controller', 'boolean'] }]],
};

const POD_SPEC: Schema = {
  6: ['dnsPolicy', 'string'],
  10: ['nodeName', 'string'],
  11: ['hostNetwork', 'boolean'],
  26: ['dnsConfig', DNS_CONFIG],
};

const POD_STATUS: Schema = {
  1: ['phase', 'string'],
  2: ['conditions', [{ 1: ['type', 'string'], 2: ['status', 'string'] }]],
  5: ['hostIP', 'string'],
  6: ['podIP', 'string'],
  12: ['podIPs', [{ 1: ['ip', 'string'] }]],
  16: ['hostIPs', [{ 1: ['ip', 'string'] }]],
};

const namespaces: KindDescriptor<Namespace> = {
  group: '',
  version: 'v1',
  type: 'Namespace',
  isClusterScoped: true,
  isNamedByLabel: true,
  schema: { 1: ['metadata', METADATA] },
  slim: (head, _, metadata) => ({ ...head, labels: labelsOf(metadata) }),
};

const services: KindDescriptor<Service> = {
  group: '',
  version: 'v1',
  type: 'Service',
  isNamedByLabel: true,
  schema: {
    1: ['metadata', { ...METADATA, ...CREATION_TIME, 12: ['annotations', 'map'] }],
    2: ['spec', SERVICE_SPEC],
    3: ['status', { 1: ['loadBalancer', LOAD_BALANCER] }],
  },
  slim: slimService,
  omissionIn: ({ headless, clusterAddresses, externalName }) =>
    headless || externalName || clusterAddresses.length > 0
      ? undefined
      : 'it needs a spec.clusterIP, or "None"',
};

const endpointslices: KindDescriptor<Slice> = {
  group: 'discovery.k8s.io',
  version: 'v1',
  type: 'EndpointSlice',
  schema: {
    1: ['metadata', SLICE_METADATA],
    2: ['endpoints', [ENDPOINT], readPlainEndpoints],
    3: ['ports', [PORT]],
    4: ['addressType', 'string'],
  },
  slim: slimSlice,
  omissionIn: ({ service, importedService }) =>
    service || importedService ? undefined : `it needs the label ${SERVICE_NAME_LABEL}`,
};

const pods: KindDescriptor<Pod> = {
  group: '',
  version: 'v1',
  type: 'Pod',
  schema: { 1: ['metadata', POD_METADATA], 2: ['spec', POD_SPEC], 3: ['status', POD_STATUS] },
  slim: slimPod,
};

const serviceimports: KindDescriptor<Service> = {
  group: 'multicluster.x-k8s.io',
  version: 'v1alpha1',
  type: 'ServiceImport',
  isNamedByLabel: true,
  slim: slimServiceImport,
};

/** The kinds that cluster names are made from, by their resource's name in the API. */
export const CORE_KINDS = { namespaces, services, endpointslices, pods, serviceimports } as const;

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
  const claim = serviceClaimOf({ namespace, name }, metadata, spec, ingress);
  const service: Service = {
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
  return claim ? { ...service, claim } : service;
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
    endpoints:
      listed instanceof PlainEndpoints
        ? listed.packed
        : packEndpoints(endpointsOf(listed, object.addressType === 'FQDN')),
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

function labelsOf(metadata: Fields): Record<string, string> {
  const labels = Object.entries(fieldsOf(metadata.labels, 'metadata.labels'));
  return Object.fromEntries(labels.map(([key, text]) => [key, textOf(text, 'a label')]));
}

/** A pod whose sandbox is gone, as after its node has restarted, still shows the addresses that it has given back. */
function endOf({ deletionTimestamp: time }: Fields, status: Fields): number {
  const hasLostSandbox = listOf(status.conditions, 'status.conditions')
    .map((item) => fieldsOf(item, 'status.conditions'))
    .some((condition) => condition.type === 'PodReadyToStartContainers' && condition.status === 'False');
  if (hasLostSandbox) return 1;
  return (typeof time === 'string' ? Date.parse(time) / 1000 : Number(Object(time).seconds)) || 0;
}

function slimPod(head: ClusterObject, object: Fields, metadata: Fields, { podLabels }: SlimDetails): Pod {
  const spec = fieldsOf(object.spec, 'spec');
  const status = fieldsOf(object.status, 'status');
  const others = listOf(status.podIPs, 'status.podIPs').map((item) => fieldsOf(item, 'status.podIPs').ip);
  const finished = status.phase === 'Succeeded' || status.phase === 'Failed';
  const addresses = finished ? NONE : addressesOf([status.podIP, ...others].filter(Boolean), 'status.podIP');
  if (addresses.length > 2)
    throw new InvalidFieldError('the number of pod IPs', addresses.length, 'one or two');
  const hostIps = listOf(status.hostIPs, 'status.hostIPs').map((item) => fieldsOf(item, 'status.hostIPs').ip);
  const [workloadKind, workload] = workloadOf(head.name, metadata);
  return {
    namespace: head.namespace,
    name: head.name,
    version: head.version,
    addresses,
    node: objectNameOf(spec.nodeName, 'spec.nodeName'),
    hostAddresses: addressesOf([status.hostIP, ...hostIps].filter(isAddress), 'status.hostIP'),
    workloadKind,
    workload,
    endsAt: endOf(metadata, status),
    hostNetwork: flagOf(spec.hostNetwork, 'spec.hostNetwork', false),
    dnsPolicy: textOf(spec.dnsPolicy, 'spec.dnsPolicy') || 'ClusterFirst',
    dnsConfig: spec.dnsConfig ? dnsConfigOf(fieldsOf(spec.dnsConfig, 'spec.dnsConfig')) : null,
    labels: podLabels ? labelsOf(metadata) : NO_FIELDS,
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
