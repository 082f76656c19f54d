import { type Cell, doublingBounds, type Family, type Histogram, type Metrics } from '../../base/metrics.ts';
import { isOptional, type Kind } from '../kinds.ts';

export interface Measured {
  readonly kinds: readonly Kind[];
  readonly synced: boolean;
  readonly isStale: boolean;
  readonly endpointsInGrace: number;
  /** In milliseconds. */
  ageOf(kind: Kind): number;
  countOf(kind: Kind): number;
}

const instances = new WeakMap<Metrics, StoreMetrics>();

/** Server blocks that want different data have a store each. The gauges give the worst and the largest. */
export class StoreMetrics {
  readonly stores = new Set<Measured>();
  readonly skipped: Family<Cell>;
  readonly programming: Family<Histogram>;

  static of(metrics: Metrics): StoreMetrics {
    const instance = instances.get(metrics) ?? new StoreMetrics(metrics);
    instances.set(metrics, instance);
    return instance;
  }

  private constructor(metrics: Metrics) {
    const labels = ['kind'];
    this.skipped = metrics.counter({
      name: 'truename_cluster_skipped_objects_total',
      help: 'Objects that made no sense and were left out.',
      labels,
    });
    this.programming = metrics.histogram(
      {
        name: 'coredns_kubernetes_dns_programming_duration_seconds',
        help: 'Time from a change in the cluster until DNS answers reflect it.',
        labels: ['service_kind'],
      },
      doublingBounds(0.001, 20),
    );
    const age = metrics.gauge({
      name: 'truename_cluster_data_age_seconds',
      help: 'Time since the objects were last known to be current; before the first sync, since the start.',
      labels,
    });
    const objects = metrics.gauge({ name: 'truename_cluster_objects', help: 'Objects held.', labels });
    const inGrace = metrics.gauge({
      name: 'truename_cluster_endpoints_in_grace',
      help: 'Endpoints that vanished while ready and are still served for a moment.',
    });
    const synced = metrics.gauge({
      name: 'truename_cluster_synced',
      help: 'Whether every kind has been read in full once, from its source or from saved state.',
    });
    const stale = metrics.gauge({
      name: 'truename_cluster_from_saved_state',
      help: 'Whether cluster names are answered from saved objects.',
    });

    metrics.beforeCollect(() => {
      for (const family of [age, objects, inGrace, synced, stale]) family.clear();
      // An optional kind that is missing must not raise the alerts about cluster names.
      const stores = [...this.stores].filter((store) => store.synced || !store.kinds.every(isOptional));
      for (const store of stores) {
        raise(inGrace.with(), store.endpointsInGrace);
        raise(stale.with(), Number(store.isStale));
        for (const kind of store.kinds) {
          raise(age.with(kind), store.ageOf(kind) / 1000);
          raise(objects.with(kind), store.countOf(kind));
        }
      }
      if (stores.length > 0) synced.with().value = Number(stores.every((store) => store.synced));
    });
  }
}

function raise(cell: Cell, value: number): void {
  cell.value = Math.max(cell.value, value);
}
