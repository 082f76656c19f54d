import type { Address } from '../base/address.ts';
import type { Versions } from '../base/versions.ts';
import type { Sink, Snapshot, Source } from '../cluster/feed.ts';
import type { Kind, ObjectsByKind } from '../cluster/kinds.ts';
import { idOf, type ObjectName, type Pod } from '../cluster/objects.ts';

/** One version for them all, since working out a pod's class again costs little. */
export const OWN_PODS_KEY = 'own pods';

/** The pods of this node and no others: a few hundred at most, so they are kept as they arrive. */
export class OwnPods implements Sink {
  readonly #source: Source;
  readonly #versions: Versions;
  #pods = new Map<string, Pod>();
  /** Worked out on demand. An address that several pods claim leads to none. */
  #byAddress: Map<Address, Pod | undefined> | undefined;

  constructor(source: Source, versions: Versions) {
    this.#versions = versions;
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
        this.#changed();
      },
      abandon: () => {},
    };
  }

  upsert<K extends Kind>(_kind: K, pod: ObjectsByKind[K]): void {
    this.#pods.set(idOf(pod), pod as Pod);
    this.#changed();
  }

  remove(_kind: Kind, name: ObjectName): void {
    this.#pods.delete(idOf(name));
    this.#changed();
  }

  heard(): void {}

  skipped(): void {}

  #changed(): void {
    this.#byAddress = undefined;
    this.#versions.bump(OWN_PODS_KEY);
  }
}
