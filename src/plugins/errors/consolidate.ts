import type { Timer } from '../../base/clock.ts';
import { formatDuration } from '../../base/duration.ts';
import type { LogLevel } from '../../base/log.ts';
import type { Runtime } from '../../base/runtime.ts';
import { expectArgs, readChoice, readDurationOrZero } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { readPattern } from '../../corefile/patterns.ts';
import type { Pattern } from '../../lang/pattern.ts';

export interface ConsolidateRule {
  readonly period: number;
  readonly pattern: Pattern;
  readonly level: LogLevel;
  readonly showFirst: boolean;
}

const USAGE = 'consolidate DURATION REGEX [LEVEL] [show_first]';

export function readRule(line: Directive): ConsolidateRule {
  const showFirst = line.args.length > 2 && line.args.at(-1) === 'show_first';
  const args = expectArgs(line, 2, showFirst ? 4 : 3, USAGE);
  const [period = '', source = '', level = 'error'] = showFirst ? args.slice(0, -1) : args;
  return {
    period: readDurationOrZero(line, period),
    pattern: readPattern(line, source),
    level: readChoice(line, level, ['error', 'warning', 'info', 'debug']).toUpperCase() as LogLevel,
    showFirst,
  };
}

/** Counts the errors that match one rule, and logs one line for each period in which there were any. */
export class Consolidator {
  readonly #rule: ConsolidateRule;
  readonly #runtime: Runtime;
  #count = 0;
  #timer: Timer | undefined;

  constructor(rule: ConsolidateRule, runtime: Runtime) {
    this.#rule = rule;
    this.#runtime = runtime;
  }

  /** False if the error is not this rule's. */
  take(error: string, line: string): boolean {
    const { pattern, period, level, showFirst } = this.#rule;
    if (!pattern.test(error)) return false;
    if (++this.#count > 1) return true;
    if (showFirst) this.#runtime.log.at(level, line);
    this.#timer = this.#runtime.clock.after(period, () => this.flush());
    return true;
  }

  flush(): void {
    const { pattern, period, level, showFirst } = this.#rule;
    if (this.#count > Number(showFirst)) {
      const summary = `${this.#count} errors like '${pattern.source}' occurred in last ${formatDuration(period)}`;
      this.#runtime.log.at(level, summary);
    }
    this.#timer?.cancel();
    this.#count = 0;
  }
}
