import fc from 'fast-check';
import { nodeSearchDomains } from '../../src/cluster/names/pod-search-path.ts';
import type { ApiObject } from '../lab/api-client.ts';
import { type GeneratedBlock, serverBlocks } from './corefiles.ts';
import { hostsLines, zoneFile, zoneLines } from './data-files.ts';
import { SEARCH_DOMAIN } from './names.ts';
import { clusterObjects } from './objects.ts';
import { type UpstreamName, upstreamNames } from './upstreams.ts';

/**
 * All that a server's answers depend on. Its Corefile reads `{$KUBECONFIG}`, `{$UPSTREAM_1}` and
 * `{$UPSTREAM_2}` from the environment, and the files of `filesOf` from the working directory.
 */
export interface Setup {
  readonly blocks: readonly GeneratedBlock[];
  readonly objects: readonly ApiObject[];
  readonly upstream: readonly UpstreamName[];
  readonly zone: readonly string[];
  readonly hosts: readonly string[];
}

export const setups: fc.Arbitrary<Setup> = fc.record({
  blocks: serverBlocks,
  objects: clusterObjects,
  upstream: upstreamNames,
  zone: zoneLines,
  hosts: hostsLines,
});

export function filesOf({ zone, hosts }: Setup): Record<string, string> {
  return {
    'zones/db.example.com': zoneFile(zone),
    'hosts.txt': `${hosts.join('\n')}\n`,
    'resolv.conf': `search shop.svc.cluster.local svc.cluster.local cluster.local ${nodeSearchDomains().join(' ')} ${SEARCH_DOMAIN}\n`,
  };
}
