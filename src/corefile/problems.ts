import { CorefileError, type Directive, describeProblem, type Place } from './directive.ts';
import { MAX_ERRORS } from './limits.ts';

/** Ends the reading at once. `parseCorefile` turns it into the last of its errors. */
export class LimitError extends CorefileError {}

const MAX_QUOTED_LENGTH = 120;

/** A word of the Corefile, fit to stand in a message. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}…` : text);
}

/** What is wrong so far. A faulty snippet is reported once, however often it is imported. */
export class Problems {
  readonly errors: CorefileError[] = [];
  readonly warnings: string[] = [];
  readonly #seen = new Set<string>();

  fail(place: Place | Directive, problem: string, remedy: string): void {
    if (!this.#isNew(describeProblem(place, problem, remedy))) return;
    if (this.errors.length >= MAX_ERRORS) {
      throw new LimitError(place, `more than ${MAX_ERRORS} errors`, 'check that this file is a Corefile');
    }
    this.errors.push(new CorefileError(place, problem, remedy));
  }

  warn(place: Place | Directive, problem: string, remedy: string): void {
    const warning = describeProblem(place, problem, remedy);
    if (this.#isNew(warning)) this.warnings.push(warning);
  }

  #isNew(message: string): boolean {
    return this.#seen.size < this.#seen.add(message).size;
  }
}
