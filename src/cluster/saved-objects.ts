import type { Timer } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Entry, SavedState, StateFile } from '../base/saved-state.ts';
import { forEachInSlices } from '../platform/slices.ts';
import type { VersionedSink } from './api/reflector.ts';
import type { Snapshot } from './feed.ts';
import type { Kind, ObjectsByKind } from './kinds.ts';
import { type ClusterObject, idOf, type ObjectName } from './objects.ts';
import { Outage } from './outage.ts';

/** All in milliseconds. */
export const MAX_AGE = 86_400_000;
/** The time is saved in these steps, so that an idle server seldom writes. */
const AGE_STEP = 4000;
/** By so much may the machine's clock have been put back. */
const CLOCK_SLACK = 60_000;
/** This long after a process first read the cluster, it is past its start and knows better than any file. */
const START_UP_TIME = 60_000;

/** A holder of objects that an earlier process can fill. */
export interface RestorableSink extends VersionedSink {
  objectsOf(kind: Kind): Iterable<ClusterObject>;
  /** Milliseconds since the kind was last known to be current. */
  ageOf(kind: Kind): number;
  /** How far the objects have come, for a holder that passes that on. */
  versionOf?(kind: Kind): string;
  /** Before the kind's first snapshot. What is added is a head start for that, and answers nothing. */
  beginRestore(kind: Kind, version: string): (object: ClusterObject) => void;
  /** Lets the restored objects answer until the first snapshot. Without an age, ends that. */
  standIn(kind: Kind, age: number | undefined): void;
}

interface Note {
  readonly version: string;
  /** In milliseconds since the Unix epoch. */
  readonly heardAt: number;
}

export interface SavingSettings {
  /** Tells this holder's files from those of others. */
  readonly key: string;
  /** Which cluster it is. */
  readonly origin: string;
  /** How many milliseconds a source that does not refuse is waited for. */
  patience(): number;
  /** A node's further condition. It knows when an earlier pod has gone, so it may use that one's objects. */
  readonly whenCutOff?: (() => Promise<boolean>) | undefined;
}

interface Held {
  readonly file: StateFile<ClusterObject, Note>;
  isListed: boolean;
  outage?: Outage;
  expiry?: Timer;
}

const firstListedAt = new WeakMap<SavedState, number>();

/** Stands between a source and its sink. It saves what passes, and stands in for a source that is away at the start. */
export class SavedObjects implements VersionedSink {
  readonly #sink: RestorableSink;
  readonly #state: SavedState;
  readonly #settings: SavingSettings;
  readonly #runtime: Runtime;
  readonly #held = new Map<Kind, Held>();

  constructor(sink: RestorableSink, state: SavedState, settings: SavingSettings, runtime: Runtime) {
    this.#sink = sink;
    this.#state = state;
    this.#settings = settings;
    this.#runtime = runtime;
  }

  /** Call it just before the source starts on these kinds. Never rejects. */
  async restore(kinds: readonly Kind[]): Promise<void> {
    const { clock } = this.#runtime;
    const { key, origin, patience, whenCutOff } = this.#settings;
    const isStarting = clock.now() - (firstListedAt.get(this.#state) ?? clock.now()) < START_UP_TIME;
    const restored: [Kind, Held, heardAt: number][] = [];
    for (const kind of kinds) {
      const held: Held = { file: this.#state.open(kind, key, origin), isListed: false };
      this.#held.set(kind, held);
      const heardAt = isStarting ? await this.#load(kind, held) : undefined;
      if (heardAt !== undefined) restored.push([kind, held, heardAt]);
    }
    for (const [kind, held, heardAt] of restored) {
      if (held.isListed) continue;
      held.outage = new Outage(clock, patience, async () => {
        if (!whenCutOff || (await whenCutOff())) this.#standIn(kind, held, heardAt);
      });
    }
  }

  async close(): Promise<void> {
    for (const held of this.#held.values()) this.#endStandIn(held);
    await Promise.all([...this.#held.values()].map(({ file }) => file.close()));
  }

  failed(kind: Kind, error: unknown): number | undefined {
    this.#sink.failed?.(kind, error);
    return this.#held.get(kind)?.outage?.failed(error);
  }

  beginSnapshot<K extends Kind>(kind: K): Snapshot<ObjectsByKind[K]> {
    const snapshot = this.#sink.beginSnapshot(kind);
    return {
      ...snapshot,
      commit: async () => {
        const held = this.#held.get(kind) as Held;
        this.#endStandIn(held);
        await snapshot.commit();
        if (!firstListedAt.has(this.#state)) firstListedAt.set(this.#state, this.#runtime.clock.now());
        held.file.replace({ entries: () => this.#entriesOf(kind), note: () => this.#noteOf(kind) });
      },
    };
  }

  upsert<K extends Kind>(kind: K, object: ObjectsByKind[K]): void {
    this.#sink.upsert(kind, object);
    this.#held.get(kind)?.file.set(idOf(object), object);
  }

  remove(kind: Kind, name: ObjectName): void {
    this.#sink.remove(kind, name);
    this.#held.get(kind)?.file.set(idOf(name), null);
  }

  heard(kind: Kind, age?: number, isSaved?: boolean): void {
    this.#sink.heard(kind, age, isSaved);
  }

  reaching(kind: Kind, version: string): void {
    this.#sink.reaching?.(kind, version);
  }

  skipped(kind: Kind, reason: string): void {
    this.#sink.skipped(kind, reason);
  }

  *#entriesOf(kind: Kind): Generator<Entry<ClusterObject>> {
    for (const object of this.#sink.objectsOf(kind)) yield [idOf(object), object];
  }

  #noteOf(kind: Kind): Note {
    const heardAt = this.#runtime.clock.wallTime() - this.#sink.ageOf(kind);
    return {
      version: this.#sink.versionOf?.(kind) ?? '',
      heardAt: Math.floor(heardAt / AGE_STEP) * AGE_STEP,
    };
  }

  /** Gives the time at which the objects were current, if there are any to use. */
  async #load(kind: Kind, { file }: Held): Promise<number | undefined> {
    const { clock, log } = this.#runtime;
    const saved = await file.read(this.#settings.whenCutOff ? 'any pod' : 'own');
    if (!saved) return undefined;
    try {
      const { version, heardAt } = saved.note;
      const age = clock.wallTime() - heardAt;
      if (age >= MAX_AGE) throw new Error('they are more than 24 hours old');
      if (!(age > -CLOCK_SLACK)) throw new Error('their time lies in the future');
      const add = this.#sink.beginRestore(kind, version);
      await forEachInSlices(saved.entries(), ([, object]) => add(object));
      return heardAt;
    } catch (error) {
      log.warning(`state: starting without the saved ${kind}: ${messageOf(error)}`);
      return undefined;
    }
  }

  #standIn(kind: Kind, held: Held, heardAt: number): void {
    const { clock, log } = this.#runtime;
    const age = Math.max(clock.wallTime() - heardAt, 0);
    if (held.isListed || age >= MAX_AGE) return;
    log.warning(`state: until ${kind} can be read, those of ${Math.round(age / 1000)} s ago answer`);
    this.#sink.standIn(kind, age);
    held.expiry = clock.after(MAX_AGE - age, () => {
      log.error(`state: the saved ${kind} are now 24 hours old, and no longer answer`);
      this.#sink.standIn(kind, undefined);
    });
  }

  #endStandIn(held: Held): void {
    held.isListed = true;
    held.outage?.cancel();
    held.expiry?.cancel();
  }
}
