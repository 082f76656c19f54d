import { type Cell, doublingBounds, type Family, type Histogram, type Metrics } from '../../base/metrics.ts';
import type { Kind } from '../objects.ts';

export interface Measured {
  readonly kinds: readonly Kind[];
  readonly synced: boolean;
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
      help: 'Whether the cluster has been read in full once.',
    });

    metrics.beforeCollect(() => {
      for (const family of [age, objects, inGrace, synced]) family.clear();
      for (const store of this.stores) {
        raise(inGrace.with(), store.endpointsInGrace);
        for (const kind of store.kinds) {
          raise(age.with(kind), store.ageOf(kind) / 1000);
          raise(objects.with(kind), store.countOf(kind));
        }
      }
      if (this.stores.size > 0) synced.with().value = Number([...this.stores].every((store) => store.synced));
    });
  }
}

function raise(cell: Cell, value: number): void {
  cell.value = Math.max(cell.value, value);
}
