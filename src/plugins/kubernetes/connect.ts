import type { Host } from '../../chain/plugin.ts';
import { ClusterConnection } from '../../cluster/connection.ts';
import { CLUSTER_SOURCE, type SourceProvider, type Wanted } from '../../cluster/feed.ts';
import type { Kind } from '../../cluster/objects.ts';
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

function providerOf({ manifests, api, server }: SourceOptions): SourceProvider {
  if (manifests !== undefined) {
    return {
      key: manifests,
      open: async (runtime) =>
        new (await import('../../cluster/manifests/source.ts')).ManifestSource(manifests, runtime),
    };
  }
  return {
    key: JSON.stringify([api, server]),
    open: async (runtime) => (await import('../../cluster/api/source.ts')).openApiSource(api, runtime),
  };
}

export interface Connected {
  readonly connection: ClusterConnection;
  /** In words. */
  readonly origin: string;
}

/** Joins the store that already holds what these options need, or opens one. */
export async function connect(
  host: Host,
  options: KubernetesOptions,
  podLabels: boolean,
): Promise<Connected> {
  const { endpoint, kubeconfig } = options.source.api;
  const relay = host
    .provided(CLUSTER_SOURCE, 'server')
    .find((source) => !((endpoint || kubeconfig) && source.yieldsToCorefile?.()));
  const provider = relay ?? providerOf(options.source);
  const wanted = wantedBy(options, podLabels);
  const connection = await host.share(`cluster ${provider.key} ${JSON.stringify(wanted)}`, async (shared) => {
    const runtime = { ...shared, log: shared.log.forPlugin('kubernetes') };
    return new ClusterConnection(await provider.open(runtime), wanted, runtime);
  });
  const { manifests } = options.source;
  return {
    connection,
    origin: relay
      ? (relay.origin ?? 'a relay')
      : manifests
        ? `the manifests in ${manifests}`
        : 'the API server',
  };
}
