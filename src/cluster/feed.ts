import type { Runtime } from '../base/runtime.ts';
import type { Capability } from '../chain/plugin.ts';
import type { Kind, ObjectsByKind } from './kinds.ts';
import type { ObjectName, Slice } from './objects.ts';

/**
 * The one way in which cluster data travels, whether from the API server, from files or from a relay.
 * Within a kind, calls come in the order of the changes. Nothing is promised between kinds.
 */

/** Plain data. */
export interface Wanted {
  readonly kinds: readonly Kind[];
  /** A label selector for every kind but namespaces. Empty selects everything. */
  readonly labelSelector: string;
  /** A label selector for namespaces. */
  readonly namespaceSelector: string;
  /** Only the pods of this node. Empty for all pods. */
  readonly podsOnNode: string;
  readonly podLabels: boolean;
}

export const EVERYTHING: Omit<Wanted, 'kinds'> = {
  labelSelector: '',
  namespaceSelector: '',
  podsOnNode: '',
  podLabels: false,
};

/** Every object of one kind, gathered aside while the old ones are still served. */
export interface Snapshot<T> {
  /** Does its work at once, so yield to the event loop every few hundred objects. */
  add(object: T): void;
  /** What was not added is removed. Send nothing more of this kind until it settles. Never rejects. */
  commit(): Promise<void>;
  abandon(): void;
}

export interface Sink {
  /** One at a time for each kind, with no `upsert` or `remove` of that kind while it is open. */
  beginSnapshot<K extends Kind>(kind: K): Snapshot<ObjectsByKind[K]>;
  upsert<K extends Kind>(kind: K, object: ObjectsByKind[K]): void;
  /** Removing what is not there is harmless. */
  remove(kind: Kind, name: ObjectName): void;
  /**
   * What has been delivered of this kind was the whole truth `age` milliseconds ago. A commit, an upsert
   * and a removal each imply an age of 0, so a source that knows better says so after them. `isSaved`: a relay has
   * them from its saved state.
   */
  heard(kind: Kind, age?: number, isSaved?: boolean): void;
  /** The source could not be read. It tries again within the milliseconds that this gives, if any. */
  failed?(kind: Kind, error: unknown): number | undefined;
  /** An object made no sense. If an earlier version was delivered, the source also removes that. */
  skipped(kind: Kind, reason: string): void;
}

export interface Source {
  /** Tells its cluster from any other. Objects are saved only from a source that has this. */
  readonly cluster?: string | undefined;
  /** It has already been found to be away, so saved objects need not wait for that. */
  readonly isAway?: boolean;
  /** Called once. Sends a snapshot of each wanted kind and then changes, and retries for ever by itself. */
  start(wanted: Wanted, sink: Sink): void;
  /** The sink hears nothing after this call. */
  close(): void | Promise<void>;
  /**
   * The slices of one Service as they are at some moment after the call, under the wanted selector.
   * Those that the sink already has may be missing. `urgent` says that the watch was lately seen to be late.
   * An error's `status` of 504 says that the source is there but behind, and 429 that it is there but busy.
   * A source that cannot be late leaves it out, and its denials need no confirming.
   */
  readSlices?(service: ObjectName, signal: AbortSignal, urgent?: boolean): Promise<readonly Slice[]>;
}

export interface SourceProvider {
  /** Equal keys mean the same data, so the store carries over a reload. It holds no secret. */
  readonly key: string;
  /** Where the data comes from, in words, if that is not another process's relay. */
  readonly origin?: string;
  /** If so, a `kubernetes` line that names an API server goes to that one. */
  yieldsToCorefile?(): boolean;
  /** Called once for each store. `patience` is its `startup_timeout`, in milliseconds. */
  open(runtime: Runtime, patience?: number): Source | Promise<Source>;
}

/** Provided to the server by the `--relay` flags. It takes the place of the Corefile's API access. */
export const CLUSTER_SOURCE: Capability<SourceProvider> = { name: 'cluster source' };

/** Provided by a node, which prefers others. It gives true once nobody else answers, or false if it is too late. */
export const CUT_OFF: Capability<() => Promise<boolean>> = { name: 'cut off' };
