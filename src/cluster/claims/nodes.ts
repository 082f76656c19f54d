import { fieldsOf } from '../../base/json-fields.ts';
import type { ClusterObject, KindDescriptor } from '../objects.ts';
import { CLAIMING_METADATA, type Claiming, claimingOf, mapsOf, targetsOf } from './fields.ts';

export interface Node extends ClusterObject, Claiming {
  readonly InternalIP: string;
  readonly ExternalIP: string;
}

export const descriptor: KindDescriptor<Node> = {
  group: '',
  version: 'v1',
  type: 'Node',
  isClusterScoped: true,
  schema: {
    1: ['metadata', CLAIMING_METADATA],
    3: ['status', { 5: ['addresses', [{ 1: ['type', 'string'], 2: ['address', 'string'] }]] }],
  },
  slim(head, object, metadata): Node {
    const entries = mapsOf(fieldsOf(object.status, 'status').addresses, 'status.addresses');
    const ofType = (wanted: string): unknown[] =>
      entries.filter(({ type }) => type === wanted).map(({ address }) => address);
    return {
      ...head,
      ...claimingOf(metadata, ofType('Hostname')),
      InternalIP: targetsOf(ofType('InternalIP')),
      ExternalIP: targetsOf(ofType('ExternalIP')),
    };
  },
};
