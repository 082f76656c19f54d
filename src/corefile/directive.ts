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
