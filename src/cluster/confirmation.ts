import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { idOf, type ObjectName } from './objects.ts';
import { type HostIndex, Overlay } from './overlay.ts';
import { type ReadSlices, SharedReads } from './shared-reads.ts';
import type { ClusterStore } from './store/store.ts';

export interface Verdict<T> {
  /** `unconfirmed` means that no read could be had in time. Such a denial should have a TTL of 1. */
  readonly outcome: 'found' | 'absent' | 'unconfirmed';
  readonly found: readonly T[];
}

/** Looks for the wanted name among an index's endpoints, and gives what would be served for it. */
export type Finder<T> = (index: HostIndex) => readonly T[];

/**
 * The watch may be late, so before a name under a headless Service is denied, the Service's slices are read
 * from the source. There is one for each store. No reply that a verdict shaped may be stored.
 */
export class Confirmation {
  readonly #store: ClusterStore;
  readonly #runtime: Runtime;
  readonly #reads: SharedReads;
  /** Least recently read first. The budget of reads and their short life bound its size. */
  readonly #overlays = new Map<string, Overlay>();
  readonly #outcomes: Readonly<Record<Verdict<unknown>['outcome'], Cell>>;

  constructor(read: ReadSlices, store: ClusterStore, runtime: Runtime) {
    this.#store = store;
    this.#runtime = runtime;
    const readIntoOverlay: ReadSlices = async (service, signal, urgent) => {
      const startedAt = runtime.clock.now();
      const slices = await read(service, signal, urgent);
      this.#renewOverlay(idOf(service)).update(slices, startedAt);
      return slices;
    };
    this.#reads = new SharedReads(readIntoOverlay, runtime, 'truename_cluster_confirmation_reads_total');
    const outcomes = runtime.metrics.counter({
      name: 'truename_cluster_confirmations_total',
      help: 'Queries for a name that the watch had not delivered under a headless Service, by outcome.',
      labels: ['outcome'],
    });
    this.#outcomes = {
      found: outcomes.with('found'),
      absent: outcomes.with('absent'),
      unconfirmed: outcomes.with('unconfirmed'),
    };
  }

  /** Call it when `find` has found nothing in the store. It never rejects. An operator's question is not `counted`. */
  confirm<T>(service: ObjectName, find: Finder<T>, counted = true): Verdict<T> | Promise<Verdict<T>> {
    const known = this.#findInOverlay(service, find);
    if (known.length > 0) return this.#verdict(service, 'found', known, counted);
    return this.#reads.next(service).then((slices) => {
      const watched = find(this.#store.local.endpoints);
      const found = watched.length > 0 ? watched : this.#findInOverlay(service, find);
      return this.#verdict(
        service,
        found.length > 0 ? 'found' : slices ? 'absent' : 'unconfirmed',
        found,
        counted,
      );
    });
  }

  close(): void {
    this.#reads.close();
  }

  #findInOverlay<T>(service: ObjectName, find: Finder<T>): readonly T[] {
    const overlay = this.#overlays.get(idOf(service));
    return overlay ? find(overlay) : [];
  }

  #verdict<T>(
    service: ObjectName,
    outcome: Verdict<T>['outcome'],
    found: readonly T[],
    counted: boolean,
  ): Verdict<T> {
    if (counted) this.#outcomes[outcome].value++;
    if (outcome === 'found') this.#reads.markUrgent(service);
    return { outcome, found };
  }

  #renewOverlay(id: string): Overlay {
    const overlay = this.#overlays.get(id) ?? new Overlay(id, this.#store, this.#runtime.clock);
    this.#overlays.delete(id);
    for (const [otherId, other] of this.#overlays) {
      if (!other.isExpired) break;
      this.#overlays.delete(otherId);
    }
    this.#overlays.set(id, overlay);
    return overlay;
  }
}
