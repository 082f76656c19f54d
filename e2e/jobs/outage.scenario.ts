import { setTimeout as sleep } from 'node:timers/promises';
import type { Scenario } from '../../scenarios/scenario.ts';
import { API_SERVICE_ADDRESS } from '../../test/lab/namespace.ts';
import type { Pod } from '../../test/lab/objects.ts';
import { waitFor } from '../../test/lab/waiting.ts';
import { silent } from '../../test/support/mock-upstream.ts';
import { Cluster, GUEST, isReady, OUTSIDE_ADDRESS, PATIENCE, restartsOf } from '../cluster.ts';
import { KUBE_DNS_ADDRESS } from '../control-plane.ts';
import { say } from '../progress.ts';
import { REGISTRY } from '../setup/images.ts';

const SERVERS = 'k8s-app=kube-dns';
const SAVED_WITHIN = 5000;

export default {
  title:
    "kubeadm's Deployment is killed with the API server down, the upstream silent and the Corefile broken",
  needs: GUEST,
  async run(report): Promise<void> {
    const cluster = await Cluster.start('outage', 'iptables', (early) =>
      early.kubectl('scale deployment/coredns --replicas=1'),
    );
    const lookUp = (name: string): Promise<string> => cluster.client.lookUp(KUBE_DNS_ADDRESS, 'udp', name);
    async function secondsUntil(name: string, outcome: string): Promise<number> {
      const start = performance.now();
      await waitFor(name, async () => (await lookUp(name)) === outcome, { ...PATIENCE, interval: 250 });
      return (performance.now() - start) / 1000;
    }

    await cluster.kubectl(`set image deployment/coredns coredns=${REGISTRY}/truename:0.1.0`);
    await cluster.rolledOut('deployment/coredns');
    say('Breaking the Corefile');
    await cluster.editCorefile((text) => text.replace('forward', 'forwrad'));
    await waitFor(
      'a failed reload',
      async () => (await cluster.kubectl('logs deployment/coredns')).includes('Restart failed'),
      PATIENCE,
    );
    await secondsUntil('recent.example', OUTSIDE_ADDRESS);
    await sleep(SAVED_WITHIN);

    say('The outage');
    const [pod] = (await cluster.pods(SERVERS)) as [Pod];
    const restartApiServer = await cluster.plane.crash();
    cluster.upstream.script = silent;
    await cluster.kill(pod);
    report.note(
      "from the kill until a cluster name is right, with kubelet's part",
      await secondsUntil('kubernetes.default.svc.cluster.local', API_SERVICE_ADDRESS),
      's',
    );
    report.equal(
      'a step of the search path',
      await lookUp('recent.example.default.svc.cluster.local'),
      'NXDOMAIN',
    );
    report.equal('a recent outside name', await lookUp('recent.example'), OUTSIDE_ADDRESS);

    say("The API server's return");
    await restartApiServer();
    await cluster.kubectl('create service clusterip added --clusterip=10.96.7.7 --tcp=80');
    report.atMost(
      'until a new Service is answered',
      await secondsUntil('added.kube-system.svc.cluster.local', '10.96.7.7'),
      15,
      's',
    );
    const isBack = (one: Pod): boolean => isReady(one) && restartsOf(one) > 0;
    const restarted = await waitFor(
      'readiness',
      async () => (await cluster.pods(SERVERS)).find(isBack),
      PATIENCE,
    );
    report.equal('restarts of the pod', restartsOf(restarted), 1);
  },
} satisfies Scenario;
