import { type Cell, type Histogram, type Metrics, QUERY_TIME_BOUNDS } from '../base/metrics.ts';
import { rcodeNames } from '../wire/mnemonics.ts';

type Labels = Readonly<Record<string, string>>;

export function counter(metrics: Metrics, name: string, help: string, labels: Labels = {}): Cell {
  return metrics.counter({ name, help, labels: Object.keys(labels) }).with(...Object.values(labels));
}

/** CoreDNS 1.11 moved these from `coredns_forward_` to `coredns_proxy_`. Dashboards read both. */
function underBothNames<T>(suffix: string, labels: Labels, make: (name: string, labels: Labels) => T): T[] {
  return [
    make(`coredns_proxy_${suffix}`, { proxy_name: 'forward', ...labels }),
    make(`coredns_forward_${suffix}`, labels),
  ];
}

export interface PoolCounters {
  count(reused: boolean): void;
}

interface ReplyCells {
  readonly responses: Cell;
  readonly durations: readonly Histogram[];
}

/** The cells of one upstream, looked up once. */
export class UpstreamMetrics {
  readonly to: string;
  readonly requests: Cell;
  readonly hedges: Cell;
  readonly discarded: Cell;
  readonly scrubbed: Cell;
  readonly loops: Cell;
  readonly #metrics: Metrics;
  readonly #failedChecks: readonly Cell[];
  readonly #byRcode: ReplyCells[] = [];

  constructor(metrics: Metrics, to: string) {
    const own = (name: string, help: string): Cell => counter(metrics, name, help, { to });
    this.to = to;
    this.#metrics = metrics;
    this.requests = own('coredns_forward_requests_total', 'Queries sent, per upstream.');
    this.hedges = own('truename_forward_hedges_total', 'Queries sent because another upstream was slow.');
    this.discarded = own(
      'truename_forward_discarded_replies_total',
      'Replies that matched no waiting query.',
    );
    this.scrubbed = own(
      'truename_forward_scrubbed_records_total',
      'Records dropped since they concern only the hop to the upstream.',
    );
    this.loops = own(
      'truename_forward_loops_detected_total',
      'Times that an upstream was found to lead back here.',
    );
    this.#failedChecks = this.#twinCounters('healthcheck_failures_total', 'Failed health checks.', { to });
  }

  countFailedCheck(): void {
    for (const cell of this.#failedChecks) cell.value++;
  }

  /** Counts as CoreDNS does, which sends each of the clients' queries by itself. */
  countReply(rcode: number, milliseconds: number, clients: number): void {
    this.#byRcode[rcode] ??= this.#replyCells(rcode);
    const { responses, durations } = this.#byRcode[rcode];
    responses.value += clients;
    this.requests.value += clients - 1;
    for (const histogram of durations) {
      for (let left = clients; left > 0; left--) histogram.observe(milliseconds / 1000);
    }
  }

  pool(proto: string): PoolCounters {
    const labels = { to: this.to, proto };
    const hits = this.#twinCounters('conn_cache_hits_total', 'Queries sent on an open socket.', labels);
    const misses = this.#twinCounters('conn_cache_misses_total', 'Queries that opened a socket.', labels);
    return {
      count(reused: boolean): void {
        for (const cell of reused ? hits : misses) cell.value++;
      },
    };
  }

  #twinCounters(suffix: string, help: string, labels: Labels): Cell[] {
    return underBothNames(suffix, labels, (name, all) => counter(this.#metrics, name, help, all));
  }

  #replyCells(rcode: number): ReplyCells {
    const labels = { to: this.to, rcode: rcodeNames.format(rcode) };
    const help = 'Time that an upstream took to reply.';
    return {
      responses: counter(this.#metrics, 'coredns_forward_responses_total', 'Replies, per upstream.', labels),
      durations: underBothNames('request_duration_seconds', labels, (name, all) =>
        this.#metrics
          .histogram({ name, help, labels: Object.keys(all) }, QUERY_TIME_BOUNDS)
          .with(...Object.values(all)),
      ),
    };
  }
}
