import type { Kind } from '../kinds.ts';
import { type ClusterObject, idOf, type ObjectName } from '../objects.ts';
import type { Changes, Collection, Follower } from './collection.ts';

const contentOf = (object: ClusterObject): string => JSON.stringify({ ...object, version: '' });

/** The objects of a kind that needs no index of its own. */
export class ObjectTable<T extends ClusterObject = ClusterObject> implements Collection<T> {
  /** The version key that changes with any object. */
  readonly key: string;
  /** Grows with every change, so that an index made from the objects can tell that it is out of date. */
  revision = 0;
  readonly followers: Follower<T>[] = [];
  readonly #changes: Changes;
  readonly #entries = new Map<string, { readonly object: T; round: number }>();
  #round = 0;

  constructor(kind: Kind, changes: Changes) {
    this.key = `(${kind})`;
    this.#changes = changes;
  }

  get size(): number {
    return this.#entries.size;
  }

  /** An object's key in this table, and its version key. Without a namespace, that is its name. */
  keyOf(name: ObjectName): string {
    return name.namespace ? [idOf(name), this.key].join('') : name.name;
  }

  has(key: string): boolean {
    return this.#entries.has(key);
  }

  get(key: string): T | undefined {
    return this.#entries.get(key)?.object;
  }

  *values(): Iterable<T> {
    for (const { object } of this.#entries.values()) yield object;
  }

  put(object: T): void {
    if (this.touch(object)) return;
    const key = this.keyOf(object);
    const before = this.get(key);
    this.#entries.set(key, { object, round: this.#round });
    this.#changed(key, before, object);
  }

  touch(object: T): boolean {
    const entry = this.#entries.get(this.keyOf(object));
    if (entry) entry.round = this.#round;
    return entry !== undefined && contentOf(entry.object) === contentOf(object);
  }

  remove(name: ObjectName): number {
    const key = this.keyOf(name);
    const before = this.get(key);
    if (this.#entries.delete(key)) this.#changed(key, before, undefined);
    return 1;
  }

  beginRound(): void {
    this.#round++;
  }

  *unseen(): Iterable<ObjectName> {
    for (const { object, round } of this.#entries.values()) if (round !== this.#round) yield object;
  }

  costOf(): number {
    return 1;
  }

  #changed(key: string, before: T | undefined, after: T | undefined): void {
    for (const follow of this.followers) follow(before, after);
    this.revision++;
    this.#changes.bump(key);
    this.#changes.bump(this.key);
  }
}
