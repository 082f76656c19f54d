import { setTimeout as sleep } from 'node:timers/promises';
import type { Probe } from 'kubernetes-types/core/v1.d.ts';
import type { Cluster } from './cluster.ts';
import { RunningPod } from './kubelet.ts';
import type { SiteNode } from './node-site.ts';
import { type Pod, pod as podObject } from './objects.ts';
import { releaseLater } from './resources.ts';

const POLL = 250;
const RESTART_DELAY = 2000;

/**
 * The scheduler's and the kubelets' part for the pods that the real DaemonSet controller makes: it binds,
 * runs, restarts and ends them, and reports readiness by their own probes, periods and thresholds.
 */
export class PodRunner {
  /** Those that run and have not been told to end, by name. */
  readonly pods = new Map<string, RunningPod>();
  readonly #cluster: Cluster;
  readonly #nodes: readonly SiteNode[];
  readonly #seen = new Set<string>();
  #stopped = false;

  constructor(cluster: Cluster, namespace: string, nodes: readonly SiteNode[]) {
    this.#cluster = cluster;
    this.#nodes = nodes;
    const following = this.#follow(namespace);
    releaseLater(() => {
      this.#stopped = true;
      return following;
    });
  }

  async #follow(namespace: string): Promise<void> {
    for (; !this.#stopped; await sleep(POLL)) {
      for (const object of await this.#cluster.api.list(podObject(namespace, '', []))) {
        const { name = '', ownerReferences, deletionTimestamp } = object.metadata ?? {};
        if (ownerReferences?.[0]?.kind !== 'DaemonSet') continue;
        if (!this.#seen.has(name)) await this.#start(name, object);
        const pod = this.pods.get(name);
        if (!deletionTimestamp || !pod) continue;
        this.pods.delete(name);
        void this.#unlessStopped(pod.container.stop('SIGTERM').then(() => this.#cluster.api.delete(object)));
      }
    }
  }

  async #start(name: string, object: Pod): Promise<void> {
    const { api } = this.#cluster;
    this.#seen.add(name);
    // The controller names the node in the pod's affinity.
    const affinity = JSON.stringify(object.spec?.affinity);
    const node = this.#nodes.find((one) => affinity.includes(`"${one.name}"`)) as SiteNode;
    const binding = { metadata: { name }, target: { name: node.name } };
    await api.request(
      'POST',
      `/api/v1/namespaces/${object.metadata?.namespace}/pods/${name}/binding`,
      binding,
    );
    const pod = await RunningPod.run(this.#cluster, node, await api.get(object));
    this.pods.set(name, pod);
    void this.#unlessStopped(this.#supervise(pod, () => this.pods.has(name) && !this.#stopped));
  }

  async #supervise(pod: RunningPod, isWanted: () => boolean): Promise<void> {
    const { startupProbe, readinessProbe } = pod.object.spec?.containers[0] ?? {};
    const lives = (): boolean => isWanted() && pod.container.monitor.isRunning;
    /** Waits for `times` results of this kind in a row. False if the container ends first. */
    const until = async (probe: Probe | undefined, result: boolean, times: number): Promise<boolean> => {
      for (let run = 0; lives(); await sleep(probe ? (probe.periodSeconds ?? 10) * 1000 : POLL)) {
        const limit = sleep(probe ? (probe.timeoutSeconds ?? 1) * 1000 : 0, false);
        run = (await Promise.race([pod.passes(probe).catch(() => false), limit])) === result ? run + 1 : 0;
        if (run === times) return true;
      }
      return false;
    };
    while (isWanted()) {
      await until(startupProbe, true, 1);
      while (await until(readinessProbe, true, 1)) {
        await this.#cluster.api.setReady(pod.object, true);
        await until(readinessProbe, false, readinessProbe?.failureThreshold ?? 3);
        if (isWanted()) await this.#cluster.api.setReady(pod.object, false);
      }
      await sleep(RESTART_DELAY);
      if (isWanted()) await pod.startContainer();
    }
  }

  async #unlessStopped(work: Promise<unknown>): Promise<void> {
    await work.catch((error) => {
      if (!this.#stopped) throw error;
    });
  }
}
