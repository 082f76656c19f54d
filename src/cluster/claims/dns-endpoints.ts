import { fieldsOf, listOf, textOf } from '../../base/json-fields.ts';
import type { ClusterObject, KindDescriptor } from '../objects.ts';
import { type Claiming, claimingOf, hostsOf, mapsOf, targetsOf } from './fields.ts';

/** The A, AAAA and TXT records of external-dns's custom resource. */
export interface DnsEndpoint extends ClusterObject, Claiming {
  readonly sets: readonly { readonly host: string; readonly targets: string; readonly texts: string[] }[];
}

export const descriptor: KindDescriptor<DnsEndpoint> = {
  group: 'externaldns.k8s.io',
  version: 'v1alpha1',
  olderVersions: [],
  type: 'DNSEndpoint',
  slim(head, object, metadata): DnsEndpoint {
    const field = 'spec.endpoints';
    const sets = mapsOf(fieldsOf(object.spec, 'spec').endpoints, field)
      .filter(({ recordType }) => recordType === 'A' || recordType === 'AAAA' || recordType === 'TXT')
      .map(({ dnsName, recordType, targets }) => {
        const values = listOf(targets, `${field}.targets`).map((text) => textOf(text, `${field}.targets`));
        const isText = recordType === 'TXT';
        return {
          host: hostsOf([dnsName]),
          targets: isText ? '' : targetsOf(values),
          texts: isText ? values : [],
        };
      });
    const hosts = sets.map(({ host }) => host);
    return { ...head, ...claimingOf(metadata, hosts), sets };
  },
};
