import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { NetworkNamespace } from '../test/lab/namespace.ts';
import type { Pod } from '../test/lab/objects.ts';
import { CONTROL_PLANE, NAMESPACES, type Need } from '../test/lab/programs.ts';
import { releaseLater } from '../test/lab/resources.ts';
import { waitFor } from '../test/lab/waiting.ts';
import { answering, MockUpstream } from '../test/support/mock-upstream.ts';
import { Client } from './client.ts';
import type { ControlPlane } from './control-plane.ts';
import { KUBE_DNS_ADDRESS, POD_NETWORK, startControlPlane } from './control-plane.ts';
import { Guest } from './guest.ts';
import { joinCluster, type ProxyMode, startRuntime } from './node.ts';
import { say } from './progress.ts';
import { CACHE } from './setup/cache.ts';
import { HOST_ADDRESS, NODE_ADDRESS } from './setup/guest-disk.ts';
import { loadedDisk } from './setup/loaded-disk.ts';

export const GUEST: readonly Need[] = [
  ...CONTROL_PLANE,
  ...NAMESPACES,
  'qemu-system-x86_64',
  'buildah',
  'helm',
];

/** What the node's resolver says of every name. */
export const OUTSIDE_ADDRESS = '192.0.2.1';

export const LINK_LOCAL_ADDRESS = '169.254.20.10';

export const PATIENCE = { timeout: 420_000, interval: 2000 } as const;

export const isReady = (pod: Pod): boolean =>
  pod.metadata?.deletionTimestamp === undefined &&
  (pod.status?.conditions ?? []).some(({ type, status }) => type === 'Ready' && status === 'True');

export const restartsOf = (pod: Pod): number => pod.status?.containerStatuses?.[0]?.restartCount ?? 0;

/** A kubeadm cluster of one node, the guest, with CoreDNS serving and a client pod. */
export class Cluster {
  readonly network: NetworkNamespace;
  readonly guest: Guest;
  readonly plane: ControlPlane;
  /** The node's resolver. */
  readonly upstream: MockUpstream;
  readonly client: Client = new Client();

  private constructor(network: NetworkNamespace, guest: Guest, plane: ControlPlane, upstream: MockUpstream) {
    this.plane = plane;
    this.upstream = upstream;
    this.network = network;
    this.guest = guest;
  }

  /** `prepare` runs before any pod does. At the end, the guest's logs are left in the cache under the job's name. */
  static async start(
    job: string,
    mode: ProxyMode,
    prepare?: (cluster: Cluster) => Promise<unknown>,
  ): Promise<Cluster> {
    const { disk, archive } = await loadedDisk();
    say('Booting the guest');
    const network = await NetworkNamespace.create();
    const guest = await Guest.boot(network, disk, archive);
    await network.ip(`route add ${POD_NETWORK} via ${NODE_ADDRESS}`);
    const upstream = await network.during(() =>
      MockUpstream.start(answering(OUTSIDE_ADDRESS), { host: HOST_ADDRESS, port: 53, record: false }),
    );
    releaseLater(() => upstream.close());

    say('Starting the control plane and containerd');
    const [plane] = await Promise.all([startControlPlane(network), startRuntime(guest)]);
    releaseLater(async () => {
      const logs = join(CACHE, 'logs', job);
      rmSync(logs, { recursive: true, force: true });
      mkdirSync(logs, { recursive: true });
      const events = ['kubectl', 'get', 'events', '--all-namespaces', '--sort-by=.lastTimestamp'];
      // An API server that a job has restarted has ended by now.
      writeFileSync(join(logs, 'events.log'), await network.run(events).catch(String));
      await guest.saveLogs(logs);
      say(`The guest's logs are in ${logs}`);
    });
    say(`Starting kubelet, and kube-proxy in ${mode} mode`);
    const cluster = new Cluster(network, guest, plane, upstream);
    await prepare?.(cluster);
    await joinCluster(guest, plane, mode);
    await cluster.client.start(network);
    await waitFor('every pod', async () => (await cluster.pods()).every(isReady), PATIENCE);
    // kube-proxy may lag behind the pods' readiness.
    const lookUp = (): Promise<string> => cluster.client.lookUp(KUBE_DNS_ADDRESS, 'udp', 'first.example');
    await waitFor('the first answer', async () => (await lookUp()) === OUTSIDE_ADDRESS, PATIENCE);
    return cluster;
  }

  /** In kube-system. The words of `line` are separated by spaces. */
  kubectl(line: string, ...more: readonly string[]): Promise<string> {
    return this.network.run(['kubectl', '--namespace=kube-system', ...line.split(' '), ...more]);
  }

  async apply(manifests: string): Promise<void> {
    await this.network.run(['kubectl', 'apply', '--filename=-'], { input: manifests });
  }

  async pods(selector = ''): Promise<Pod[]> {
    return JSON.parse(await this.kubectl(`get pods --output=json --selector=${selector}`)).items;
  }

  /** Waits until no pod of kube-system is on its way out. */
  async settled(): Promise<void> {
    const isLeaving = (pod: Pod): boolean => pod.metadata?.deletionTimestamp !== undefined;
    await waitFor('old pods to end', async () => !(await this.pods()).some(isLeaving), PATIENCE);
  }

  async rolledOut(workload: string): Promise<void> {
    await this.kubectl(`rollout status ${workload} --timeout=${PATIENCE.timeout}ms`);
    await this.settled();
  }

  async scale(deployment: string, replicas: number): Promise<void> {
    await this.kubectl(`scale deployment/${deployment} --replicas=${replicas}`);
    await this.rolledOut(`deployment/${deployment}`);
  }

  /** Sends SIGKILL to the pod's container, and waits until it has gone, which takes a while in emulation. */
  async kill({ status }: Pod): Promise<void> {
    const id = status?.containerStatuses?.[0]?.containerID?.replace('containerd://', '');
    const tasks = 'ctr --namespace k8s.io tasks';
    await this.guest.run(
      `${tasks} kill --signal KILL ${id}; while ${tasks} list | grep -q '${id}.*RUNNING'; do sleep 0.1; done`,
    );
  }

  /** The image of each of these pods, with a remark on any that is not ready or has been restarted. */
  async imagesOf(selector: string): Promise<string> {
    const describe = (pod: Pod): string =>
      `${pod.spec?.containers[0]?.image?.replace(/.*\/|:.*/g, '')}${isReady(pod) ? '' : ' (not ready)'}${restartsOf(pod) > 0 ? ' (restarted)' : ''}`;
    return (await this.pods(selector)).map(describe).sort().join(', ');
  }

  /** Passes CoreDNS's Corefile through `edit`, as an operator would in `kubectl edit`. */
  async editCorefile(edit: (text: string) => string): Promise<void> {
    const Corefile = edit(await this.kubectl('get configmap coredns --output=jsonpath={.data.Corefile}'));
    await this.kubectl('patch configmap coredns --patch', JSON.stringify({ data: { Corefile } }));
  }

  /** The lines of the node's rules and addresses that match. */
  async tracesOnNode(pattern: RegExp): Promise<string[]> {
    const state = await this.guest.run(
      'iptables-nft-save; iptables-legacy-save; nft list tables; ip -o address',
    );
    return state.split('\n').filter((line) => pattern.test(line));
  }
}
