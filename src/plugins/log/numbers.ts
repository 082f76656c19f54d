/**
 * V8 keeps the text of each number that it converts in a cache, and so in the old generation. Ports, IDs
 * and durations hardly ever repeat, so their text is put together from these tables instead.
 */
const UNPADDED = Array.from({ length: 1000 }, (_, group) => String(group));
const PADDED = UNPADDED.map((digits) => digits.padStart(3, '0'));
const TRIMMED = PADDED.map((digits) => digits.replace(/0+$/, ''));

/** For a whole number that is not negative. */
export function decimal(value: number): string {
  return value < 1000
    ? (UNPADDED[value] as string)
    : decimal(Math.floor(value / 1000)) + PADDED[value % 1000];
}

/** To the nanosecond, without an exponent or trailing zeros. */
export function formatSeconds(seconds: number): string {
  const whole = Math.floor(seconds);
  const fraction = ((seconds - whole) * 1e9) | 0;
  const milli = (fraction / 1e6) | 0;
  const micro = ((fraction / 1e3) | 0) % 1000;
  const nano = fraction % 1000;
  if (nano > 0) return `${decimal(whole)}.${PADDED[milli]}${PADDED[micro]}${TRIMMED[nano]}s`;
  if (micro > 0) return `${decimal(whole)}.${PADDED[milli]}${TRIMMED[micro]}s`;
  return milli > 0 ? `${decimal(whole)}.${TRIMMED[milli]}s` : `${decimal(whole)}s`;
}
