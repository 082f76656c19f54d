import { searchDomainsOf } from '../chain/search-path.ts';
import type { Pod } from '../cluster/objects.ts';
import type { LowerName } from '../wire/name.ts';

export interface SearchPath {
  readonly domains: readonly LowerName[];
  readonly ndots: number;
}

/** Past these, musl and older glibc drop domains, each in its own way. */
const MAX_DOMAINS = 6;
const MAX_SEARCH_LINE = 248;
const MAX_NDOTS = 15;

/**
 * The search path that kubelet writes into the pod's resolv.conf. Undefined unless it is certain what
 * the pod's resolver will ask next, and that it will ask this server.
 */
export function searchPathOf(
  pod: Pod,
  clusterDomain: LowerName,
  nodeDomains: readonly string[],
): SearchPath | undefined {
  const { nameservers = [], searches = [], options = [] } = pod.dnsConfig ?? {};
  const usesCluster = pod.dnsPolicy.startsWith('ClusterFirst');
  if (pod.hostNetwork || !(usesCluster || pod.dnsPolicy === 'None')) return undefined;
  // musl asks every server at once, and another one may know other names.
  if (nameservers.length > (usesCluster ? 0 : 1)) return undefined;

  const cluster = [`${pod.namespace}.svc.${clusterDomain}`, `svc.${clusterDomain}`, clusterDomain];
  const written = usesCluster ? [...cluster, ...nodeDomains, ...searches] : searches;
  // The root in the middle of a path moves the bare name forward.
  if (written.includes('.')) return undefined;
  const domains = searchDomainsOf(written);
  if (domains.length > MAX_DOMAINS || domains.join('').length > MAX_SEARCH_LINE) return undefined;

  const ndots = options.findLast((option) => option.startsWith('ndots'))?.slice('ndots:'.length);
  if (ndots !== undefined && !/^\d+$/.test(ndots)) return undefined;
  return { domains, ndots: Math.min(Number(ndots ?? (usesCluster ? 5 : 1)), MAX_NDOTS) };
}
