import { type HostPort, parseHostPort } from '../base/address.ts';
import { parseDuration } from '../base/duration.ts';
import type { Mnemonics } from '../wire/mnemonics.ts';
import { type LowerName, ROOT } from '../wire/name.ts';
import { CorefileError, type Directive } from './directive.ts';
import { parseZones } from './zones.ts';

/** Checks the number of arguments. `usage` is the line as the manual gives it: `ttl SECONDS`. */
export function expectArgs(line: Directive, min: number, max: number, usage: string): readonly string[] {
  const count = line.args.length;
  if (count >= min && count <= max) return line.args;
  const problem = `${JSON.stringify(line.name)} has too ${count < min ? 'few' : 'many'} arguments`;
  throw new CorefileError(line, problem, `write it as "${usage}"`);
}

/** For an option that takes exactly one argument. */
export function onlyArg(line: Directive, usage: string): string {
  return expectArgs(line, 1, 1, usage)[0] as string;
}

/** For an option that is a bare word. */
export function switchOn(line: Directive): true {
  expectArgs(line, 0, 0, line.name);
  return true;
}

/** For a directive that may stand once in a server block. */
export function onlyOne(directives: readonly Directive[]): Directive {
  const [first, second] = directives as [Directive, Directive?];
  if (second) {
    throw new CorefileError(
      second,
      'it can be used once per server block',
      `merge it with line ${first.line}`,
    );
  }
  return first;
}

/** Hands each line inside the braces to its reader, and refuses the lines that have none. */
export function readOptions(
  directive: Directive,
  readers: Readonly<Record<string, (line: Directive) => void>>,
): void {
  for (const line of directive.options) {
    const read = Object.hasOwn(readers, line.name) ? readers[line.name] : undefined;
    if (!read) {
      const known = Object.keys(readers).sort().join(', ');
      const remedy = known ? `use one of ${known}` : `remove it, since "${directive.name}" has no options`;
      throw new CorefileError(line, `unknown option ${JSON.stringify(line.name)}`, remedy);
    }
    if (line.options.length > 0) {
      throw new CorefileError(
        line,
        `${JSON.stringify(line.name)} takes no braces`,
        'put its arguments on its line',
      );
    }
    read(line);
  }
}

/** The error for one argument that cannot be read. `expected` completes "give …". */
export function badValue(line: Directive, text: string, expected: string): CorefileError {
  return new CorefileError(
    line,
    `${JSON.stringify(text)} is not valid for "${line.name}"`,
    `give ${expected}`,
  );
}

export function readInteger(line: Directive, text: string, min: number, max: number): number {
  const value = /^[+-]?\d+$/.test(text) ? Number(text) : Number.NaN;
  if (value >= min && value <= max) return value;
  throw badValue(line, text, `a whole number from ${min} to ${max}`);
}

/** In milliseconds, and never negative. */
export function readDuration(line: Directive, text: string): number {
  const duration = parseDuration(text);
  if (duration !== undefined && duration >= 0) return duration;
  throw badValue(line, text, 'a duration such as 500ms, 5s or 1m30s');
}

export function readChoice<const T extends string>(line: Directive, text: string, choices: readonly T[]): T {
  if (choices.includes(text as T)) return text as T;
  throw badValue(line, text, `one of ${choices.join(', ')}`);
}

export function readListenAddress(line: Directive, text: string): HostPort {
  const address = parseHostPort(text);
  if (address) return address;
  throw badValue(line, text, 'an address with a port, such as :8080 or 127.0.0.1:8080');
}

/** Names and CIDR prefixes. Where none is written, `fallback` applies; that is usually the block's zones. */
export function readZones(
  line: Directive,
  texts: readonly string[],
  fallback: readonly LowerName[] = [],
): readonly LowerName[] {
  if (texts.length === 0) return fallback;
  return texts.flatMap((text) => {
    const zones = parseZones(text);
    if (!zones) throw badValue(line, text, 'a domain name or a CIDR prefix');
    return zones;
  });
}

/** `fallthrough [ZONES]`: the zones whose missing names pass to the next plugin. */
export function readFallthrough(line: Directive): readonly LowerName[] {
  return readZones(line, line.args, [ROOT]);
}

/** Reads every line even if some are faulty, so that all their errors are reported at once. */
export function readEach<T>(lines: readonly Directive[], read: (line: Directive) => T): T[] {
  const errors: unknown[] = [];
  const results = lines.flatMap((line) => {
    try {
      return [read(line)];
    } catch (error) {
      errors.push(...(error instanceof AggregateError ? error.errors : [error]));
      return [];
    }
  });
  if (errors.length > 0) throw errors.length === 1 ? errors[0] : new AggregateError(errors);
  return results;
}

export function readMnemonic(line: Directive, text: string, names: Mnemonics, expected: string): number {
  const code = names.parse(text);
  if (code === undefined) throw badValue(line, text, expected);
  return code;
}
