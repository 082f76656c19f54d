import type { Host } from '../../chain/plugin.ts';
import { apiProvider } from '../../cluster/connection.ts';
import { CLUSTER_SOURCE, type SourceProvider, type Wanted } from '../../cluster/feed.ts';
import type { Kind } from '../../cluster/kinds.ts';
import type { KubernetesOptions } from './options.ts';
import type { SourceOptions } from './source-options.ts';

export function wantedBy(options: KubernetesOptions, podLabels: boolean): Wanted {
  const kinds: Kind[] = ['namespaces', 'services'];
  if (options.multiclusterZones.length > 0) kinds.push('serviceimports');
  if (options.endpoints) kinds.push('endpointslices');
  if (options.pods === 'verified') kinds.push('pods');
  const { labelSelector, namespaceSelector } = options;
  return {
    kinds,
    labelSelector,
    namespaceSelector,
    podsOnNode: '',
    podLabels: podLabels && kinds.includes('pods'),
  };
}

/** A relay takes the place of the Corefile's own access. */
export function providerOf(host: Host, { manifests, api, server }: SourceOptions): SourceProvider {
  const relay = host
    .provided(CLUSTER_SOURCE, 'server')
    .find((source) => !((api.endpoint || api.kubeconfig) && source.yieldsToCorefile?.()));
  if (relay || manifests === undefined) return relay ?? apiProvider(api, server);
  return {
    key: manifests,
    origin: `the manifests in ${manifests}`,
    open: async (runtime) =>
      new (await import('../../cluster/manifests/source.ts')).ManifestSource(manifests, runtime),
  };
}
