import type { Kind } from '../objects.ts';
import type { Schema } from './protobuf.ts';

/** Every field that `slim` reads, by its number in the API's generated.proto files. Those never change. */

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

const POD_SPEC: Schema = {
  6: ['dnsPolicy', 'string'],
  10: ['nodeName', 'string'],
  11: ['hostNetwork', 'boolean'],
  26: ['dnsConfig', DNS_CONFIG],
};

const POD_STATUS: Schema = {
  1: ['phase', 'string'],
  6: ['podIP', 'string'],
  12: ['podIPs', [{ 1: ['ip', 'string'] }]],
};

export const NAME_AND_VERSION: Schema = {
  1: ['metadata', { 1: ['name', 'string'], 6: ['resourceVersion', 'string'] }],
};

export const LIST_METADATA: Schema = { 2: ['resourceVersion', 'string'], 3: ['continue', 'string'] };

/** A custom resource, such as a ServiceImport, comes only as JSON. */
export const SCHEMAS: Readonly<Partial<Record<Kind, Schema>>> = {
  namespaces: { 1: ['metadata', METADATA] },
  services: {
    1: ['metadata', METADATA],
    2: ['spec', SERVICE_SPEC],
    3: ['status', { 1: ['loadBalancer', LOAD_BALANCER] }],
  },
  endpointslices: {
    1: ['metadata', SLICE_METADATA],
    2: ['endpoints', [ENDPOINT]],
    3: ['ports', [PORT]],
    4: ['addressType', 'string'],
  },
  pods: { 1: ['metadata', METADATA], 2: ['spec', POD_SPEC], 3: ['status', POD_STATUS] },
};
