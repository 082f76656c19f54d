/**
 * Plain cells that the query path can hold on to and increment. The `prometheus` plugin reads them
 * at scrape time. Label values must come from configuration or from a closed set, never from a query.
 */

export class Cell {
  value = 0;
}

export class Histogram {
  readonly bounds: readonly number[];
  /** Not cumulative. The last one counts what exceeds every bound. */
  readonly counts: Float64Array;
  sum = 0;

  constructor(bounds: readonly number[]) {
    this.bounds = bounds;
    this.counts = new Float64Array(bounds.length + 1);
  }

  observe(value: number): void {
    const { bounds, counts } = this;
    let bucket = 0;
    while (bucket < bounds.length && value > (bounds[bucket] as number)) bucket++;
    counts[bucket] = (counts[bucket] as number) + 1;
    this.sum += value;
  }
}

export interface MetricDescription {
  /** In full: `coredns_…` for CoreDNS's own metrics, `truename_…` for ours. */
  readonly name: string;
  readonly help: string;
  readonly labels?: readonly string[];
}

export type MetricKind = 'counter' | 'gauge' | 'histogram';

export interface Series<T> {
  readonly labelValues: readonly string[];
  readonly cell: T;
}

export class Family<T> {
  readonly kind: MetricKind;
  readonly description: MetricDescription;
  readonly #makeCell: () => T;
  readonly #series = new Map<string, Series<T>>();

  constructor(kind: MetricKind, description: MetricDescription, makeCell: () => T) {
    this.kind = kind;
    this.description = description;
    this.#makeCell = makeCell;
  }

  /** Looks the cell up by a joined key, so busy callers keep the result. */
  with(...labelValues: string[]): T {
    const key = labelValues.join('\n');
    let series = this.#series.get(key);
    if (!series) {
      series = { labelValues, cell: this.#makeCell() };
      this.#series.set(key, series);
    }
    return series.cell;
  }

  remove(...labelValues: string[]): void {
    this.#series.delete(labelValues.join('\n'));
  }

  clear(): void {
    this.#series.clear();
  }

  series(): Iterable<Series<T>> {
    return this.#series.values();
  }
}

/** One per server. It outlives reloads, so asking for a name again gives the same family. */
export class Metrics {
  readonly #families = new Map<string, Family<Cell | Histogram>>();
  readonly #refreshers = new Set<(isScrape: boolean) => void>();

  counter(description: MetricDescription): Family<Cell> {
    return this.#family('counter', description, () => new Cell());
  }

  gauge(description: MetricDescription): Family<Cell> {
    return this.#family('gauge', description, () => new Cell());
  }

  histogram(description: MetricDescription, bounds: readonly number[]): Family<Histogram> {
    return this.#family('histogram', description, () => new Histogram(bounds));
  }

  /** For gauges that are worked out on demand. Returns the function that cancels it. */
  beforeCollect(refresh: (isScrape: boolean) => void): () => void {
    this.#refreshers.add(refresh);
    return () => this.#refreshers.delete(refresh);
  }

  /** Only a scrape may reset a gauge that covers the time since the last one. */
  collect(isScrape = true): Family<Cell | Histogram>[] {
    for (const refresh of this.#refreshers) refresh(isScrape);
    return [...this.#families.values()];
  }

  #family<T extends Cell | Histogram>(
    kind: MetricKind,
    description: MetricDescription,
    makeCell: () => T,
  ): Family<T> {
    const family = this.#families.get(description.name) ?? new Family(kind, description, makeCell);
    this.#families.set(description.name, family);
    return family as Family<T>;
  }
}

export function doublingBounds(first: number, count: number): number[] {
  return Array.from({ length: count }, (_, index) => first * 2 ** index);
}

/** CoreDNS's buckets for the time that a query takes, in seconds. */
export const QUERY_TIME_BOUNDS: readonly number[] = doublingBounds(0.00025, 16);
