import { percentile } from '../scenarios/scenario.ts';
import type { ContenderName } from './contenders.ts';
import type { Sample } from './load.ts';
import type { Row } from './rows.ts';

/** Each contender's samples, one per round. */
export type Samples = ReadonlyMap<ContenderName, readonly Sample[]>;

export interface Bar {
  readonly contender: ContenderName;
  readonly perCpuSecond: number;
}

export const median = (values: readonly number[]): number => percentile(values, 0.5);
const perCpuSecond = ({ right, cpuSeconds }: Sample): number => right / cpuSeconds;
const sum = (samples: readonly Sample[], field: 'wrong' | 'lost'): number =>
  samples.reduce((total, sample) => total + sample[field], 0);

export function spread(values: readonly number[], digits = 0): string {
  const [middle, least, most] = [median(values), Math.min(...values), Math.max(...values)].map((value) =>
    value.toFixed(digits),
  );
  return `${middle} (${least}–${most})`;
}

export function printTable(
  title: string,
  header: readonly string[],
  rows: readonly (readonly string[])[],
): void {
  const widths = header.map((_, column) =>
    Math.max(...[header, ...rows].map((row) => row[column]?.length ?? 0)),
  );
  const line = (row: readonly string[]): string =>
    `  ${widths.map((width, column) => (row[column] ?? '').padEnd(width)).join('  ')}`.trimEnd();
  console.log(['', title, ...[header, ...rows].map(line)].join('\n'));
}

/** Prints each figure as its median and range over the rounds, and remembers what fell short. */
export class Results {
  readonly misses: string[] = [];
  readonly bars = new Map<string, readonly Bar[]>();

  throughput(row: Row, samples: Samples): void {
    const ours = samples.get('truename') ?? [];
    const lines = [...samples].map(([name, own]) => {
      const target = row.targets[name];
      const ratios = own.map((sample, round) => perCpuSecond(ours[round] as Sample) / perCpuSecond(sample));
      const verdict = target && this.judge(`${row.title}, against ${name}`, median(ratios) >= target);
      return [
        name,
        spread(own.map((sample) => perCpuSecond(sample) / 1000)),
        `${(100 * median(own.map(({ cpuSeconds, seconds }) => cpuSeconds / seconds))).toFixed(0)}%`,
        this.faults(row.title, name, own),
        ...(verdict ? [spread(ratios, 2), `${target} ${verdict}`] : []),
      ];
    });
    printTable(row.title, ['', 'k answers/CPU-s', 'busy', 'wrong, lost', 'truename ÷ it', 'target'], lines);
    const bars = [...samples].map(([contender, own]) => ({
      contender,
      perCpuSecond: median(own.map(perCpuSecond)),
    }));
    this.bars.set(row.title, bars);
  }

  latency(title: string, samples: Samples): void {
    const typical = (name: ContenderName, field: 'p99' | 'p999'): number =>
      median((samples.get(name) ?? []).map((sample) => sample[field]));
    const holds = (['p99', 'p999'] as const).every(
      (field) => typical('truename', field) <= typical('CoreDNS', field),
    );
    const lines = [...samples].map(([name, own]) => [
      name,
      ...(['p50', 'p99', 'p999'] as const).map((field) => spread(own.map((sample) => sample[field]))),
      this.faults(title, name, own),
      name === 'CoreDNS' ? `no worse: ${this.judge(title, holds)}` : '',
    ]);
    printTable(title, ['', 'p50 µs', 'p99 µs', 'p99.9 µs', 'wrong, lost', 'target'], lines);
  }

  forwarding(title: string, samples: Samples, peakRss: ReadonlyMap<ContenderName, number>): void {
    const p99 = (name: ContenderName): number =>
      median((samples.get(name) ?? []).map((sample) => sample.p99));
    const lines = [...samples].map(([name, own]) => [
      name,
      ...(['p50', 'p99'] as const).map((field) =>
        spread(
          own.map((sample) => sample[field] / 1000),
          2,
        ),
      ),
      name === 'upstream' ? '' : (1e6 / median(own.map(perCpuSecond))).toFixed(0),
      name === 'upstream' ? '' : (peakRss.get(name) ?? Number.NaN).toFixed(0),
      this.faults(title, name, own),
      name === 'CoreDNS' ? `p99 no worse: ${this.judge(title, p99('truename') <= p99(name))}` : '',
    ]);
    printTable(title, ['', 'p50 ms', 'p99 ms', 'CPU µs', 'peak MiB', 'wrong, lost', 'target'], lines);
  }

  /** Seconds, of which truename's must be no more than CoreDNS's. */
  duration(title: string, times: ReadonlyMap<ContenderName, readonly number[]>): void {
    const holds = median(times.get('truename') ?? []) <= median(times.get('CoreDNS') ?? []);
    const lines = [...times].map(([name, own]) => [
      name,
      spread(own, 1),
      name === 'CoreDNS' ? `no longer: ${this.judge(title, holds)}` : '',
    ]);
    printTable(title, ['', 'seconds', 'target'], lines);
  }

  memory(
    idle: ReadonlyMap<ContenderName, number>,
    peak: ReadonlyMap<ContenderName, number>,
    idleLimit: number,
  ): void {
    const lines = [...idle].map(([name, size]) => [
      name,
      size.toFixed(0),
      (peak.get(name) ?? Number.NaN).toFixed(0),
      name === 'truename' ? `idle at most ${idleLimit}: ${this.judge('Idle RSS', size <= idleLimit)}` : '',
    ]);
    printTable('Resident memory, MiB', ['', 'idle', 'peak in these runs', 'target'], lines);
  }

  faults(title: string, name: ContenderName, samples: readonly Sample[]): string {
    if (name === 'truename')
      this.judge(`${title}: wrong or lost answers`, sum(samples, 'wrong') + sum(samples, 'lost') === 0);
    return `${sum(samples, 'wrong')}, ${sum(samples, 'lost')}`;
  }

  judge(what: string, holds: boolean): string {
    if (!holds) this.misses.push(what);
    return holds ? 'met' : 'MISSED';
  }
}
