import type { Fields } from '../../base/json-fields.ts';
import type { Runtime } from '../../base/runtime.ts';
import { type Call, type Consumer, collectJson, HttpClient } from '../../net/http-client.ts';
import { loadAccess } from './access.ts';
import { RequestLimits } from './request-limits.ts';
import type { ApiSettings } from './settings.ts';

/** Prometheus's default buckets, which CoreDNS uses for these. */
const BOUNDS: readonly number[] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

/** Requests to the API server: within the operator's limits, and counted as client-go counts them. */
export interface ApiClient {
  /** Tells its cluster from any other. */
  readonly cluster: string;
  stream(call: Call, consume: Consumer): Promise<void>;
  json(call: Call): Promise<Fields>;
  close(): void;
}

export async function openApiClient(settings: ApiSettings, runtime: Runtime): Promise<ApiClient> {
  const { clock, metrics } = runtime;
  const access = await loadAccess(settings);
  const { host } = access.server;
  const requests = metrics.counter({
    name: 'coredns_kubernetes_rest_client_requests_total',
    help: 'Requests to the API server, by status code, method and host.',
    labels: ['code', 'method', 'host'],
  });
  const labels = ['verb', 'host'];
  const durations = metrics.histogram(
    {
      name: 'coredns_kubernetes_rest_client_request_duration_seconds',
      help: 'Time until the API server began to reply.',
      labels,
    },
    BOUNDS,
  );
  const delays = metrics.histogram(
    {
      name: 'coredns_kubernetes_rest_client_rate_limiter_duration_seconds',
      help: 'Time that requests were held back.',
      labels,
    },
    BOUNDS,
  );
  const limits = new RequestLimits(clock, settings);
  const http = await HttpClient.open(access, runtime, (method, code, seconds) => {
    requests.with(code, method, host).value++;
    durations.with(method, host).observe(seconds);
  });

  async function stream(call: Call, consume: Consumer): Promise<void> {
    // A watch that waited for its turn, or held a place for its whole life, would make the data late.
    if (call.query?.watch) return http.stream(call, consume);
    const queuedAt = clock.now();
    await limits.enter(call.signal);
    delays.with(call.method ?? 'GET', host).observe((clock.now() - queuedAt) / 1000);
    return http.stream(call, consume).finally(() => limits.leave());
  }

  return {
    cluster: `${host}\n${access.authority ?? ''}`,
    stream,
    json: (call) => collectJson((consume) => stream(call, consume)),
    close: () => http.close(),
  };
}
