import { formatAddress } from '../base/address.ts';
import { searchDomainsOf } from '../chain/search-path.ts';
import { nodeSearchDomains, usesClusterDns, writtenSearchOf } from '../cluster/names/pod-search-path.ts';
import { CLUSTER_VIEW } from '../cluster/view.ts';
import type { Server } from '../server/server.ts';
import { type LowerName, labelsOf, parseLowerName } from '../wire/name.ts';
import type { AskingClient } from './pods.ts';
import type { SearchReport } from './reports.ts';

const WATCHING =
  'Pods behind no Service are known only with "pods verified", or on their node if its relay may list pods';

/** The search path of the pod at `from`, or of an ordinary pod in `namespace`. */
export function searchOf(
  server: Server,
  from: AskingClient | undefined,
  namespace: string | undefined,
): SearchReport {
  const [view] = server.provided(CLUSTER_VIEW);
  if (!view) throw new Error('--search needs the cluster\'s domain, and the Corefile has no "kubernetes"');
  const pod = namespace ? undefined : from?.pod;
  const home = namespace ?? (from ? from.name?.namespace : 'default');
  if (home === undefined) {
    const { address, problem } = from as AskingClient;
    throw new Error(
      `no single pod is known at ${formatAddress(address)}; name its namespace with --namespace. ${WATCHING}${problem ? ` (${problem})` : ''}`,
    );
  }
  const settings = pod ?? { namespace: home, hostNetwork: false, dnsPolicy: 'ClusterFirst', dnsConfig: null };
  const { written, ndots = 1 } = writtenSearchOf(settings, view.primaryZone, nodeSearchDomains());
  const aside = usesClusterDns(settings) ? '' : ', so it may not ask this server at all';
  const basis = pod
    ? `the pod has dnsPolicy ${pod.dnsPolicy}${pod.hostNetwork ? " on the host's network" : ''}${aside}`
    : `as for a pod in the namespace ${home} without a dnsConfig`;
  return { domains: searchDomainsOf(written), ndots, basis };
}

/** The names that a resolver tries for `text`, in the order of resolv.conf(5). */
export function namesToTry(text: string, name: LowerName, { domains, ndots }: SearchReport): LowerName[] {
  if (text.endsWith('.')) return [name];
  const searched = domains.flatMap((domain) => parseLowerName(name + domain) ?? []);
  return labelsOf(name).length > ndots ? [name, ...searched] : [...searched, name];
}
