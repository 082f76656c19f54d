import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Snapshot } from '../feed.ts';
import type { ObjectName, Port } from '../objects.ts';

/**
 * What an answer can depend on, as keys of version counters. A Service's key is its id, a namespace's
 * its name, and an address's its octets. Keys that coincide only cost an answer its place in the table.
 */

/** Changes when a store begins to answer, and when saved objects stop answering. */
export const SYNC_KEY = '(synced)';

/** Changes with any Service, for an answer that names too many to depend on each. */
export const SERVICES_KEY = '(services)';

/** Changes with any endpoint of the Service. */
export function endpointsKey(serviceId: string): string {
  return `*.${serviceId}`;
}

/** Changes with the endpoints that have this hostname or, lacking one, this pod. */
export function hostKey(label: string, serviceId: string): string {
  return `${label}.${serviceId}`;
}

/** What a table needs from its store. */
export interface Changes {
  /** Milliseconds on the monotonic clock. */
  now(): number;
  /** Until the store is synced, answers depend on nothing but the sync, and `bump` does nothing. */
  areTracked(): boolean;
  /** Kills the answers that depend on the key, and moves the zone's serial. */
  bump(key: string): void;
}

/** Hears of each change to a table, and so keeps an index of its own. */
export type Follower<T> = (before: T | undefined, after: T | undefined) => void;

/** The objects of one kind. A round is one snapshot's visit to all of them. */
export interface Collection<T> {
  readonly size: number;
  /** Adds or replaces the object, and marks it as seen in this round. An equal object changes nothing. */
  put(object: T): void;
  /** Marks the object of this name as seen in this round, and tells whether it is equal to this one. */
  touch(object: T): boolean;
  /** Returns the work that it took, in the unit of `costOf`. */
  remove(name: ObjectName): number;
  /** Lazy, and safe to walk while the objects change. */
  values(): Iterable<T>;
  beginRound(): void;
  unseen(): Iterable<ObjectName>;
  /** The work of a `put`, where a Service or an endpoint counts 1. */
  costOf(object: T): number;
  /** Objects of one group are put one after another, however long the whole snapshot takes. */
  groupOf?(object: T): string;
}

/** One or two milliseconds of work. */
const COST_PER_TURN = 300;

export interface SnapshotHooks {
  /** Nothing of this kind is served yet, so there is nothing to keep intact. */
  readonly isFirst: boolean;
  isClosed(): boolean;
  committed(): void;
}

/**
 * Sets aside only the objects that differ from those held, so a relist that finds nothing new costs no
 * memory and kills no stored answer. Changes go in before removals, a few in each turn of the event loop.
 */
export function diffSnapshot<T>(collection: Collection<T>, hooks: SnapshotHooks): Snapshot<T> {
  const changed = new Map<string, T[]>();
  let spent = 0;
  collection.beginRound();

  function setAside(object: T): void {
    const key = collection.groupOf?.(object) ?? '';
    const group = changed.get(key);
    if (group) group.push(object);
    else changed.set(key, [object]);
  }

  function isTurnOver(cost: number): boolean {
    spent += cost;
    if (spent < COST_PER_TURN) return false;
    spent = 0;
    return true;
  }

  return {
    add(object: T): void {
      if (hooks.isFirst) collection.put(object);
      else if (!collection.touch(object)) setAside(object);
    },
    async commit(): Promise<void> {
      for (const [key, group] of changed) {
        changed.delete(key);
        for (const object of group) {
          if (hooks.isClosed()) return;
          collection.put(object);
          if (isTurnOver(collection.costOf(object))) await nextTurn();
        }
      }
      for (const name of collection.unseen()) {
        if (hooks.isClosed()) return;
        if (isTurnOver(collection.remove(name))) await nextTurn();
      }
      if (!hooks.isClosed()) hooks.committed();
    },
    abandon(): void {
      changed.clear();
    },
  };
}

export function sameItems<T>(left: readonly T[], right: readonly T[]): boolean {
  return left.length === right.length && left.every((item, index) => item === right[index]);
}

export function samePorts(left: readonly Port[], right: readonly Port[]): boolean {
  return (
    left.length === right.length &&
    left.every(({ name, protocol, port }, index) => {
      const other = right[index] as Port;
      return name === other.name && protocol === other.protocol && port === other.port;
    })
  );
}
