import {
  type Cell,
  type Family,
  type Histogram,
  type MetricDescription,
  type Metrics,
  QUERY_TIME_BOUNDS,
} from '../../base/metrics.ts';
import type { Observer } from '../../chain/exchange.ts';
import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Route } from '../../chain/trail.ts';
import { rcodeNames, typeNames } from '../../wire/mnemonics.ts';

/** 8291 is CoreDNS's own slip for 8191, and dashboards have it. */
const SIZE_BOUNDS = [0, 100, 200, 300, 400, 511, 1023, 2047, 4095, 8291, 16_000, 32_000, 48_000, 64_000];
const ROUTE_LABELS = ['server', 'zone', 'view'];

/** All other types count as `other`, so that a client cannot make series. */
const LABELLED_TYPES: ReadonlySet<number | undefined> = new Set(
  'A AAAA ANY AXFR CNAME DNSKEY DS HTTPS IXFR MX NS NSEC NSEC3 PTR RRSIG SOA SRV SVCB TXT'
    .split(' ')
    .map(typeNames.parse),
);

interface TransportCells {
  readonly requests: Cell;
  readonly requestSizes: Histogram;
  readonly responseSizes: Histogram;
}

/** Makes one observer for each kind of exchange, with its cells already looked up. */
export class QueryMetrics {
  readonly #requests: Family<Cell>;
  readonly #responses: Family<Cell>;
  readonly #dnssecRequests: Family<Cell>;
  readonly #durations: Family<Histogram>;
  readonly #requestSizes: Family<Histogram>;
  readonly #responseSizes: Family<Histogram>;
  /** By route, by the plugin that answered, and by type, rcode and DO in one number. */
  readonly #observers = new WeakMap<Route, Map<string, Map<number, Observer>>>();

  constructor(metrics: Metrics) {
    const describe = (name: string, help: string, ...labels: string[]): MetricDescription => ({
      name,
      help,
      labels: [...ROUTE_LABELS, ...labels],
    });
    this.#requests = metrics.counter(
      describe('coredns_dns_requests_total', 'Queries.', 'proto', 'family', 'type'),
    );
    this.#responses = metrics.counter(describe('coredns_dns_responses_total', 'Replies.', 'rcode', 'plugin'));
    this.#dnssecRequests = metrics.counter(
      describe('coredns_dns_do_requests_total', 'Queries with the DO bit.'),
    );
    this.#durations = metrics.histogram(
      describe('coredns_dns_request_duration_seconds', 'Time from reading a query to its reply.'),
      QUERY_TIME_BOUNDS,
    );
    this.#requestSizes = metrics.histogram(
      describe('coredns_dns_request_size_bytes', 'Sizes of queries.', 'proto'),
      SIZE_BOUNDS,
    );
    this.#responseSizes = metrics.histogram(
      describe('coredns_dns_response_size_bytes', 'Sizes of replies, uncompressed.', 'proto'),
      SIZE_BOUNDS,
    );
  }

  observer(route: Route, { type, dnssecOk }: Query, { plugin, rcode }: Reply): Observer {
    const labelledType = LABELLED_TYPES.has(type) ? type : 0;
    const key = (labelledType << 13) | (rcode << 1) | Number(dnssecOk);
    let observer = this.#observers.get(route)?.get(plugin)?.get(key);
    if (!observer) {
      observer = this.#makeObserver(route, labelledType, dnssecOk, plugin, rcode);
      const byPlugin = this.#observers.get(route) ?? new Map<string, Map<number, Observer>>();
      this.#observers.set(
        route,
        byPlugin.set(plugin, (byPlugin.get(plugin) ?? new Map()).set(key, observer)),
      );
    }
    return observer;
  }

  #makeObserver(route: Route, type: number, dnssecOk: boolean, plugin: string, rcode: number): Observer {
    const place = [route.server, route.zone, route.view];
    const responses = this.#responses.with(...place, rcodeNames.format(rcode), plugin);
    const durations = this.#durations.with(...place);
    const dnssecRequests = dnssecOk ? this.#dnssecRequests.with(...place) : undefined;
    const byTransport: (TransportCells | undefined)[] = [undefined, undefined, undefined, undefined];
    const cellsFor = (proto: string, ipv6: boolean): TransportCells => ({
      requests: this.#requests.with(
        ...place,
        proto,
        ipv6 ? '2' : '1',
        type ? typeNames.format(type) : 'other',
      ),
      requestSizes: this.#requestSizes.with(...place, proto),
      responseSizes: this.#responseSizes.with(...place, proto),
    });
    return (exchange) => {
      const { protocol, ipv6 } = exchange;
      const index = (protocol === 'udp' ? 0 : 2) + (ipv6 ? 1 : 0);
      byTransport[index] ??= cellsFor(protocol, ipv6);
      const cells = byTransport[index];
      cells.requests.value++;
      cells.requestSizes.observe(exchange.requestSize);
      cells.responseSizes.observe(exchange.replySize);
      responses.value++;
      durations.observe(exchange.seconds);
      if (dnssecRequests) dnssecRequests.value++;
    };
  }
}
