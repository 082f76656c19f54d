import type { Cell, Family } from '../../base/metrics.ts';
import type { Observer } from '../../chain/exchange.ts';
import type { Host } from '../../chain/plugin.ts';
import type { Route } from '../../chain/trail.ts';
import type { LowerName } from '../../wire/name.ts';
import { PARTITION_NAMES, type PartitionName } from './options.ts';
import type { MemoryBudget } from './partition.ts';
import type { CacheStore } from './store.ts';

/** The counters of one listener. */
export interface CacheCounters {
  readonly countHit: Readonly<Record<PartitionName, Observer>>;
  readonly servedStale: Cell;
  readonly prefetches: Cell;
  readonly countMiss: Observer;
}

const LABELS = ['server', 'zones', 'view'];
const TYPED_LABELS = ['server', 'type', 'zones', 'view'];

function counter(host: Host, name: string, help: string, labels: string[] = LABELS): Family<Cell> {
  return host.metrics.counter({ name: `coredns_cache_${name}_total`, help, labels });
}

function makeCounters(host: Host, { server, view }: Route, zones: string): CacheCounters {
  const cell = (name: string, help: string): Cell => counter(host, name, help).with(server, zones, view);
  const hits = counter(host, 'hits', 'Queries answered from the cache.', TYPED_LABELS);
  const requests = cell('requests', 'Queries that the cache was consulted for.');
  const misses = cell('misses', 'Queries that had to wait for an upstream.');
  // Dashboards read it. It stays at zero because `forward` discards such replies and waits on.
  cell('drops', 'Replies left out of the cache because they answer another question.');
  const counting =
    (outcome: Cell): Observer =>
    () => {
      requests.value++;
      outcome.value++;
    };
  return {
    countHit: {
      success: counting(hits.with(server, 'success', zones, view)),
      denial: counting(hits.with(server, 'denial', zones, view)),
    },
    servedStale: cell('served_stale', 'Queries answered from an expired entry.'),
    prefetches: cell('prefetch', 'Refreshes made in the background.'),
    countMiss: counting(misses),
  };
}

/** Returns the way to find a route's counters. */
export function countQueries(host: Host, zones: readonly LowerName[]): (route: Route) => CacheCounters {
  const byRoute = new Map<Route, CacheCounters>();
  const countersOf = (route: Route): CacheCounters => {
    let counters = byRoute.get(route);
    if (!counters) {
      counters = makeCounters(host, route, zones.join(','));
      byRoute.set(route, counters);
    }
    return counters;
  };
  for (const route of host.routes) countersOf(route);
  return countersOf;
}

/** Listeners of a block share its store, so each shows the same size, and the first one shows the evictions. */
export function reportContents(
  host: Host,
  zoneList: readonly LowerName[],
  store: CacheStore,
  budget: MemoryBudget,
): void {
  const { metrics, routes } = host;
  const zones = zoneList.join(',');
  const entries = metrics.gauge({
    name: 'coredns_cache_entries',
    help: 'Entries in the cache.',
    labels: TYPED_LABELS,
  });
  const evictions = counter(host, 'evictions', 'Entries removed to make room.', TYPED_LABELS);
  const bytes = metrics.gauge({
    name: 'truename_cache_bytes',
    help: 'Memory held by the entries of all caches.',
  });
  const limit = metrics.gauge({
    name: 'truename_cache_limit_bytes',
    help: 'Memory that all caches may hold.',
  });
  const cancel = metrics.beforeCollect(() => {
    bytes.with().value = budget.bytes;
    limit.with().value = budget.limit;
    for (const type of PARTITION_NAMES) {
      const partition = store.partitions[type];
      for (const { server, view } of routes) {
        entries.with(server, type, zones, view).value = partition.entries.size;
        evictions.with(server, type, zones, view).value += partition.evictions;
        partition.evictions = 0;
      }
    }
  });
  host.onStop(() => {
    cancel();
    // Whichever configuration goes on fills these in again at the next scrape.
    for (const gauge of [entries, bytes, limit]) gauge.clear();
  });
}
