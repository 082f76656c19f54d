import { compilePattern, type Pattern, PatternError } from '../lang/pattern.ts';
import { CorefileError, type Directive } from './directive.ts';

/** An argument that is a regular expression. */
export function readPattern(line: Directive, text: string): Pattern {
  try {
    return compilePattern(text);
  } catch (error) {
    if (!(error instanceof PatternError)) throw error;
    throw new CorefileError(line, error.message, "write a short one in Go's (RE2) syntax");
  }
}
