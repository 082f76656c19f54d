import type { Need } from '../test/lab/programs.ts';

/** The default export of each `scenarios/NAME.scenario.ts`. What it starts through the lab ends with it. */
export interface Scenario {
  /** What it shows, in one line. */
  readonly title: string;
  readonly needs: readonly Need[];
  /** Runs only when named, because it is long or needs an input. */
  readonly onlyWhenNamed?: boolean;
  run(report: Report): Promise<void>;
}

export interface Figure {
  readonly label: string;
  readonly measured: string;
  readonly bound: string;
  /** Undefined for a figure that is only reported. */
  readonly holds: boolean | undefined;
}

function quantity(value: number, unit: string): string {
  const maximumFractionDigits = Math.abs(value) >= 100 ? 1 : 3;
  return `${value.toLocaleString('en-US', { maximumFractionDigits })} ${unit}`.trim();
}

/** Collects what a scenario measured. A value that is not a number misses every bound. */
export class Report {
  readonly figures: Figure[] = [];

  atMost(label: string, value: number, bound: number, unit = ''): void {
    this.#add(label, quantity(value, unit), `at most ${quantity(bound, unit)}`, value <= bound);
  }

  atLeast(label: string, value: number, bound: number, unit = ''): void {
    this.#add(label, quantity(value, unit), `at least ${quantity(bound, unit)}`, value >= bound);
  }

  equal(label: string, value: string | number | boolean, expected: string | number | boolean): void {
    this.#add(label, String(value), String(expected), value === expected);
  }

  /** A figure without a bound, such as a peer's. */
  note(label: string, value: number | string, unit = ''): void {
    this.#add(label, typeof value === 'number' ? quantity(value, unit) : value, '', undefined);
  }

  #add(label: string, measured: string, bound: string, holds: boolean | undefined): void {
    this.figures.push({ label, measured, bound, holds });
  }
}

/** The value below which `fraction` of the samples lie. */
export function percentile(samples: readonly number[], fraction: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil(sorted.length * fraction) - 1)] ?? Number.NaN;
}
