import { expect } from 'vitest';
import { NO_BYTES } from '../../src/base/bytes.ts';
import { Cell } from '../../src/base/metrics.ts';
import type { Random } from '../../src/base/random.ts';
import { Flag, OptionCode, RecordType } from '../../src/wire/constants.ts';
import type { EdnsOption, ResourceRecord } from '../../src/wire/message.ts';
import { type Answer, type AskOptions, linesOf } from './dns-client.ts';
import { ManualClock } from './manual-clock.ts';
import { seededRandom } from './test-runtime.ts';
import { startServer, type TestServer, type TestServerOptions } from './test-server.ts';

export interface TableProperty
  extends Pick<TestServerOptions, 'files' | 'environment' | 'plugins' | 'provisions'> {
  readonly names: readonly string[];
  readonly types?: readonly string[];
  readonly classes?: readonly string[];
  /** Addresses to ask from. */
  readonly clients?: readonly string[];
  /** EDNS options that some of the queries carry. */
  readonly clientOptions?: readonly EdnsOption[];
  readonly steps?: number;
  readonly seed?: number;
  /** The most that the clock moves between two queries, in milliseconds. By default it stands still. */
  readonly maxPause?: number;
  /** Runs before each query and may change the data of both servers alike. */
  between?(servers: readonly TestServer[], random: Random, clock: ManualClock): void | Promise<void>;
}

/** These count the table itself, sockets or upstream traffic, none of which is meant to be equal. */
const UNCOMPARED_METRICS =
  /^truename_(table|tcp|worker|queue)_|^coredns_(proxy|forward)_|^coredns_plugin_enabled|_info$|^process_/;

/** Leaves out what is random by design: the order of records, and the client's port in `whoami`'s SRV. */
function comparable({ size: _size, answer, authority, additional, ...rest }: Answer): unknown {
  const lines = (records: readonly ResourceRecord[]): string[] => linesOf(records).sort();
  const extra = lines(additional).map((line) =>
    line.replace(/^(_(?:udp|tcp)\..* SRV 0 0) \d+ \.$/i, '$1 PORT .'),
  );
  const kept = rest.flags & Flag.TC ? answer.map(({ name, type }) => `${name} ${type}`) : lines(answer);
  const order = answer.map(({ type }) => type === RecordType.CNAME);
  return { ...rest, answer: kept, order, authority: lines(authority), additional: extra };
}

function counts({ runtime, port, directory }: TestServer): Record<string, number> {
  const result: Record<string, number> = {};
  for (const family of runtime.metrics.collect()) {
    if (family.kind === 'gauge' || UNCOMPARED_METRICS.test(family.description.name)) continue;
    for (const { labelValues, cell } of family.series()) {
      const labels = labelValues.join().replaceAll(`:${port}`, '').replaceAll(directory, '');
      const count = cell instanceof Cell ? cell.value : cell.counts.reduce((sum, one) => sum + one, 0);
      if (count !== 0) result[`${family.description.name}{${labels}}`] = count;
    }
  }
  return result;
}

function logged({ runtime, directory }: TestServer): string[] {
  return runtime.logLines.map((line) => line.replaceAll(directory, '').replace(/:\d{4,5}\b/g, ':PORT'));
}

/**
 * The governing property: under a seeded run of queries from several clients, a server with the answer
 * table answers, counts and logs as one without. Gives the number of replies that came from the table.
 */
export async function expectSameWithTableOnAndOff(
  corefile: string,
  property: TableProperty,
): Promise<number> {
  const { names, types = ['A', 'AAAA'], classes = ['IN'], steps = 150, maxPause = 0 } = property;
  const { clients = ['127.0.0.1', '127.0.0.2', '127.0.0.3'], clientOptions } = property;
  const random = seededRandom(property.seed ?? 1);
  const pick = <T>(items: readonly T[]): T => items[random.below(items.length)] as T;
  const rarely = (): boolean => random.below(10) === 0;
  const clock = new ManualClock();
  const on = await startServer(corefile, { ...property, clock, table: true });
  const off = await startServer(corefile, { ...property, clock, table: false });

  for (let step = 0; step < steps; step++) {
    await property.between?.([on, off], random, clock);
    if (maxPause > 0) await clock.advance(random.below(maxPause + 1));
    const name = pick(names).replace(/[a-z]/g, (letter) => (rarely() ? letter.toUpperCase() : letter));
    const type = pick(types);
    const options: AskOptions = {
      id: step,
      class: pick(classes),
      from: pick(clients),
      tcp: random.below(4) === 0,
      edns: pick([false, 512, 1232, 4096] as const),
      dnssecOk: rarely(),
      checkingDisabled: rarely(),
      authenticData: rarely(),
      recursionDesired: !rarely(),
      options: rarely()
        ? [{ code: OptionCode.NSID, data: NO_BYTES }]
        : clientOptions && rarely()
          ? clientOptions
          : [],
    };
    const [withTable, without] = await Promise.all([
      on.ask(name, type, options),
      off.ask(name, type, options),
    ]);
    expect(comparable(withTable), `${name} ${type} ${JSON.stringify(options)}`).toEqual(comparable(without));
  }
  expect(counts(on)).toEqual(counts(off));
  expect(logged(on)).toEqual(logged(off));
  await Promise.all([on.close(), off.close()]);
  return on.runtime.metric('truename_table_lookups_total', { result: 'hit' });
}
