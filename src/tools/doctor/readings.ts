import type { Sample } from '../../admin/protocol.ts';
import type { Runtime } from '../../base/runtime.ts';
import { HttpClient } from '../../net/http-client.ts';
import { detached, TextStream } from '../common/text-stream.ts';
import type { Program } from './request.ts';

const MAX_SAMPLES = 20_000;
const MAX_PAGE_BYTES = 8 << 20;
const PATIENCE = 5000;
const SAMPLE = /^((?:coredns|truename|go|process)_\w+)(?:\{(.*)\})?\s+(\S+)/;
const LABEL = /(\w+)="((?:\\.|[^"\\])*)"/g;

/** One server's metrics at one moment. */
export class Readings {
  /** Where they came from, in words. */
  readonly origin: string;
  /** Reads them afresh. Undefined for a saved page. */
  readonly again: (() => Promise<Readings>) | undefined;
  readonly #samples: readonly Sample[];

  constructor(origin: string, samples: readonly Sample[], again?: () => Promise<Readings>) {
    this.origin = origin;
    this.#samples = samples;
    this.again = again;
  }

  get program(): Program | undefined {
    if (this.#samples.some(({ name }) => name.startsWith('truename_'))) return 'truename';
    return this.#samples.some(({ name }) => name.startsWith('coredns_')) ? 'CoreDNS' : undefined;
  }

  series(name: string, labels: Readonly<Record<string, string>> = {}): Sample[] {
    const wanted = Object.entries(labels);
    return this.#samples.filter(
      (sample) => sample.name === name && wanted.every(([key, value]) => sample.labels[key] === value),
    );
  }

  sum(name: string, labels?: Readonly<Record<string, string>>): number {
    return this.series(name, labels).reduce((total, { value }) => total + value, 0);
  }
}

/** `place` is the URL of a metrics page, or a file that holds one. */
export async function readMetrics(place: string, runtime: Runtime): Promise<Readings> {
  const isLive = isUrl(place);
  const stream = isLive
    ? new TextStream(place, fetchPage(new URL(place), runtime))
    : await TextStream.open(place);
  const samples: Sample[] = [];
  for await (const line of stream.lines()) {
    if (line.includes('_bucket{')) continue;
    const [, name, labelText = '', value] = SAMPLE.exec(detached(line)) ?? [];
    if (name === undefined || Number.isNaN(Number(value))) continue;
    const labels = Object.fromEntries([...labelText.matchAll(LABEL)].map(([, key, text]) => [key, text]));
    if (samples.push({ name, labels, value: Number(value) }) > MAX_SAMPLES) {
      throw new Error(`it has more than ${MAX_SAMPLES} series`);
    }
  }
  const readings = new Readings(stream.name, samples, isLive ? () => readMetrics(place, runtime) : undefined);
  if (!readings.program) throw new Error('it holds no metric of CoreDNS or truename');
  return readings;
}

export const isUrl = (place: string): boolean => /^https?:\/\//.test(place);

async function* fetchPage(url: URL, runtime: Runtime): AsyncGenerator<Buffer> {
  const http = await HttpClient.open({ server: new URL(url.origin), credentials: () => ({}) }, runtime);
  const pieces: Buffer[] = [];
  try {
    const path = url.pathname === '/' ? '/metrics' : url.pathname;
    const limits = { patience: PATIENCE, strict: true, maxBytes: MAX_PAGE_BYTES };
    await http.stream(
      { path, headers: { accept: 'text/plain' }, signal: new AbortController().signal, ...limits },
      (piece) => void pieces.push(piece),
    );
  } finally {
    http.close();
  }
  yield* pieces;
}
