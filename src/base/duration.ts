const UNIT_MILLISECONDS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};

/** Reads Go's syntax, such as `1m30s` or `-1.5h`, as milliseconds. */
export function parseDuration(text: string): number | undefined {
  const body = text.replace(/^[+-]/, '');
  if (body === '0') return 0;
  const term = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)/y;
  let total = 0;
  do {
    const [, amount, unit] = term.exec(body) ?? [];
    if (unit === undefined) return undefined;
    total += Number(amount) * (UNIT_MILLISECONDS[unit] as number);
  } while (term.lastIndex < body.length);
  return text.startsWith('-') ? -total : total;
}
