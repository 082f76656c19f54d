import { type HostPort, parseHostPort } from '../base/address.ts';
import { parseDuration } from '../base/duration.ts';
import type { Mnemonics } from '../wire/mnemonics.ts';
import { type LowerName, ROOT } from '../wire/name.ts';
import { CorefileError, type Directive, warnAbout, wordsOf } from './directive.ts';
import { MAX_WORDS_OF_JOINED_OPTIONS } from './limits.ts';
import { quoted } from './problems.ts';
import { oddityOf, parseZones, ZONE_REMEDY } from './zones.ts';

/*
 * Each reader that refuses has a lenient twin, for the places where CoreDNS lets the same thing pass.
 * The twin gives the line CoreDNS's meaning, and warns.
 */

class SurplusError extends CorefileError {
  /** How many arguments the line takes. */
  readonly taken: number;

  constructor(line: Directive, taken: number, usage: string) {
    super(line, `${quoted(line.name)} has too many arguments`, `write it as "${usage}"`);
    this.taken = taken;
  }
}

/** Checks the number of arguments. `usage` is the line as the manual gives it: `ttl SECONDS`. */
export function expectArgs(line: Directive, min: number, max: number, usage: string): readonly string[] {
  if (line.args.length > max) throw new SurplusError(line, max, usage);
  if (line.args.length >= min) return line.args;
  throw new CorefileError(line, `${quoted(line.name)} has too few arguments`, `write it as "${usage}"`);
}

/** Like `expectArgs`, but arguments past `max` have no effect. */
export function leadingArgs(line: Directive, min: number, max: number, usage: string): readonly string[] {
  if (line.args.length <= max) return expectArgs(line, min, max, usage);
  const surplus = quoted(line.args.slice(max).join(' '));
  warnAbout(line, `${surplus} after ${quoted(line.name)} has no effect`, `write it as "${usage}"`);
  return line.args.slice(0, max);
}

/** For an option that takes exactly one argument. */
export function onlyArg(line: Directive, usage: string): string {
  return expectArgs(line, 1, 1, usage)[0] as string;
}

/** Like `onlyArg`, but further arguments have no effect. */
export function firstArg(line: Directive, usage: string): string {
  return leadingArgs(line, 1, 1, usage)[0] as string;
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

/** For a server-wide directive. A snippet may bring the same lines into several blocks. */
export function theSameOne(directives: readonly Directive[]): Directive {
  const [first] = directives as [Directive];
  const other = directives.find((line) => wordsOf(line).join('\n') !== wordsOf(first).join('\n'));
  if (!other) return first;
  const problem = `it applies to every block, and differs from the one at ${first.file}:${first.line}`;
  throw new CorefileError(other, problem, 'merge them into one');
}

/** Like `onlyOne`, but later uses have no effect. */
export function firstOne(lines: readonly Directive[]): Directive {
  return prevail(lines[0] as Directive, lines);
}

/** Like `onlyOne`, but earlier uses have no effect. */
export function lastOne(lines: readonly Directive[]): Directive {
  return prevail(lines.at(-1) as Directive, lines);
}

function prevail(winner: Directive, lines: readonly Directive[]): Directive {
  for (const line of lines.filter((other) => other !== winner)) {
    const problem = `this ${quoted(line.name)} has no effect, since the one at ${winner.file}:${winner.line} counts`;
    warnAbout(line, problem, 'keep one of them');
  }
  return winner;
}

/** Like `onlyOne`, but the uses add up: the last arguments that are given count, with the options of all. */
export function allAsOne(directives: readonly Directive[]): Directive {
  const [first, ...others] = directives as [Directive, ...Directive[]];
  for (const other of others) {
    const problem = `it repeats the one at ${first.file}:${first.line}, and where they differ the later one counts`;
    warnAbout(other, problem, 'merge them');
  }
  const heading = directives.findLast(({ args }) => args.length > 0) ?? first;
  return { ...heading, options: directives.flatMap(({ options }) => options) };
}

type OptionReaders = Readonly<Record<string, (line: Directive) => void>>;

/**
 * Hands each line inside the braces to its reader, and refuses the lines that have none. If a reader finds
 * too many arguments and the surplus begins with an option, the line is read as two, so a reader must count
 * its arguments before it does anything else.
 */
export function readOptions(directive: Directive, readers: OptionReaders): void {
  for (const written of directive.options) {
    let line: Directive | undefined = written;
    while (line) line = readOption(line, directive, readers);
  }
}

/** Returns the next option on the same line, if there is one. */
function readOption(line: Directive, directive: Directive, readers: OptionReaders): Directive | undefined {
  const read = Object.hasOwn(readers, line.name) ? readers[line.name] : undefined;
  if (!read) {
    const known = Object.keys(readers).sort().join(', ');
    const remedy = known ? `use one of ${known}` : `remove it, since "${directive.name}" has no options`;
    throw new CorefileError(line, `unknown option ${quoted(line.name)}`, remedy);
  }
  if (line.options.length > 0) {
    throw new CorefileError(line, `${quoted(line.name)} takes no braces`, 'put its arguments on its line');
  }
  try {
    read(line);
    return undefined;
  } catch (error) {
    if (!(error instanceof SurplusError) || line.args.length > MAX_WORDS_OF_JOINED_OPTIONS) throw error;
    const [name = '', ...args] = line.args.slice(error.taken);
    if (!Object.hasOwn(readers, name)) throw error;
    read({ ...line, args: line.args.slice(0, error.taken) });
    warnAbout(line, `${quoted(name)} is read as the next option`, 'give it a line of its own');
    return { ...line, name, args };
  }
}

/** Like `readOptions` without readers, but what stands in the braces has no effect. */
export function ignoreOptions({ name, options: [first] }: Directive): void {
  if (first) warnAbout(first, `what stands in the braces of ${quoted(name)} has no effect`, 'remove them');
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

/** Like `readDuration`, but a negative one is zero. */
export function readDurationOrZero(line: Directive, text: string): number {
  if ((parseDuration(text) ?? 0) >= 0) return readDuration(line, text);
  warnAbout(line, `${quoted(text)} is negative and is read as zero`, 'remove the minus sign');
  return 0;
}

export function readChoice<const T extends string>(line: Directive, text: string, choices: readonly T[]): T {
  if (choices.includes(text as T)) return text as T;
  throw badValue(line, text, `one of ${choices.join(', ')}`);
}

export function readListenAddress(line: Directive, text: string): HostPort {
  const address = parseHostPort(
    text
      .replace(/:$/, ':0')
      .replace(/:http$/, ':80')
      .replace(/:https$/, ':443'),
  );
  if (address && text.endsWith(':')) warnAbout(line, `${quoted(text)} gets a random port`, 'give one');
  if (address) return address;
  throw badValue(line, text, 'an address with a port, such as :8080 or 127.0.0.1:8080');
}

/**
 * Names and CIDR prefixes. Where none is written, `fallback` applies; that is usually the block's zones.
 * A word that is neither is passed over, so there may be no zone at all.
 */
export function readZones(
  line: Directive,
  texts: readonly string[],
  fallback: readonly LowerName[] = [],
): readonly LowerName[] {
  if (texts.length === 0) return fallback;
  return texts.flatMap((text) => {
    const zones = parseZones(text);
    const oddity = zones
      ? oddityOf(text, zones)
      : { problem: 'is no zone and is passed over', remedy: ZONE_REMEDY };
    if (oddity) warnAbout(line, `${quoted(text)} ${oddity.problem}`, oddity.remedy);
    return zones ?? [];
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
