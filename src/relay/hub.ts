import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Snapshot } from '../cluster/feed.ts';
import type { Kind, ObjectsByKind } from '../cluster/kinds.ts';
import type { ClusterObject, ObjectName, Pod, Slice } from '../cluster/objects.ts';
import { MAX_AGE, type RestorableSink } from '../cluster/saved-objects.ts';
import { ChangeLog } from './change-log.ts';
import { Mirror } from './mirror.ts';
import { NodePods } from './node-pods.ts';
import type { FeedMessage } from './protocol.ts';
import { makePatch } from './slice-patch.ts';

/** The relay's copy of the cluster. It turns what the API server says into messages in the log. */
export class Hub implements RestorableSink {
  readonly log = new ChangeLog();
  readonly pods = new NodePods();
  /** Called when there is something new for the nodes. */
  onChange: () => void = () => {};
  readonly #runtime: Runtime;
  readonly #sharesPods: boolean;
  readonly #mirrors = new Map<Kind, Mirror>();
  readonly #reached = new Map<Kind, string>();
  /** The kinds whose objects are still those of an earlier process. */
  readonly #restored = new Set<Kind>();
  /** Has the kinds that have had a snapshot, or whose saved objects stand in for one. */
  readonly #heardAt = new Map<Kind, number>();
  readonly #skipped: Family<Cell>;

  /** With `sharesPods`, every node gets every pod. Otherwise each gets its own. */
  constructor(runtime: Runtime, sharesPods = false) {
    this.#sharesPods = sharesPods;
    const { metrics } = runtime;
    const labels = ['kind'];
    this.#runtime = runtime;
    this.#skipped = metrics.counter({
      name: 'truename_relay_skipped_objects_total',
      help: 'Objects that made no sense and were not passed on.',
      labels,
    });
  }

  /** Whether every node gets every object of the kind. */
  isShared(kind: Kind): boolean {
    return kind !== 'pods' || this.#sharesPods;
  }

  /** Milliseconds since each kind was last known to be current. */
  ages(): [Kind, number][] {
    const now = this.#runtime.clock.now();
    return [...this.#heardAt].map(([kind, at]) => [kind, now - at]);
  }

  isSynced(kind: Kind): boolean {
    return this.#heardAt.has(kind) && !(this.#restored.has(kind) && this.ageOf(kind) >= MAX_AGE);
  }

  /** That of a kind which is not shared holds its version alone. */
  mirror(kind: Kind): Mirror {
    const mirror = this.#mirrors.get(kind) ?? new Mirror();
    this.#mirrors.set(kind, mirror);
    return mirror;
  }

  states(): FeedMessage[] {
    return this.ages().map(([kind, age]) => {
      const state = ['state', kind, this.mirror(kind).position, Math.round(age)] as const;
      return this.#restored.has(kind) ? [...state, true] : state;
    });
  }

  /** Ends a snapshot of the kind as it is now. */
  commitOf(kind: Kind): FeedMessage {
    const commit = ['commit', kind, this.mirror(kind).position.digest] as const;
    return this.#restored.has(kind) ? [...commit, Math.round(this.ageOf(kind))] : commit;
  }

  objectsOf(kind: Kind): Iterable<ClusterObject> {
    return this.isShared(kind) ? this.mirror(kind).values() : this.pods.values();
  }

  ageOf(kind: Kind): number {
    return this.#runtime.clock.now() - (this.#heardAt.get(kind) ?? 0);
  }

  versionOf(kind: Kind): string {
    return this.mirror(kind).version;
  }

  /** The log begins where the earlier process's ended, so its nodes need only the difference to the first list. */
  beginRestore(kind: Kind, version: string): (object: ClusterObject) => void {
    const mirror = this.mirror(kind);
    mirror.version = version;
    this.#restored.add(kind);
    this.log.open(kind, version);
    return (object) => (this.isShared(kind) ? mirror.put(object) : void this.pods.put(object as Pod));
  }

  standIn(kind: Kind, age: number | undefined): void {
    if (age !== undefined) this.#heardAt.set(kind, this.#runtime.clock.now() - age);
  }

  reaching(kind: Kind, version: string): void {
    this.#reached.set(kind, version);
  }

  heard(kind: Kind): void {
    this.#restored.delete(kind);
    this.mirror(kind).version = this.#reachedBy(kind);
    this.#heardAt.set(kind, this.#runtime.clock.now());
  }

  skipped(kind: Kind, reason: string): void {
    const count = ++this.#skipped.with(kind).value;
    if (count <= 10 || count % 1000 === 0) this.#runtime.log.warning(`skipped one of the ${kind}: ${reason}`);
  }

  upsert<K extends Kind>(kind: K, object: ObjectsByKind[K]): void {
    this.heard(kind);
    if (!this.isShared(kind)) {
      if (this.pods.put(object as Pod)) this.onChange();
      return;
    }
    const mirror = this.mirror(kind);
    if (kind === 'pods' && mirror.heldEqual(object)) return;
    const old = kind === 'endpointslices' && mirror.get(object);
    const patch = old && makePatch(old as Slice, object as Slice);
    mirror.put(object);
    this.#publish(kind, [patch ? ['patch', 'endpointslices', patch] : ['put', kind, object]]);
  }

  remove(kind: Kind, name: ObjectName): void {
    this.heard(kind);
    if (!this.isShared(kind)) {
      if (this.pods.remove(name)) this.onChange();
      return;
    }
    this.mirror(kind).remove(name);
    this.#publish(kind, [['remove', kind, name, this.#reachedBy(kind)]]);
  }

  beginSnapshot<K extends Kind>(kind: K): Snapshot<ObjectsByKind[K]> {
    if (this.isShared(kind)) return this.#relist(kind);
    return this.pods.beginSnapshot(() => {
      this.heard(kind);
      this.onChange();
    }) as Snapshot<ClusterObject>;
  }

  /** Nodes get only the difference, or each restart of the API server would send them all the whole cluster. */
  #relist(kind: Kind): Snapshot<ClusterObject> {
    const old = this.mirror(kind);
    const next = new Mirror();
    const changes: FeedMessage[] = [];
    return {
      add: (object) => {
        const held = old.heldEqual(object);
        next.put(held ?? object);
        if (!held) changes.push(['put', kind, object]);
      },
      commit: async () => {
        const version = this.#reachedBy(kind);
        const isFirst = !this.isSynced(kind) && !this.#restored.has(kind);
        this.#mirrors.set(kind, next);
        this.heard(kind);
        if (isFirst) this.log.open(kind, version);
        for (const { namespace, name } of old.values()) {
          if (!next.get({ namespace, name })) changes.push(['remove', kind, { namespace, name }, version]);
        }
        if (!isFirst)
          this.#publish(kind, [['begin', kind, version, old.version], ...changes, this.commitOf(kind)]);
      },
      abandon: () => {},
    };
  }

  #reachedBy(kind: Kind): string {
    return this.#reached.get(kind) ?? '';
  }

  #publish(kind: Kind, messages: readonly FeedMessage[]): void {
    this.log.add(kind, this.#reachedBy(kind), messages);
    this.onChange();
  }
}
