import { once } from 'node:events';
import { type IncomingMessage, request as plainRequest } from 'node:http';
import { type RequestOptions, request as secureRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { checkMetric } from '../support/metric-names.ts';

export interface HttpReply {
  readonly status: number;
  readonly body: string;
}

/** One request, on a connection of its own unless an agent is given. */
export async function httpRequest(
  url: string,
  options: RequestOptions = {},
  body?: string,
): Promise<HttpReply> {
  const send = url.startsWith('https:') ? secureRequest : plainRequest;
  const request = send(url, { agent: false, signal: AbortSignal.timeout(60_000), ...options });
  const [response] = (await once(request.end(body), 'response')) as [IncomingMessage];
  // From here on a failure surfaces through the body.
  request.on('error', () => {});
  return { status: response.statusCode ?? 0, body: await text(response) };
}

/** The sum of the series in a Prometheus exposition that have this name and these labels. */
export function metricIn(
  exposition: string,
  name: string,
  labels: Readonly<Record<string, string>> = {},
): number {
  const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
  const lines = exposition.split('\n');
  if (!lines.some((line) => line.startsWith('# TYPE '))) throw new Error(`no metrics in: ${lines[0]}`);
  if (lines.includes(`# TYPE ${name} histogram`)) throw new Error(`${name} needs _count, _sum or _bucket`);
  const series = lines.filter((line) => line.startsWith(`${name} `) || line.startsWith(`${name}{`));
  checkMetric(name, labels, series[0] ? (series[0].match(/\w+(?==")/g) ?? []) : undefined);
  return series
    .filter((line) => wanted.every((pair) => line.includes(`{${pair}`) || line.includes(`,${pair}`)))
    .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0);
}
