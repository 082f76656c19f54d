import type { Host } from '../chain/plugin.ts';
import { CLUSTER_SOURCE } from '../cluster/feed.ts';
import { CLUSTER_VIEW, NODE_PODS } from '../cluster/view.ts';
import { readResolvConf } from '../net/resolv-conf.ts';
import { OwnPods } from './own-pods.ts';
import { searchCompletion } from './search-completion.ts';

/** Adds search-path completion to a block, if it serves the cluster's names or, with `handsOver`, the central Corefile does. */
export async function startSearchCompletion(host: Host, handsOver: boolean): Promise<void> {
  const [relay] = host.provided(CLUSTER_SOURCE, 'server');
  if (!relay) return;
  // The server's pod has `dnsPolicy: Default`, so its resolv.conf is the one that kubelet starts from.
  const nodeDomains = readResolvConf('/etc/resolv.conf').search;
  const pods = await host.share(
    'own pods',
    async (runtime) => new OwnPods(await relay.open(runtime), runtime.versions),
  );
  host.provide(NODE_PODS, pods);
  // A search is completed for the name as the client wrote it.
  host.use((next) => {
    const [view] = host.provided(CLUSTER_VIEW, handsOver ? 'server' : 'block');
    return view
      ? searchCompletion(host, { view, nodeDomains, podAt: (address) => pods.at(address) })(next)
      : next;
  }, 'rewrite');
}
