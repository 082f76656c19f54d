import { type Clock, systemClock } from '../../src/base/clock.ts';
import { Logger, type LogLevel } from '../../src/base/log.ts';
import { Cell, Metrics } from '../../src/base/metrics.ts';
import type { Random } from '../../src/base/random.ts';
import type { Runtime } from '../../src/base/runtime.ts';
import { Versions } from '../../src/base/versions.ts';
import { checkMetric } from './metric-names.ts';

export interface TestRuntime extends Runtime {
  /** Every line logged so far, as the server would print it. */
  readonly logLines: string[];
  /** The sum of the series that have these labels; for a histogram, of their counts. */
  metric(name: string, labels?: Readonly<Record<string, string>>): number;
}

export function seededRandom(seed: number): Random {
  let state = seed;
  return {
    below(bound: number): number {
      state = (state + 0x9e3779b9) | 0;
      let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
      mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
      return Math.floor((((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32) * bound);
    },
  };
}

export function testRuntime(clock: Clock = systemClock, seed = 1): TestRuntime {
  const logLines: string[] = [];
  const metrics = new Metrics();
  const write = (level: LogLevel, source: string, text: string): void =>
    void logLines.push(`[${level}] ${source ? `${source}: ` : ''}${text}`);

  function metric(name: string, labels: Readonly<Record<string, string>> = {}): number {
    const family = metrics.collect().find(({ description }) => description.name === name);
    const names = family?.description.labels ?? [];
    checkMetric(name, labels, family && names);
    if (!family && /_(?:bucket|sum|count)$/.test(name)) throw new Error(`name the histogram, not ${name}`);
    let total = 0;
    for (const { labelValues, cell } of family?.series() ?? []) {
      if (!Object.entries(labels).every(([label, value]) => labelValues[names.indexOf(label)] === value))
        continue;
      total += cell instanceof Cell ? cell.value : cell.counts.reduce((sum, count) => sum + count, 0);
    }
    return total;
  }

  const log = new Logger({ debugging: false, write });
  return { clock, random: seededRandom(seed), log, metrics, versions: new Versions(), logLines, metric };
}
