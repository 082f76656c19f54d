import type { Clock } from '../base/clock.ts';
import type { Sink, Snapshot } from '../cluster/feed.ts';
import type { Kind, ObjectsByKind } from '../cluster/kinds.ts';
import type { ObjectName } from '../cluster/objects.ts';

/** Passes one feed on to sinks that come and go, each of which gets the kinds that it wants. */
export class SharedSink implements Sink {
  readonly #clock: Clock;
  readonly #sinks = new Map<Sink, readonly Kind[]>();
  readonly #heardAt = new Map<Kind, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The sink must just have been given a copy of what has passed, whose true age it now learns. */
  add(sink: Sink, kinds: readonly Kind[]): void {
    this.#sinks.set(sink, kinds);
    for (const [kind, at] of this.#heardAt)
      if (kinds.includes(kind)) sink.heard(kind, this.#clock.now() - at);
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
        this.#heardAt.set(kind, this.#clock.now());
        await Promise.all(open().map((snapshot) => snapshot.commit()));
      },
      abandon: () => {
        for (const snapshot of open()) snapshot.abandon();
      },
    };
  }

  upsert<K extends Kind>(kind: K, object: ObjectsByKind[K]): void {
    this.#heardAt.set(kind, this.#clock.now());
    for (const sink of this.#wanting(kind)) sink.upsert(kind, object);
  }

  remove(kind: Kind, name: ObjectName): void {
    this.#heardAt.set(kind, this.#clock.now());
    for (const sink of this.#wanting(kind)) sink.remove(kind, name);
  }

  heard(kind: Kind, age = 0): void {
    this.#heardAt.set(kind, this.#clock.now() - age);
    for (const sink of this.#wanting(kind)) sink.heard(kind, age);
  }

  skipped(kind: Kind, reason: string): void {
    for (const sink of this.#wanting(kind)) sink.skipped(kind, reason);
  }

  #wanting(kind: Kind): Sink[] {
    return [...this.#sinks].flatMap(([sink, kinds]) => (kinds.includes(kind) ? sink : []));
  }
}
