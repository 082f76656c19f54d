import type { Clock } from '../../src/base/clock.ts';
import type { PlainEndpoint, PlainService, PlainSlice, Write } from './world.ts';

type Listed = PlainEndpoint & { readonly service: string; readonly since: number };
export type Served = Listed & { readonly inGrace: boolean };

const sameEndpoint = (left: PlainEndpoint, right: PlainEndpoint): boolean =>
  left.pod === right.pod && left.ready === right.ready;

/** The consistency contract in its plainest form: lists, searched from end to end. */
export class Model {
  readonly services = new Map<string, PlainService>();
  readonly slices = new Map<string, PlainSlice & { readonly since: number }>();
  readonly #clock: Clock;
  #vanished: Listed[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  takeService({ object, deleted }: Write<PlainService>): void {
    if (deleted || this.services.get(object.name)?.uid !== object.uid) {
      this.#vanished = this.#vanished.filter(({ service }) => service !== object.name);
    }
    if (deleted) this.services.delete(object.name);
    else this.services.set(object.name, object);
  }

  takeSlice({ object, deleted }: Write<PlainSlice>): void {
    const { name, service } = object;
    const now = this.#clock.now();
    const old = this.slices.get(name);
    const before = old?.endpoints ?? [];
    const after = deleted ? [] : object.endpoints;
    if (deleted) this.slices.delete(name);
    else if (!old || JSON.stringify(before) !== JSON.stringify(after))
      this.slices.set(name, { ...object, since: now });

    const claims = (other: Listed, gone: Listed): boolean =>
      (other.service === gone.service && other.hostname === gone.hostname) ||
      (other.address === gone.address && now - other.since < 10_000);
    for (const arrived of after.filter((it) => !before.some((other) => sameEndpoint(it, other)))) {
      this.#vanished = this.#vanished.filter((gone) => !claims({ ...arrived, service, since: now }, gone));
    }
    for (const left of before.filter((it) => it.ready && !after.some((other) => sameEndpoint(it, other)))) {
      const gone = { ...left, service, since: now };
      if (this.services.has(service) && !this.#listed().some((other) => claims(other, gone)))
        this.#vanished.push(gone);
    }
  }

  /** Nothing is in grace after a restart, and every slice is new. */
  restart(): void {
    this.endGrace();
    for (const [name, slice] of this.slices) this.slices.set(name, { ...slice, since: this.#clock.now() });
  }

  endGrace(): void {
    this.#vanished = [];
  }

  served(): Served[] {
    const held = this.#vanished.filter(({ since }) => this.#clock.now() - since < 2000);
    return [
      ...this.#listed().map((it) => ({ ...it, inGrace: false })),
      ...held.map((it) => ({ ...it, inGrace: true })),
    ].filter(({ ready, service }) => ready && this.services.has(service));
  }

  #listed(): Listed[] {
    return [...this.slices.values()].flatMap(({ endpoints, service, since }) =>
      endpoints.map((it) => ({ ...it, service, since })),
    );
  }
}
