import type { Clock } from '../base/clock.ts';
import type { Sink, Snapshot } from '../cluster/feed.ts';
import type { Kind, ObjectsByKind } from '../cluster/kinds.ts';
import type { ObjectName } from '../cluster/objects.ts';

/** Passes one feed on to sinks that come and go, each of which gets the kinds that it wants. */
export class SharedSink implements Sink {
  /** Hears of failures as a sink does. */
  onFailure: (error: unknown) => number | undefined = () => undefined;
  readonly #clock: Clock;
  readonly #sinks = new Map<Sink, readonly Kind[]>();
  readonly #heardAt = new Map<Kind, number>();
  readonly #saved = new Set<Kind>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The sink must just have been given a copy of what has passed, whose true age it now learns. */
  add(sink: Sink, kinds: readonly Kind[]): void {
    this.#sinks.set(sink, kinds);
    for (const [kind, at] of this.#heardAt)
      if (kinds.includes(kind)) sink.heard(kind, this.#clock.now() - at, this.#saved.has(kind));
  }

  delete(sink: Sink): void {
    this.#sinks.delete(sink);
  }

  beginSnapshot<K extends Kind>(kind: K): Snapshot<ObjectsByKind[K]> {
    const begun = this.#wanting(kind).map((sink) => ({ sink, snapshot: sink.beginSnapshot(kind) }));
    const open = (): Snapshot<ObjectsByKind[K]>[] =>
      begun.flatMap(({ sink, snapshot }) => (this.#sinks.has(sink) ? snapshot : []));
    return {
      add: (object) => {
        for (const { sink, snapshot } of begun) if (this.#sinks.has(sink)) snapshot.add(object);
      },
      commit: async () => {
        this.#note(kind);
        await Promise.all(open().map((snapshot) => snapshot.commit()));
      },
      abandon: () => {
        for (const snapshot of open()) snapshot.abandon();
      },
    };
  }

  upsert<K extends Kind>(kind: K, object: ObjectsByKind[K]): void {
    this.#note(kind);
    for (const sink of this.#wanting(kind)) sink.upsert(kind, object);
  }

  remove(kind: Kind, name: ObjectName): void {
    this.#note(kind);
    for (const sink of this.#wanting(kind)) sink.remove(kind, name);
  }

  heard(kind: Kind, age = 0, isSaved = false): void {
    this.#note(kind, age, isSaved);
    for (const sink of this.#wanting(kind)) sink.heard(kind, age, isSaved);
  }

  failed(kind: Kind, error: unknown): number {
    const pauses = [this.onFailure(error), ...this.#wanting(kind).map((sink) => sink.failed?.(kind, error))];
    return Math.min(...pauses.map((pause) => pause ?? Infinity));
  }

  skipped(kind: Kind, reason: string): void {
    for (const sink of this.#wanting(kind)) sink.skipped(kind, reason);
  }

  #note(kind: Kind, age = 0, isSaved = false): void {
    this.#heardAt.set(kind, this.#clock.now() - age);
    if (isSaved) this.#saved.add(kind);
    else this.#saved.delete(kind);
  }

  #wanting(kind: Kind): Sink[] {
    return [...this.#sinks].flatMap(([sink, kinds]) => (kinds.includes(kind) ? sink : []));
  }
}
