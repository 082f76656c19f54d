import { searchDomainsOf } from '../../chain/search-path.ts';
import { readResolvConf } from '../../net/resolv-conf.ts';
import type { LowerName } from '../../wire/name.ts';
import type { Pod } from '../objects.ts';
import { inZone } from './name-parts.ts';

export interface SearchPath {
  readonly domains: readonly LowerName[];
  readonly ndots: number;
}

/** Past these, musl and older glibc drop domains, each in its own way. */
const MAX_DOMAINS = 6;
const MAX_SEARCH_LINE = 248;
const MAX_NDOTS = 15;

type DnsSettings = Pick<Pod, 'namespace' | 'hostNetwork' | 'dnsPolicy' | 'dnsConfig'>;

export function usesClusterDns({ dnsPolicy, hostNetwork }: DnsSettings): boolean {
  return dnsPolicy === 'ClusterFirstWithHostNet' || (dnsPolicy === 'ClusterFirst' && !hostNetwork);
}

/** What kubelet writes into the pod's resolv.conf. `ndots` is undefined if it is not a number. */
export function writtenSearchOf(
  pod: DnsSettings,
  clusterDomain: LowerName,
  nodeDomains: readonly string[],
): { readonly written: readonly string[]; readonly ndots: number | undefined } {
  const { searches = [] } = pod.dnsConfig ?? {};
  const usesCluster = usesClusterDns(pod);
  const cluster = [
    inZone(`${pod.namespace}.svc`, clusterDomain),
    inZone('svc', clusterDomain),
    clusterDomain,
  ];
  const written = [
    ...(usesCluster ? cluster : []),
    ...(pod.dnsPolicy === 'None' ? [] : nodeDomains),
    ...searches,
  ];
  return { written, ndots: ndotsOf(pod) };
}

export function ndotsOf(pod: DnsSettings): number | undefined {
  const own = pod.dnsConfig?.options.findLast((option) => option.startsWith('ndots'))?.slice('ndots:'.length);
  const ndots = own ?? (usesClusterDns(pod) ? '5' : '1');
  return /^\d+$/.test(ndots) ? Math.min(Number(ndots), MAX_NDOTS) : undefined;
}

/** Undefined unless it is certain what the pod's resolver will ask next, and that it will ask this server. */
export function searchPathOf(
  pod: Pod,
  clusterDomain: LowerName,
  nodeDomains: readonly string[],
): SearchPath | undefined {
  const usesCluster = usesClusterDns(pod);
  if (pod.hostNetwork || !(usesCluster || pod.dnsPolicy === 'None')) return undefined;
  // musl asks every server at once, and another one may know other names.
  if ((pod.dnsConfig?.nameservers.length ?? 0) > (usesCluster ? 0 : 1)) return undefined;

  const { written, ndots } = writtenSearchOf(pod, clusterDomain, nodeDomains);
  // The root in the middle of a path moves the bare name forward.
  if (written.includes('.') || ndots === undefined) return undefined;
  const domains = searchDomainsOf(written);
  if (domains.length > MAX_DOMAINS || domains.join('').length > MAX_SEARCH_LINE) return undefined;
  return { domains, ndots };
}

/** The server's pod has `dnsPolicy: Default`, so these are the node's, which the kubelet gives every pod. */
export function nodeSearchDomains(): readonly string[] {
  try {
    return readResolvConf('/etc/resolv.conf').search.filter((domain) => domain !== '.');
  } catch {
    return [];
  }
}
