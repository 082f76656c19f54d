import { messageOf } from '../base/errors.ts';
import { CorefileError, type Directive, describeProblem, type Place } from './directive.ts';

/** Ends the reading at once. `parseCorefile` turns it into the last of its errors. */
export class LimitError extends CorefileError {}

const MAX_QUOTED_LENGTH = 120;

/** A word of the Corefile, fit to stand in a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}…` : text);
}

/** Everything that is wrong or doubtful in a Corefile. A line that several blocks import counts once. */
export class Problems {
  /** By their message. */
  readonly errors: Map<string, CorefileError>;
  readonly warnings = new Set<string>();
  readonly #maxErrors: number;

  constructor(maxErrors: number = Infinity, errors: Problems['errors'] = new Map()) {
    this.#maxErrors = maxErrors;
    this.errors = errors;
  }

  fail(place: Place | Directive, problem: string, remedy: string): void {
    const message = describeProblem(place, problem, remedy);
    if (this.errors.has(message)) return;
    if (this.errors.size >= this.#maxErrors)
      throw new LimitError(
        place,
        `more than ${this.#maxErrors} errors`,
        'check that this file is a Corefile',
      );
    this.errors.set(message, new CorefileError(place, problem, remedy));
  }

  warn(place: Place | Directive, problem: string, remedy: string): void {
    this.warnings.add(describeProblem(place, problem, remedy));
  }

  /** Takes down what a directive's `configure` threw. */
  caught(directive: Directive, error: unknown): void {
    if (error instanceof AggregateError) for (const inner of error.errors) this.caught(directive, inner);
    else if (error instanceof CorefileError) this.errors.set(error.message, error);
    else this.fail(directive, messageOf(error), 'correct it or remove the directive');
  }
}

/** A Corefile that cannot be served. The message has a line for each reason. */
export class ConfigurationError extends Error {
  readonly problems: readonly string[];

  constructor(problems: readonly string[]) {
    super(problems.join('\n'));
    this.problems = problems;
  }
}
