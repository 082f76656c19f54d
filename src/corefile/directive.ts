export interface Place {
  readonly file: string;
  readonly line: number;
}

/** One line of a server block, or of another directive's braces, with the lines in its own braces. */
export interface Directive extends Place {
  readonly name: string;
  readonly args: readonly string[];
  readonly options: readonly Directive[];
  /** The name of the server block's directive that this line is, or stands inside. */
  readonly plugin: string;
  /** The directive whose closing brace stands before this one on its line. */
  readonly follows?: string;
  /** The line of its opening brace, if that is a later one. */
  readonly opensAt?: number;
  /** The brace that closes the options, of which this is the last, stands on its line. */
  readonly hasClosingBrace?: true;
  /** Where warnings about this line go. Only the lines that `configure` gets have it. */
  readonly warnings?: Set<string>;
}

/** Reads `Corefile:7: cache: problem; remedy`. */
export function describeProblem(place: Place | Directive, problem: string, remedy: string): string {
  const plugin = 'plugin' in place ? `${place.plugin}: ` : '';
  return `${place.file}:${place.line}: ${plugin}${problem}; ${remedy}`;
}

export class CorefileError extends Error {
  constructor(place: Place | Directive, problem: string, remedy: string) {
    super(describeProblem(place, problem, remedy));
  }
}

/** The same line, with a place for the warnings about it and about the lines in its braces. */
export function warningInto(warnings: Set<string>, line: Directive): Directive {
  const options = line.options.map((option) => warningInto(warnings, option));
  // Not a spread, which would give each copy a hidden class of its own.
  return Object.assign({}, line, { warnings, options });
}

/** For what is untidy, but which CoreDNS starts with. */
export function warnAbout(line: Directive, problem: string, remedy: string): void {
  line.warnings?.add(describeProblem(line, problem, remedy));
}

/** Its name and arguments, and those of every line in its braces. */
export function wordsOf({ name, args, options }: Directive): string[] {
  return [name, ...args, ...options.flatMap(wordsOf)];
}

/** CoreDNS reads a brace on an option's line as one more argument. In these, it then stands in place of every zone. */
export function takesBraceForZone({ name, args, hasClosingBrace }: Directive): boolean {
  return (
    hasClosingBrace === true && /^(?:fallthrough|disable (?:success|denial))$/.test([name, ...args].join(' '))
  );
}
