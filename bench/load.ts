import { join } from 'node:path';
import { COREDNS, CURRENT_COREDNS } from '../test/lab/dns-server.ts';
import { scratchDirectory } from '../test/lab/resources.ts';
import type { Contender } from './contenders.ts';
import { cpuSecondsOf } from './machine.ts';
import type { Question } from './questions.ts';

/** How queries are sent; `native/generator.c` explains each. */
export interface Shape {
  readonly protocol: 'udp' | 'tcp';
  readonly sockets: number;
  readonly burst: number;
  readonly window: number;
  readonly rate?: number;
  /** Queries after which a connection is replaced. */
  readonly perConnection?: number;
  /** Each socket has an address and questions of its own. */
  readonly asPods?: boolean;
}

export interface Sample {
  readonly right: number;
  readonly wrong: number;
  readonly lost: number;
  readonly seconds: number;
  readonly cpuSeconds: number;
  /** In microseconds, and only at a fixed rate. */
  readonly p50: number;
  readonly p99: number;
  readonly p999: number;
}

/** CoreDNS 1.8.4 closes a connection after this many queries. */
const COREDNS_QUERIES_PER_CONNECTION = 128;
/** Keeps an A and an AAAA question that belong together in one burst. */
const SERIAL_STEP = 64;

/** One kind of load on one server. Each run goes on where the last one stopped. */
export class Load {
  readonly contender: Contender;
  readonly #generator: string;
  readonly #file: string;
  #serial = 0;

  constructor(generator: string, contender: Contender, questions: readonly Question[]) {
    // The others know no cluster. They get its names from the upstream, as they would from the cluster's DNS.
    const instead = contender.server ? undefined : contender.name === 'echo' ? 'echo' : 'derived';
    const lines = questions.map(([name, type, expected]) => `${name} ${type} ${instead ?? expected}\n`);
    this.contender = contender;
    this.#generator = generator;
    this.#file = join(scratchDirectory({ questions: lines.join('') }), 'questions');
  }

  async run(
    { protocol, sockets, burst, window, rate = 0, perConnection, asPods }: Shape,
    seconds: number,
  ): Promise<Sample> {
    const { name, namespace, process } = this.contender;
    const serversLimit =
      name === 'CoreDNS' && CURRENT_COREDNS === COREDNS ? COREDNS_QUERIES_PER_CONNECTION : 0;
    const settings = [
      this.#file,
      protocol,
      seconds,
      this.#serial,
      sockets,
      burst,
      window,
      rate,
      perConnection ?? serversLimit,
      ...(asPods ? ['pods'] : []),
    ];
    // At a fixed rate the generator mostly sleeps, and must not wait behind the control plane when it wakes.
    const priority = rate > 0 ? ['chrt', '--fifo', '1'] : [];
    const before = cpuSecondsOf(process);
    const result = JSON.parse(await namespace.run([...priority, this.#generator, ...settings.map(String)]));
    this.#serial = Math.ceil(result.nextSerial / SERIAL_STEP) * SERIAL_STEP;
    return { ...result, cpuSeconds: cpuSecondsOf(process) - before };
  }
}
