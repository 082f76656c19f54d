import type { ClusterObject, ObjectName } from '../objects.ts';
import type { Changes, Collection } from './collection.ts';

export class NamespaceTable implements Collection<ClusterObject> {
  readonly #changes: Changes;
  /** The round in which each was last seen. */
  readonly #rounds = new Map<string, number>();
  #round = 0;

  constructor(changes: Changes) {
    this.#changes = changes;
  }

  get size(): number {
    return this.#rounds.size;
  }

  has(name: string): boolean {
    return this.#rounds.has(name);
  }

  put({ name }: ObjectName): void {
    if (!this.has(name)) this.#changes.bump(name);
    this.#rounds.set(name, this.#round);
  }

  touch(namespace: ObjectName): boolean {
    if (!this.has(namespace.name)) return false;
    this.put(namespace);
    return true;
  }

  remove({ name }: ObjectName): number {
    if (this.#rounds.delete(name)) this.#changes.bump(name);
    return 1;
  }

  beginRound(): void {
    this.#round++;
  }

  *unseen(): Iterable<ObjectName> {
    for (const [name, round] of this.#rounds) if (round !== this.#round) yield { namespace: '', name };
  }

  costOf(): number {
    return 1;
  }
}
