/** The command line cannot be understood. The exit code is 2. */
export class UsageError extends Error {}

export interface Flag {
  readonly help: string;
  /** What its value is called in the help, such as `FILE`. A flag without one is a switch. */
  readonly value?: string;
  readonly default?: string | boolean;
  readonly alias?: string;
}

export type FlagSet = Readonly<Record<string, Flag>>;

/** A command line read by Go's rules: one dash or two, `-name value` or `-name=value`, and `-switch=false`. */
export class Flags<Name extends string = string> {
  readonly positionals: string[] = [];
  readonly #definitions: FlagSet;
  readonly #given = new Map<string, string[]>();

  /** @throws UsageError */
  constructor(definitions: Readonly<Record<Name, Flag>>, args: readonly string[]) {
    this.#definitions = definitions;
    const rest = [...args];
    for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
      const [, written, inline] = /^--?([^-=][^=]*)(?:=(.*))?$/s.exec(arg) ?? [];
      if (arg === '--') this.positionals.push(...rest.splice(0));
      else if (written === undefined) this.positionals.push(arg);
      else this.#take(written, inline, rest);
    }
  }

  has(name: Name): boolean {
    return this.#given.has(name);
  }

  /** The last value given, or else the default. */
  text(name: Name): string | undefined {
    return this.all(name).at(-1) ?? this.#definitions[name]?.default?.toString();
  }

  /** Every value of a flag that may be repeated. */
  all(name: Name): readonly string[] {
    return this.#given.get(name) ?? [];
  }

  isOn(name: Name): boolean {
    return TRUE.test(this.text(name) ?? '');
  }

  /** For a flag with a default. @throws UsageError */
  integer(name: Name, min: number, max: number): number {
    const text = this.text(name) ?? '';
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new UsageError(`-${name} takes a whole number from ${min} to ${max}, not ${JSON.stringify(text)}`);
  }

  /** Reads a lone word as the value of a flag that was not given. */
  takePositionalAs(name: Name): void {
    if (this.positionals.length === 1 && !this.has(name)) this.#given.set(name, this.positionals.splice(0));
  }

  /** @throws UsageError */
  expectNoPositionals(): void {
    if (this.positionals.length > 0)
      throw new UsageError(`extra command line arguments: ${this.positionals.join(' ')}`);
  }

  #take(written: string, inline: string | undefined, rest: string[]): void {
    const found = Object.entries(this.#definitions).find(
      ([name, { alias }]) => written === name || written === alias,
    );
    if (!found) throw new UsageError(`flag provided but not defined: -${written}`);
    const [name, flag] = found;
    const value = inline ?? (flag.value === undefined ? 'true' : rest.shift());
    if (value === undefined) throw new UsageError(`flag needs an argument: -${written}`);
    if (flag.value === undefined && !TRUE.test(value) && !FALSE.test(value)) {
      throw new UsageError(`-${written} takes true or false, not ${JSON.stringify(value)}`);
    }
    this.#given.set(name, [...(this.#given.get(name) ?? []), value]);
  }
}

const TRUE = /^(?:1|t|true)$/i;
const FALSE = /^(?:0|f|false)$/i;

export function describeFlags(definitions: FlagSet): string {
  const rows = Object.entries(definitions).map(([name, flag]) => {
    const names = flag.alias ? `--${name}, -${flag.alias}` : `--${name}`;
    const fallback = flag.default === undefined ? '' : ` (${flag.default})`;
    return [flag.value ? `${names} ${flag.value}` : names, `${flag.help}${fallback}`] as const;
  });
  const width = Math.max(...rows.map(([left]) => left.length));
  return rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`).join('\n');
}
