import { readFileSync } from 'node:fs';
import type { Scenario } from '../../scenarios/scenario.ts';
import { waitFor } from '../../test/lab/waiting.ts';
import { Cluster, GUEST, LINK_LOCAL_ADDRESS, PATIENCE } from '../cluster.ts';
import { KUBE_DNS_ADDRESS } from '../control-plane.ts';
import { Operator } from '../operator.ts';
import { IMAGE } from '../setup/images.ts';
import { Steps } from '../steps.ts';

const { TRUENAME_NODE_CACHE, TRUENAME_NODE_CACHE_MANIFEST } = process.env;
const DAEMON_SET = 'daemonset/node-local-dns';
/** node-cache leaves the link-local address silent whenever its pod is replaced, by itself as by another. */
const GAP = Number.POSITIVE_INFINITY;

/** Filled in as Kubernetes's documentation says for kube-proxy's iptables mode. */
function stockManifest(): string {
  if (!TRUENAME_NODE_CACHE || !TRUENAME_NODE_CACHE_MANIFEST) {
    throw new Error(
      'set TRUENAME_NODE_CACHE to node-cache, and TRUENAME_NODE_CACHE_MANIFEST to nodelocaldns.yaml',
    );
  }
  return readFileSync(TRUENAME_NODE_CACHE_MANIFEST, 'utf8')
    .replaceAll('__PILLAR__LOCAL__DNS__', LINK_LOCAL_ADDRESS)
    .replaceAll('__PILLAR__DNS__DOMAIN__', 'cluster.local')
    .replaceAll('__PILLAR__DNS__SERVER__', KUBE_DNS_ADDRESS)
    .replace(/image: .*/, `image: ${IMAGE.nodeCache}`);
}

export default {
  title: "The stock NodeLocal DNSCache manifest, there and back by the guide's commands",
  needs: GUEST,
  onlyWhenNamed: !TRUENAME_NODE_CACHE,
  async run(report): Promise<void> {
    const manifest = stockManifest();
    const cluster = await Cluster.start('nodelocal', 'iptables', async (empty) => {
      // The guide's comparison replays the central servers' log.
      await empty.editCorefile((text) => text.replace('errors', 'errors\n    log'));
      await empty.apply(manifest);
    });
    const steps = new Steps(cluster, report);

    /** The stock pod has no readiness probe, so only its health port tells that it serves. */
    const expectServing = async (image: string): Promise<void> => {
      const health = `busybox wget -q -T 5 -O - http://${LINK_LOCAL_ADDRESS}:8080/health`;
      await waitFor('a healthy pod', () => cluster.guest.run(health), PATIENCE);
      report.equal('  on the node', await cluster.imagesOf('k8s-app=node-local-dns'), image);
    };

    const expectRolledOut = async (image: string): Promise<void> => {
      await cluster.rolledOut(DAEMON_SET);
      await expectServing(image);
    };

    await expectRolledOut('node-cache');
    steps.servers = [LINK_LOCAL_ADDRESS, KUBE_DNS_ADDRESS];

    const restart = async (image: string): Promise<void> => {
      await cluster.kubectl(`rollout restart ${DAEMON_SET}`);
      await expectRolledOut(image);
    };
    await steps.run('For comparison, a rollout of node-cache', () => restart('node-cache'), GAP);
    await new Operator(cluster, report).follow('docs/migrate-from-nodelocal-dnscache.md', steps, {
      'Switch one node': { check: () => expectServing('truename-node'), mayLose: GAP },
      'switch the rest': {
        next: () => steps.run('A rollout of truename', () => restart('truename-node')),
      },
      'way back': { check: () => expectRolledOut('node-cache') },
    });
    await steps.run('Afterwards', async () => {
      const traces = await cluster.tracesOnNode(/TRUENAME-/);
      report.equal('  iptables rules left on the node', traces.join('\n') || 'none', 'none');
    });
  },
} satisfies Scenario;
