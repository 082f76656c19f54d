import type { Address } from '../base/address.ts';
import type { Sink, Snapshot, Source } from '../cluster/feed.ts';
import { idOf, type Kind, type ObjectName, type ObjectsByKind, type Pod } from '../cluster/objects.ts';

/** The pods of this node and no others: a few hundred at most, so they are kept as they arrive. */
export class OwnPods implements Sink {
  readonly #source: Source;
  #pods = new Map<string, Pod>();
  /** Worked out on demand. An address that several pods claim leads to none. */
  #byAddress: Map<Address, Pod | undefined> | undefined;

  constructor(source: Source) {
    this.#source = source;
    // The relay takes the node's name from the token, whatever is asked for.
    const selectors = { labelSelector: '', namespaceSelector: '', podsOnNode: 'this node' };
    source.start({ kinds: ['pods'], podLabels: false, ...selectors }, this);
  }

  at(address: Address): Pod | undefined {
    if (!this.#byAddress) {
      this.#byAddress = new Map();
      for (const pod of this.#pods.values()) {
        for (const own of pod.addresses) this.#byAddress.set(own, this.#byAddress.has(own) ? undefined : pod);
      }
    }
    return this.#byAddress.get(address);
  }

  close(): void | Promise<void> {
    return this.#source.close();
  }

  beginSnapshot<K extends Kind>(): Snapshot<ObjectsByKind[K]> {
    const pods = new Map<string, Pod>();
    return {
      add: (pod) => void pods.set(idOf(pod), pod as Pod),
      commit: async () => {
        this.#pods = pods;
        this.#byAddress = undefined;
      },
      abandon: () => {},
    };
  }

  upsert<K extends Kind>(_kind: K, pod: ObjectsByKind[K]): void {
    this.#pods.set(idOf(pod), pod as Pod);
    this.#byAddress = undefined;
  }

  remove(_kind: Kind, name: ObjectName): void {
    this.#pods.delete(idOf(name));
    this.#byAddress = undefined;
  }

  heard(): void {}

  skipped(): void {}
}
