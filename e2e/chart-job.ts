import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import type { Report, Scenario } from '../scenarios/scenario.ts';
import { kubeadmCorefile } from '../test/lab/dns-pod.ts';
import type { Pod } from '../test/lab/objects.ts';
import { range, waitFor } from '../test/lab/waiting.ts';
import { PROTOCOLS } from './client.ts';
import { Cluster, GUEST, isReady, LINK_LOCAL_ADDRESS, PATIENCE, restartsOf } from './cluster.ts';
import { KUBE_DNS_ADDRESS } from './control-plane.ts';
import { fenceWith } from './manual.ts';
import type { ProxyMode } from './node.ts';
import { Operator } from './operator.ts';
import { say } from './progress.ts';
import { NODE_ADDRESS } from './setup/guest-disk.ts';
import { REGISTRY } from './setup/images.ts';
import { LOOKUPS_PER_SECOND, Steps } from './steps.ts';

const DAEMON_SET = 'daemonset/truename-node';
const NODE_PODS = 'app.kubernetes.io/component=node';
/** Only these names are logged, so the central servers' logs show who asked for them. */
const LOGGED_ZONE = 'pod.cluster.local';
const withLog = (corefile: string): string => corefile.replace('errors', `errors\n    log ${LOGGED_ZONE}`);
/** How long a bad state is held, which is a round of every probe and repair. */
const HOLD = 30_000;

/** The chart's `daemonset` shape, with its relay and CoreDNS behind kube-dns as the central servers. */
class ChartJob {
  readonly #cluster: Cluster;
  readonly #report: Report;
  readonly #steps: Steps;
  readonly #operator: Operator;
  readonly #localIPs: readonly string[];
  #rounds = 0;

  constructor(cluster: Cluster, report: Report, mode: ProxyMode) {
    this.#cluster = cluster;
    this.#report = report;
    this.#steps = new Steps(cluster, report);
    this.#operator = new Operator(cluster, report);
    this.#localIPs = mode === 'ipvs' ? [LINK_LOCAL_ADDRESS] : [LINK_LOCAL_ADDRESS, KUBE_DNS_ADDRESS];
  }

  async run(rollouts: number): Promise<void> {
    const steps = this.#steps;
    await steps.run('Install', () => this.#install());
    for (const index of range(rollouts))
      await steps.run(`Healthy rollout ${index + 1}`, () => this.#rollOut());
    await steps.run('Broken rollout, and back', () => this.#rollOutBroken());
    // Queries that the process had read are lost with it.
    await steps.run('SIGKILL', () => this.#kill(), LOOKUPS_PER_SECOND);
    await steps.run('Restart with the relays down', () => this.#restartWithoutRelays());
    steps.servers = [KUBE_DNS_ADDRESS];
    await steps.run('Uninstall', () => this.#uninstall());
  }

  async #install(): Promise<void> {
    const { service, server } = parse(fenceWith('chart/README.md', 'yaml', 'name: kube-dns'));
    const values = {
      shape: 'daemonset',
      image: { repository: `${REGISTRY}/truename` },
      nodeImage: { repository: `${REGISTRY}/truename-node` },
      corefile: withLog(kubeadmCorefile()),
      service,
      relay: { podLabels: server.podLabels, replicas: 1 },
      node: { localIPs: this.#localIPs },
    };
    this.#operator.save('values.json', JSON.stringify(values));
    await this.#operator.type('helm install truename ./chart -n kube-system --values values.json');
    await this.#cluster.rolledOut(DAEMON_SET);
    this.#steps.servers = [LINK_LOCAL_ADDRESS, NODE_ADDRESS, KUBE_DNS_ADDRESS];
    await this.#expectAnswersFrom('node');
  }

  async #kill(): Promise<void> {
    const before = await this.#nodePod();
    await this.#cluster.kill(before);
    await this.#expectAnswersFrom('central server');
    await this.#nodePod((pod) => restartsOf(pod) > restartsOf(before) && isReady(pod));
    await this.#expectAnswersFrom('node');
  }

  async #restartWithoutRelays(): Promise<void> {
    await this.#cluster.scale('truename-relay', 0);
    try {
      await this.#cluster.kubectl(`delete pod --selector=${NODE_PODS}`);
      await this.#holdWith(() => true);
      await this.#expectAnswersFrom('central server');
    } finally {
      await this.#cluster.scale('truename-relay', 1);
    }
    this.#report.equal('  restarts of the pod that waited', restartsOf(await this.#nodePod(isReady)), 0);
    await this.#expectAnswersFrom('node');
  }

  async #rollOut(): Promise<void> {
    const before = await this.#nodePod();
    await this.#cluster.kubectl(`rollout restart ${DAEMON_SET}`);
    await this.#cluster.rolledOut(DAEMON_SET);
    const pods = await this.#cluster.pods(NODE_PODS);
    const isSound = (pod: Pod): boolean => !isSame(pod, before) && isReady(pod) && restartsOf(pod) === 0;
    this.#report.equal(
      '  only a new pod is left, ready and never restarted',
      pods.map(isSound).join(),
      'true',
    );
    await this.#expectAnswersFrom('node');
  }

  async #rollOutBroken(): Promise<void> {
    const before = await this.#nodePod();
    const expectOldPod = async (label: string): Promise<void> => {
      const ready = (await this.#cluster.pods(NODE_PODS)).filter(isReady);
      this.#report.equal(label, ready.map((pod) => isSame(pod, before)).join(), 'true');
      await this.#expectAnswersFrom('node');
    };
    await this.#operator.type(
      'helm upgrade truename ./chart -n kube-system --reuse-values --set node.extraArgs={--relay-server-name=wrong.example}',
    );
    await this.#holdWith((pod) => !isSame(pod, before));
    await expectOldPod('  only the old pod is ready beside the broken one');
    await this.#operator.type('helm rollback truename -n kube-system');
    await this.#cluster.rolledOut(DAEMON_SET);
    await expectOldPod('  the old pod is ready after the rollback');
  }

  async #uninstall(): Promise<void> {
    await this.#operator.type('helm uninstall truename -n kube-system');
    const left = (): Promise<Pod[]> => this.#cluster.pods('app.kubernetes.io/name=truename');
    await waitFor('the pods to end', async () => (await left()).length === 0, PATIENCE);
    const traces = await this.#cluster.tracesOnNode(/truename|nodelocaldns/i);
    this.#report.equal('  rules and addresses left on the node', traces.join('\n') || 'none', 'none');
  }

  #nodePod(accepts: (pod: Pod) => boolean = () => true): Promise<Pod> {
    return waitFor(
      "the node's pod",
      async () => (await this.#cluster.pods(NODE_PODS)).find(accepts),
      PATIENCE,
    );
  }

  /** Waits until a pod of the node has complained about its relay, and then for `HOLD`. */
  async #holdWith(accepts: (pod: Pod) => boolean): Promise<void> {
    const { metadata } = await this.#nodePod(accepts);
    const complains = async (): Promise<boolean> =>
      /WARNING.*relay/.test(await this.#cluster.kubectl(`logs ${metadata?.name}`));
    await waitFor('a complaint about the relay', complains, { ...PATIENCE, interval: 8000 });
    await sleep(HOLD);
  }

  /** Asks each of the node's addresses over UDP and TCP, and reads in the central servers' logs who answered. */
  async #expectAnswersFrom(who: 'node' | 'central server'): Promise<void> {
    const { client } = this.#cluster;
    const address = `10.9.9.${++this.#rounds}`;
    const name = `${address.replaceAll('.', '-')}.default.${LOGGED_ZONE}`;
    const lookUps = [...this.#localIPs, NODE_ADDRESS].flatMap((server) =>
      PROTOCOLS.map((protocol) => client.lookUp(server, protocol, name)),
    );
    const outcomes = await Promise.all(lookUps);
    const right = outcomes.filter((outcome) => outcome === address).length;
    // The log passes through the container runtime first.
    await sleep(2000);
    const log = await this.#cluster.kubectl('logs --selector=k8s-app=kube-dns --tail=50');
    const seen = log.split('\n').filter((line) => line.includes(` IN ${name}`));
    const [label, count] =
      who === 'node'
        ? ['answered on the node', right - seen.length]
        : [
            "answered centrally, from the pod's own address",
            Math.min(right, seen.filter((line) => line.includes(` ${client.address}:`)).length),
          ];
    if (count !== lookUps.length) say(`  not all ${label}: ${outcomes.join(', ')}\n${seen.join('\n')}`);
    this.#report.equal(`  test lookups ${label}`, count, lookUps.length);
  }
}

const isSame = (one: Pod, other: Pod): boolean => one.metadata?.uid === other.metadata?.uid;

/** One replica of each kind spares the guest's CPU. */
async function prepare(cluster: Cluster): Promise<void> {
  await cluster.editCorefile(withLog);
  await cluster.kubectl('scale deployment/coredns --replicas=1');
}

export function chartJob(mode: ProxyMode, rollouts: number): Scenario {
  return {
    title: `The chart under kube-proxy's ${mode} mode, from install to uninstall`,
    needs: GUEST,
    run: async (report) =>
      new ChartJob(await Cluster.start(`chart-${mode}`, mode, prepare), report, mode).run(rollouts),
  };
}
