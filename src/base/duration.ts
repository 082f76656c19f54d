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
  const term = /(\d+(?:\.\d*)?|\.\d+)(ns|us|\u00b5s|\u03bcs|ms|s|m|h)/y;
  let total = 0;
  do {
    const [, amount, unit] = term.exec(body) ?? [];
    if (unit === undefined) return undefined;
    total += Number(amount) * (UNIT_MILLISECONDS[unit] as number);
  } while (term.lastIndex < body.length);
  return text.startsWith('-') ? -total : total;
}

/** As Go prints one: `1m30s`, `5m0s`, `250ms`. */
export function formatDuration(milliseconds: number): string {
  if (milliseconds > 0 && milliseconds < 1000) return `${milliseconds}ms`;
  const hours = Math.floor(milliseconds / 3_600_000);
  const minutes = Math.floor(milliseconds / 60_000) % 60;
  const larger = hours > 0 ? `${hours}h${minutes}m` : minutes > 0 ? `${minutes}m` : '';
  return `${larger}${(milliseconds % 60_000) / 1000}s`;
}
