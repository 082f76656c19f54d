import type { Scenario } from '../../scenarios/scenario.ts';
import { Cluster, GUEST } from '../cluster.ts';
import { fenceWith } from '../manual.ts';
import { Operator } from '../operator.ts';
import { HOST_ADDRESS } from '../setup/guest-disk.ts';
import { IMAGE } from '../setup/images.ts';
import { Steps } from '../steps.ts';

const GUIDE = 'docs/migrate-from-kube-dns.md';

/** kube-dns's objects by name, with CoreDNS in the pods and an autoscaler that does nothing. */
async function standInForKubeDns(cluster: Cluster): Promise<void> {
  const { apiVersion, kind, spec } = JSON.parse(
    await cluster.kubectl('get deployment coredns --output=json'),
  );
  await cluster.kubectl('delete deployment coredns');
  await cluster.apply(
    JSON.stringify({ apiVersion, kind, metadata: { namespace: 'kube-system', name: 'kube-dns' }, spec }),
  );
  await cluster.kubectl('create configmap kube-dns');
  await cluster.kubectl(`create deployment kube-dns-autoscaler --image=${IMAGE.pause}`);
}

export default {
  title: "The commands of kube-dns's guide, with CoreDNS standing in for kube-dns",
  needs: GUEST,
  async run(report): Promise<void> {
    const cluster = await Cluster.start('kube-dns', 'iptables', standInForKubeDns);
    const operator = new Operator(cluster, report);
    // The example's upstreams become the only one that there is.
    operator.save(
      'Corefile',
      fenceWith(GUIDE, 'corefile', 'forward').replace(/forward \. .*/g, `forward . ${HOST_ADDRESS}`),
    );

    const expectImage = async (image: string): Promise<void> => {
      await cluster.rolledOut('deployment/kube-dns');
      report.equal('  behind kube-dns', await cluster.imagesOf('k8s-app=kube-dns'), `${image}, ${image}`);
    };
    await operator.follow(GUIDE, new Steps(cluster, report), {
      Switch: { check: () => expectImage('truename') },
      'way back': { check: () => expectImage('coredns') },
    });
  },
} satisfies Scenario;
