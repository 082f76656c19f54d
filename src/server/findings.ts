import { messageOf } from '../base/errors.ts';
import { CorefileError, type Directive, describeProblem, type Place } from '../corefile/directive.ts';

/** Everything that is wrong or doubtful in a Corefile. A line that several blocks import counts once. */
export class Findings {
  readonly errors: Set<string>;
  readonly warnings = new Set<string>();

  constructor(errors: Set<string> = new Set()) {
    this.errors = errors;
  }

  error(place: Place | Directive, problem: string, remedy: string): void {
    this.errors.add(describeProblem(place, problem, remedy));
  }

  warn(place: Place | Directive, problem: string, remedy: string): void {
    this.warnings.add(describeProblem(place, problem, remedy));
  }

  /** Takes down what a directive's `configure` threw. */
  caught(directive: Directive, error: unknown): void {
    if (error instanceof AggregateError) for (const inner of error.errors) this.caught(directive, inner);
    else if (error instanceof CorefileError) this.errors.add(error.message);
    else this.error(directive, messageOf(error), 'correct it or remove the directive');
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
