import { type ClusterObject, hashText, idOf, type ObjectName } from '../cluster/objects.ts';
import type { Position } from './protocol.ts';

/** Most changes to a pod leave what is kept of it alone. They reach no node, so its version must not count. */
function contentOf(object: ClusterObject): string {
  return JSON.stringify('hostNetwork' in object ? { ...object, version: '' } : object);
}

/** Of the content, since a restored etcd gives out the same versions again. */
function digestOf(object: ClusterObject | undefined): number {
  return object ? hashText(contentOf(object)) : 0;
}

/** Every object of one kind at one resource version. Relay and node each keep one, and compare digests. */
export class Mirror {
  version = '';
  #digest = 0;
  #objects = new Map<string, ClusterObject>();

  get position(): Position {
    return { version: this.version, digest: this.#digest };
  }

  get(name: ObjectName): ClusterObject | undefined {
    return this.#objects.get(idOf(name));
  }

  values(): Iterable<ClusterObject> {
    return this.#objects.values();
  }

  put(object: ClusterObject): void {
    this.#digest ^= digestOf(this.get(object)) ^ digestOf(object);
    this.#objects.set(idOf(object), object);
  }

  remove(name: ObjectName): void {
    this.#digest ^= digestOf(this.get(name));
    this.#objects.delete(idOf(name));
  }

  /** The object that is held, if it equals this one. Reusing it keeps a second copy out of memory. */
  heldEqual(object: ClusterObject): ClusterObject | undefined {
    const held = this.get(object);
    return held && contentOf(held) === contentOf(object) ? held : undefined;
  }

  copy(): Mirror {
    const copy = new Mirror();
    copy.#digest = this.#digest;
    copy.#objects = new Map(this.#objects);
    return copy;
  }
}
