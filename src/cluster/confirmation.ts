import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { idOf, type ObjectName } from './objects.ts';
import { type HostIndex, Overlay } from './overlay.ts';
import { DEADLINE, type ReadSlices, SharedReads, type Shortfall } from './shared-reads.ts';
import type { EndpointSelection } from './store/selection.ts';
import type { ClusterStore } from './store/store.ts';

/** An `unconfirmed` denial should have a TTL of 1, and a `doubtful` one should not be sent. */
export type Confirmed =
  | { readonly outcome: 'found'; readonly found: EndpointSelection }
  | { readonly outcome: 'absent' | Shortfall };

/** Looks among an index's endpoints for those that would give the wanted name records. */
export type Finder = (index: HostIndex) => EndpointSelection;

export interface ConfirmationRequest {
  readonly service: ObjectName;
  readonly find: Finder;
  /** The asker is probably on its way along a search path, which a long wait or a failure would end. */
  readonly isInPassing?: boolean;
  /** An operator's question is not counted. */
  readonly isDryRun?: boolean;
}

/** A healthy watch is renewed within 8 s, and a relay passes that on within 2 s more. */
export const AWAY_AFTER = 12_000;
const LOOK_AGAIN_AFTER = 250;
const BATCH_SPAN = 5;

interface PendingQuery {
  readonly request: ConfirmationRequest;
  resolve(confirmed: Confirmed): void;
}

type PendingQueries = Set<PendingQuery>;

/**
 * The watch may be late, so before a name under a headless Service is denied, the Service's slices are read
 * from the source. There is one for each store. No reply that a confirmation shaped may be stored.
 */
export class Confirmation {
  readonly #store: ClusterStore;
  readonly #runtime: Runtime;
  readonly #reads: SharedReads;
  /** Least recently read first. The budget of reads and their short life bound its size. */
  readonly #overlays = new Map<string, Overlay>();
  readonly #outcomes: Readonly<Record<Confirmed['outcome'], Cell>>;
  #lastReadAt = Number.NEGATIVE_INFINITY;
  #batch: PendingQueries = new Set();
  #batchAt = Number.NEGATIVE_INFINITY;

  constructor(read: ReadSlices, store: ClusterStore, runtime: Runtime) {
    this.#store = store;
    this.#runtime = runtime;
    const readIntoOverlay: ReadSlices = async (service, signal, urgent) => {
      const startedAt = runtime.clock.now();
      const slices = await read(service, signal, urgent);
      this.#lastReadAt = runtime.clock.now();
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
      doubtful: outcomes.with('doubtful'),
    };
  }

  /** Call it when `find` has found nothing in the store. It never rejects. */
  confirm(request: ConfirmationRequest): Confirmed | Promise<Confirmed> {
    const known = this.#findInOverlay(request);
    if (known) return this.#noted(request, known);
    return new Promise((resolve) => {
      const batch = this.#currentBatch();
      const query = { request, resolve };
      batch.add(query);
      void this.#reads.next(request.service).then((result) => {
        if (!batch.has(query)) return;
        const shortfall = typeof result === 'string' && (this.#isHurried(request) ? 'unconfirmed' : result);
        this.#look(batch, query, shortfall || 'absent');
      });
    });
  }

  close(): void {
    this.#reads.close();
  }

  /** Queries that arrive together share a timer, since one for each is a large part of a flood's cost. */
  #currentBatch(): PendingQueries {
    const now = this.#runtime.clock.now();
    if (now - this.#batchAt >= BATCH_SPAN) {
      this.#batch = new Set();
      this.#batchAt = now;
      this.#lookAfter(DEADLINE, this.#batch);
    }
    return this.#batch;
  }

  /** While a slow read is under way, the watch or an earlier read may bring the name. */
  #lookAfter(delay: number, batch: PendingQueries): void {
    this.#runtime.clock.after(delay, () => {
      for (const query of batch)
        this.#look(batch, query, this.#isHurried(query.request) ? 'unconfirmed' : undefined);
      if (batch.size > 0) this.#lookAfter(LOOK_AGAIN_AFTER, batch);
    });
  }

  #look(batch: PendingQueries, query: PendingQuery, otherwise: 'absent' | Shortfall | undefined): void {
    const confirmed = this.#find(query.request) ?? (otherwise && { outcome: otherwise });
    if (!confirmed) return;
    batch.delete(query);
    query.resolve(this.#noted(query.request, confirmed));
  }

  #isHurried({ isInPassing }: ConfirmationRequest): boolean {
    return isInPassing || this.#isSourceAway;
  }

  get #isSourceAway(): boolean {
    const silence = this.#store.isStale ? Infinity : this.#store.silence;
    return Math.min(silence, this.#runtime.clock.now() - this.#lastReadAt) > AWAY_AFTER;
  }

  #find(request: ConfirmationRequest): Confirmed | undefined {
    return foundIn(this.#store.local.endpoints, request) ?? this.#findInOverlay(request);
  }

  #findInOverlay(request: ConfirmationRequest): Confirmed | undefined {
    const overlay = this.#overlays.get(idOf(request.service));
    return overlay && foundIn(overlay, request);
  }

  #noted({ service, isDryRun }: ConfirmationRequest, confirmed: Confirmed): Confirmed {
    if (!isDryRun) this.#outcomes[confirmed.outcome].value++;
    if (confirmed.outcome === 'found') this.#reads.markUrgent(service);
    return confirmed;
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

function foundIn(index: HostIndex, { find }: ConfirmationRequest): Confirmed | undefined {
  const found = find(index);
  return found.isEmpty ? undefined : { outcome: 'found', found };
}
