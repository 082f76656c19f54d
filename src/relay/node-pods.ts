import type { Snapshot } from '../cluster/feed.ts';
import { idOf, type ObjectName, type Pod } from '../cluster/objects.ts';

export interface PodsOfNode {
  readonly pods: Set<Pod>;
}

function isSame(old: Pod | undefined, pod: Pod): boolean {
  return old !== undefined && JSON.stringify({ ...old, version: pod.version }) === JSON.stringify(pod);
}

/** The cluster's pods by node. Most changes to a pod leave what is kept of it alone, and reach no node. */
export class NodePods {
  readonly #byId = new Map<string, Pod>();
  readonly #byNode = new Map<string, PodsOfNode>();

  /** The same object until a pod of that node changes. */
  of(node: string): PodsOfNode | undefined {
    return this.#byNode.get(node);
  }

  values(): Iterable<Pod> {
    return this.#byId.values();
  }

  /** Tells whether anything changed. */
  put(pod: Pod): boolean {
    if (isSame(this.#byId.get(idOf(pod)), pod)) return false;
    const removed = this.remove(pod);
    if (!pod.node || pod.addresses.length === 0) return removed;
    this.#byId.set(idOf(pod), pod);
    this.#byNode.set(pod.node, { pods: (this.of(pod.node)?.pods ?? new Set<Pod>()).add(pod) });
    return true;
  }

  remove(name: ObjectName): boolean {
    const pod = this.#byId.get(idOf(name));
    if (!pod) return false;
    this.#byId.delete(idOf(name));
    const { pods } = this.of(pod.node) as PodsOfNode;
    pods.delete(pod);
    if (pods.size > 0) this.#byNode.set(pod.node, { pods });
    else this.#byNode.delete(pod.node);
    return true;
  }

  beginSnapshot(committed: () => void): Snapshot<Pod> {
    const unseen = new Set(this.#byId.values());
    const changed: Pod[] = [];
    // Until there are pods, no node is being served, and the work can be spread over the list.
    const isFirst = unseen.size === 0;
    return {
      add: (pod) => {
        const old = this.#byId.get(idOf(pod));
        if (isFirst) this.put(pod);
        else if (isSame(old, pod)) unseen.delete(old as Pod);
        else changed.push(pod);
      },
      commit: async () => {
        for (const pod of unseen) this.remove(pod);
        for (const pod of changed) this.put(pod);
        committed();
      },
      abandon: () => {},
    };
  }
}
