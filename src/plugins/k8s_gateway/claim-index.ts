import type { Versions } from '../../base/versions.ts';
import type { ObjectName } from '../../cluster/objects.ts';
import type { Follower } from '../../cluster/store/collection.ts';
import { type LowerName, parentOf, ROOT } from '../../wire/name.ts';

export interface Followed<T> {
  readonly followers: Follower<T>[];
}

/** The objects of one table by host name. A change bumps the version keys of its hosts, which are those names. */
export class ClaimIndex<T extends ObjectName> {
  readonly #versions: Versions;
  readonly #hostsOf: (object: T) => readonly string[];
  /** Nearly every host has one object, which then needs no set. */
  readonly #objects = new Map<string, T | Set<T>>();
  /** How often each namespace has a host below each name. */
  readonly #descendants = new Map<string, Map<string, number>>();

  constructor(hostsOf: (object: T) => readonly string[], versions: Versions) {
    this.#hostsOf = hostsOf;
    this.#versions = versions;
  }

  at(host: LowerName): Iterable<T> {
    const held = this.#objects.get(host);
    return held instanceof Set ? held : held ? [held] : [];
  }

  namespacesBelow(name: LowerName): Iterable<string> {
    return this.#descendants.get(name)?.keys() ?? [];
  }

  readonly follow: Follower<T> = (before, after) => {
    // In this order, a host that stays is never counted out.
    if (after) for (const host of this.#hostsOf(after)) this.#add(host, after);
    if (before) for (const host of this.#hostsOf(before)) this.#remove(host, before);
  };

  #add(host: string, object: T): void {
    const held = this.#objects.get(host);
    if (held instanceof Set) held.add(object);
    else this.#objects.set(host, held ? new Set([held, object]) : object);
    this.#count(host, object, 1);
    this.#versions.bump(host);
  }

  #remove(host: string, object: T): void {
    const held = this.#objects.get(host);
    if (held instanceof Set) {
      held.delete(object);
      if (held.size === 1) this.#objects.set(host, held.values().next().value as T);
    } else if (held === object) this.#objects.delete(host);
    this.#count(host, object, -1);
    this.#versions.bump(host);
  }

  #count(host: string, { namespace }: T, change: 1 | -1): void {
    for (let name = parentOf(host as LowerName); name !== ROOT; name = parentOf(name)) {
      const counts = this.#descendants.get(name) ?? new Map<string, number>();
      const before = counts.get(namespace) ?? 0;
      if (before + change === 0) counts.delete(namespace);
      else counts.set(namespace, before + change);
      if (counts.size === 0) this.#descendants.delete(name);
      else this.#descendants.set(name, counts);
      if (before === 0 || before + change === 0) this.#versions.bump(name);
    }
  }
}

/** Gives each table one index, which serves every block and outlives reloads as the table does. */
export function indexerBy<T extends ObjectName>(
  hostsOf: (object: T) => readonly string[],
): <U extends T>(table: Followed<U>, objects: Iterable<U>, versions: Versions) => ClaimIndex<U> {
  const indexes = new WeakMap<object, unknown>();
  return <U extends T>(table: Followed<U>, objects: Iterable<U>, versions: Versions) => {
    if (!indexes.has(table)) {
      const index = new ClaimIndex<U>(hostsOf, versions);
      for (const object of objects) index.follow(undefined, object);
      table.followers.push(index.follow);
      indexes.set(table, index);
    }
    return indexes.get(table) as ClaimIndex<U>;
  };
}
