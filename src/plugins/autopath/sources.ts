import { messageOf } from '../../base/errors.ts';
import { WATCHES_PODS } from '../../chain/capabilities.ts';
import type { Classifier } from '../../chain/client-class.ts';
import { type Block, type Host, locate } from '../../chain/plugin.ts';
import { searchDomainsOf } from '../../chain/search-path.ts';
import type { Trail } from '../../chain/trail.ts';
import { partsOf } from '../../cluster/names/name-parts.ts';
import { nodeSearchDomains, usesClusterDns, writtenSearchOf } from '../../cluster/names/pod-search-path.ts';
import type { Pod } from '../../cluster/objects.ts';
import { CLUSTER_VIEW, type ClusterView } from '../../cluster/view.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import { quoted } from '../../corefile/problems.ts';
import { MAX_RESOLV_CONF_BYTES, parseResolvConf } from '../../net/resolv-conf.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';

/** The search domains of the client that asks for `name`. Undefined where they are unknown or cannot matter. */
export type SearchSource = (name: LowerName, trail: Trail) => readonly LowerName[] | undefined;

/** A host-network pod shares its address with every process of its node. */
const searchesCluster = (pod: Pod): boolean => !pod.hostNetwork && usesClusterDns(pod);

function podSource(view: ClusterView, nodeDomains: readonly string[]): SearchSource {
  /** A pod's namespace and its own search domains, none of which has a space. */
  const bySearchPath: Classifier<string> = ({ address }, reader) => {
    const pod = view.podAt(address, reader);
    return pod && searchesCluster(pod) ? [pod.namespace, ...(pod.dnsConfig?.searches ?? [])].join(' ') : '';
  };
  return (name, trail) => {
    const zone = closestZone(name, view.zones);
    if (zone === undefined) return undefined;
    // A name that no pod would ask first gets one reply for all clients.
    const { kind, namespace, object } = partsOf(name, zone);
    if (kind !== 'svc' || object === '' || !view.hasNamespace(namespace, trail)) return undefined;
    const [home, ...searches] = trail.classify(bySearchPath).split(' ');
    if (home !== namespace) {
      trail.explain?.(
        'autopath',
        `the client is not known as a pod whose search path begins in ${namespace}`,
      );
      return undefined;
    }
    const dnsConfig = { searches, nameservers: [], options: [] };
    const pod = { namespace, hostNetwork: false, dnsPolicy: 'ClusterFirst', dnsConfig };
    // The root stands for the bare name, with which the walk ends. Later domains are left to the pod.
    const written = [...writtenSearchOf(pod, zone, nodeDomains).written, '.'];
    return searchDomainsOf(written.slice(0, written.indexOf('.')));
  };
}

function readPodSource(directive: Directive, block: Block): (host: Host) => SearchSource | undefined {
  block.whenConfigured(() => {
    if (block.facts(WATCHES_PODS).includes(true)) return;
    const remedy = 'add "pods verified" to "kubernetes" in this block';
    block.warn(directive, 'it has no effect while pods are not watched', remedy);
  });
  const nodeDomains = nodeSearchDomains();
  return (host) => {
    const [view] = host.provided(CLUSTER_VIEW);
    return view?.watchesPods ? podSource(view, nodeDomains) : undefined;
  };
}

/** `text` is `@kubernetes` or the path of a resolv.conf. */
export async function readSource(
  directive: Directive,
  text: string,
  block: Block,
): Promise<(host: Host) => SearchSource | undefined> {
  if (text === '@kubernetes') return readPodSource(directive, block);
  if (text.startsWith('@')) {
    block.warn(
      directive,
      `it has no effect with ${quoted(text)}`,
      'give @kubernetes or the path of a resolv.conf',
    );
    return () => undefined;
  }
  try {
    const path = locate(text, block);
    const { search } = await block.files.load(path, (read) =>
      parseResolvConf(read(path, MAX_RESOLV_CONF_BYTES)),
    );
    const domains = searchDomainsOf(search);
    if (domains.length === 0)
      block.warn(directive, `${text} has no search domain`, 'add a "search" line to it');
    return () => () => domains;
  } catch (error) {
    throw new CorefileError(
      directive,
      messageOf(error),
      'end the line with @kubernetes or the path of a resolv.conf',
    );
  }
}
