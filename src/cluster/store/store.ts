import { NONE } from '../../base/json-fields.ts';
import type { Runtime } from '../../base/runtime.ts';
import { dropStartUpGarbage } from '../../platform/heap.ts';
import type { Snapshot } from '../feed.ts';
import { isOptional, type Kind, type ObjectsByKind, type OptionalKind } from '../kinds.ts';
import type { ClusterObject } from '../objects.ts';
import { idOf, isOlder, type Namespace, type ObjectName, type Slice } from '../objects.ts';
import { MAX_AGE, type RestorableSink } from '../saved-objects.ts';
import { type Changes, type Collection, diffSnapshot, SYNC_KEY } from './collection.ts';
import { ObjectTable } from './object-table.ts';
import { PodTable } from './pod-table.ts';
import { Directory, SliceTable } from './slice-table.ts';
import { type Measured, StoreMetrics } from './store-metrics.ts';

const MAX_SKIPS_LOGGED = 10;
const SKIP_LOG_PERIOD = 60_000;

/**
 * Holds the cluster as a source delivers it. Each change kills, in the same turn, the stored answers that
 * it affects and no others. Until every kind has had a snapshot, or its saved objects stand in for one, it is not
 * `synced`, and must not be believed.
 */
export class ClusterStore implements RestorableSink, Measured {
  readonly kinds: readonly Kind[];
  readonly local: Directory;
  readonly imported: Directory;
  readonly namespaces: ObjectTable<Namespace>;
  readonly pods: PodTable;
  readonly whenSynced: Promise<void>;
  /** Resolves if the API server forbids a kind, so that waiting for it is of no use. */
  readonly whenForbidden: Promise<void>;
  readonly #runtime: Runtime;
  readonly #metrics: StoreMetrics;
  readonly #slices: SliceTable;
  readonly #collections: Readonly<Record<Kind, Collection<ClusterObject>>>;
  readonly #awaited: Set<Kind>;
  /** The kinds whose objects come from saved state, this server's or a relay's. */
  readonly #saved = new Set<Kind>();
  /** The kinds whose objects a relay saved too long ago. Any relay's word that they are current brings them back. */
  readonly #expired = new Set<Kind>();
  readonly #heardAt = new Map<Kind, number>();
  #resolveSynced: () => void = () => {};
  #resolveForbidden: () => void = () => {};
  #isSynced = false;
  #serial = 0;
  #sliceVersion = '';
  #transferredSerial = 0;
  #closed = false;
  #skipLog = { since: Number.NEGATIVE_INFINITY, lines: 0 };

  constructor(kinds: readonly Kind[], runtime: Runtime) {
    const { clock, versions } = runtime;
    this.kinds = kinds;
    this.#runtime = runtime;
    this.#awaited = new Set(kinds);
    this.#isSynced = kinds.length === 0;
    this.#moveSerial();
    this.whenSynced = new Promise((resolve) => {
      this.#resolveSynced = resolve;
    });
    this.whenForbidden = new Promise((resolve) => {
      this.#resolveForbidden = resolve;
    });

    const changes: Changes = {
      now: () => Math.floor(clock.now()),
      areTracked: () => this.synced,
      bump: (key) => {
        if (!this.synced) return;
        versions.bump(key);
        this.#moveSerial();
      },
    };
    this.local = new Directory(clock, changes, (address) => this.pods.at(address));
    this.imported = new Directory(clock, changes, () => NONE);
    this.namespaces = new ObjectTable('namespaces', changes);
    this.pods = new PodTable(changes, (pod) => this.local.grace.podArrived(pod));
    this.#slices = new SliceTable(changes, this.local, this.imported);
    this.#collections = {
      ...(Object.fromEntries(kinds.map((kind) => [kind, new ObjectTable(kind, changes)])) as Record<
        Kind,
        ObjectTable
      >),
      services: this.local.services,
      serviceimports: this.imported.services,
      endpointslices: this.#slices,
      namespaces: this.namespaces,
      pods: this.pods,
    };

    this.#metrics = StoreMetrics.of(runtime.metrics);
    this.#metrics.stores.add(this);
    for (const kind of kinds) {
      this.#metrics.skipped.with(kind);
      this.#heardAt.set(kind, clock.now());
    }
  }

  get synced(): boolean {
    return this.#isSynced;
  }

  /** It answers, at least in part, from saved objects. */
  get isStale(): boolean {
    return this.#isSynced && this.#saved.size > 0;
  }

  /** The kinds that have not had a snapshot yet, or only one that has expired. */
  get awaited(): Kind[] {
    return [...this.#awaited, ...this.#expired];
  }

  /** The Unix time of the last change. */
  get serial(): number {
    return this.#serial;
  }

  /** A secondary now has this serial, so the next change needs another, even within the same second. */
  noteTransfer(): void {
    this.#transferredSerial = this.#serial;
  }

  /** A source delivers in order, so every version of every slice up to this one has been taken in. */
  get sliceVersion(): string {
    return this.#sliceVersion;
  }

  get endpointsInGrace(): number {
    return this.local.grace.size + this.imported.grace.size;
  }

  /** Milliseconds since the stalest kind was last known to be current. */
  get age(): number {
    return Math.max(...this.kinds.map((kind) => this.ageOf(kind)));
  }

  /** Milliseconds since any kind was last known to be current. */
  get silence(): number {
    return Math.min(...this.kinds.map((kind) => this.ageOf(kind)));
  }

  ageOf(kind: Kind): number {
    return this.#runtime.clock.now() - (this.#heardAt.get(kind) ?? 0);
  }

  tableOf<K extends OptionalKind>(kind: K): ObjectTable<ObjectsByKind[K]> {
    return this.#collections[kind] as Collection<ClusterObject> as ObjectTable<ObjectsByKind[K]>;
  }

  countOf(kind: Kind): number {
    return this.#collections[kind].size;
  }

  objectsOf(kind: Kind): Iterable<ClusterObject> {
    return this.#collections[kind].values();
  }

  beginRestore(kind: Kind): (object: ClusterObject) => void {
    return (object) => this.#collections[kind].put(object);
  }

  standIn(kind: Kind, age: number | undefined): void {
    if (age === undefined) this.#saved.delete(kind);
    else {
      this.#saved.add(kind);
      this.#heardAt.set(kind, this.#runtime.clock.now() - age);
    }
    this.#review();
  }

  beginSnapshot<K extends Kind>(kind: K): Snapshot<ObjectsByKind[K]> {
    let newest = '';
    const snapshot = diffSnapshot(this.#collections[kind], {
      isFirst: this.#awaited.has(kind) && !this.synced,
      isClosed: () => this.#closed,
      committed: () => {
        // After a restore of etcd, this is a step back.
        if (kind === 'endpointslices') this.#sliceVersion = newest;
        this.#committed(kind);
      },
    });
    return {
      ...snapshot,
      add(object: ObjectsByKind[K]): void {
        if (isOlder(newest, object.version)) newest = object.version;
        snapshot.add(object);
      },
    };
  }

  upsert<K extends Kind>(kind: K, object: ObjectsByKind[K]): void {
    if (kind === 'endpointslices') {
      this.#measureProgramming(object as Slice);
      this.#sliceVersion = object.version;
    }
    this.#collections[kind].put(object);
    this.heard(kind);
  }

  remove(kind: Kind, name: ObjectName): void {
    this.#collections[kind].remove(name);
    this.heard(kind);
  }

  heard(kind: Kind, age = 0, isSaved = false): void {
    if (this.#awaited.has(kind)) return;
    this.#heardAt.set(kind, this.#runtime.clock.now() - age);
    const isTooOld = isSaved && age >= MAX_AGE;
    const standsIn = isSaved && !isTooOld;
    if (standsIn === this.#saved.has(kind) && isTooOld === this.#expired.has(kind)) return;
    if (standsIn) this.#saved.add(kind);
    else this.#saved.delete(kind);
    if (isTooOld) this.#expired.add(kind);
    else this.#expired.delete(kind);
    this.#review();
  }

  failed(_kind: Kind, error: unknown): undefined {
    if (Object(error).status === 403) this.#resolveForbidden();
  }

  skipped(kind: Kind, reason: string): void {
    const { clock, log } = this.#runtime;
    this.#metrics.skipped.with(kind).value++;
    if (clock.now() - this.#skipLog.since > SKIP_LOG_PERIOD) this.#skipLog = { since: clock.now(), lines: 0 };
    if (this.#skipLog.lines++ < MAX_SKIPS_LOGGED) log.warning(`skipped one of the ${kind}: ${reason}`);
  }

  close(): void {
    this.#closed = true;
    this.local.grace.close();
    this.imported.grace.close();
    this.#metrics.stores.delete(this);
  }

  #moveSerial(): void {
    const now = Math.floor(this.#runtime.clock.wallTime() / 1000);
    this.#serial = Math.max(this.#serial, this.#transferredSerial + 1, now);
  }

  #committed(kind: Kind): void {
    const wasAwaited = this.#awaited.delete(kind);
    // What only the saved slices had is long gone, and not on its way between two slices.
    if (wasAwaited && kind === 'endpointslices')
      for (const { grace } of [this.local, this.imported]) grace.releaseAll();
    this.heard(kind);
    if (wasAwaited) this.#review();
    // An optional kind may be done long before the cluster's own names are.
    if (wasAwaited && this.#awaited.size === 0 && !isOptional(kind)) dropStartUpGarbage();
  }

  #review(): void {
    const wasSynced = this.#isSynced;
    this.#isSynced = this.awaited.every((kind) => this.#saved.has(kind));
    if (!wasSynced && !this.#isSynced) return;
    this.#moveSerial();
    this.#runtime.versions.bump(SYNC_KEY);
    this.#resolveSynced();
  }

  /** Only for changes as they happen: in a snapshot, the trigger may lie months back. */
  #measureProgramming(slice: Slice): void {
    if (slice.triggeredAt === 0 || slice.triggeredAt === this.#slices.get(slice)?.triggeredAt) return;
    const service = this.local.services.get(
      idOf({ namespace: slice.namespace, name: slice.service }),
    )?.service;
    if (!service || service.externalName) return;
    const seconds = Math.max(this.#runtime.clock.wallTime() - slice.triggeredAt, 0) / 1000;
    this.#metrics.programming
      .with(service.headless ? 'headless_with_selector' : 'cluster_ip')
      .observe(seconds);
  }
}
