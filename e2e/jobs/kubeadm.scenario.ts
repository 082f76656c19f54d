import type { Scenario } from '../../scenarios/scenario.ts';
import { waitFor } from '../../test/lab/waiting.ts';
import { Cluster, GUEST, PATIENCE } from '../cluster.ts';
import { Operator } from '../operator.ts';
import { Steps } from '../steps.ts';

const ADDED = { name: 'added.example', address: '192.0.2.77' };

export default {
  title: "kubeadm's Deployment is swapped, edited and rolled back, by the guide's commands",
  needs: GUEST,
  async run(report): Promise<void> {
    const cluster = await Cluster.start('kubeadm', 'iptables');
    const steps = new Steps(cluster, report);

    const expectImage = async (image: string): Promise<void> => {
      await cluster.rolledOut('deployment/coredns');
      report.equal('  behind kube-dns', await cluster.imagesOf('k8s-app=kube-dns'), `${image}, ${image}`);
    };

    const editConfigMap = async (): Promise<void> => {
      const hosts = `hosts {\n ${ADDED.address} ${ADDED.name}\n fallthrough\n }\n`;
      await cluster.editCorefile((text) => text.replace('prometheus', `${hosts}prometheus`));
      for (const { status } of await cluster.pods('k8s-app=kube-dns')) {
        const lookUp = (): Promise<string> => cluster.client.lookUp(status?.podIP ?? '', 'udp', ADDED.name);
        await waitFor('the edit to be served', async () => (await lookUp()) === ADDED.address, PATIENCE);
      }
      await expectImage('truename');
    };

    await new Operator(cluster, report).follow('docs/migrate-from-coredns.md', steps, {
      Switch: {
        check: () => expectImage('truename'),
        next: () => steps.run('Edit the ConfigMap', editConfigMap),
      },
      'way back': { check: () => expectImage('coredns') },
    });
  },
} satisfies Scenario;
