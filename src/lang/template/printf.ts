import { display, ExpressionError, isArray, isNumber, typeOf, type Value } from '../expression/values.ts';

const MAX_WIDTH = 1_000;
const MAX_FLOAT_PRECISION = 100;
const VERB = /%([-+# 0]*)(?:\[(\d+)\])?(\d*)(?:\.(\d*))?(?:\[(\d+)\])?(.?)/gs;
const RADIXES: Readonly<Record<string, readonly [radix: number, prefix: string]>> = {
  d: [10, ''],
  v: [10, ''],
  b: [2, '0b'],
  o: [8, '0'],
  x: [16, '0x'],
  X: [16, '0X'],
};

interface Format {
  readonly verb: string;
  readonly flags: string;
  readonly width: number;
  readonly precision: number | undefined;
}

/** Go's `fmt.Sprintf`. Where Go would write `%!d(…)` into the record, this fails and says why. */
export function printf(format: string, args: readonly Value[], spend: (size: number) => void): string {
  let next = 0;
  let reordered = false;
  const text = format.replace(VERB, (_, flags, early, width, precision, late, verb) => {
    if (verb === '%') return '%';
    if (Number(width) > MAX_WIDTH || Number(precision) > MAX_WIDTH) {
      throw new ExpressionError(`printf pads to at most ${MAX_WIDTH} characters`);
    }
    if (early ?? late) [next, reordered] = [Number(early ?? late) - 1, true];
    const value = args[next++];
    if (value === undefined) throw new ExpressionError(`printf has no argument for %${verb}`);
    const part = formatValue(value, {
      verb,
      flags,
      width: Number(width),
      precision: precision && Number(precision),
    });
    spend(part.length);
    return part;
  });
  if (!reordered && next < args.length) throw new ExpressionError('printf has more arguments than verbs');
  return text;
}

function formatValue(value: Value, format: Format): string {
  const { verb, flags, width } = format;
  if (isArray(value)) return `[${value.map((item) => formatValue(item, format)).join(' ')}]`;
  const body = isNumber(value) && verb !== 'c' ? formatNumber(value, format) : formatOther(value, format);
  if (body === undefined) throw new ExpressionError(`printf cannot apply %${verb} to ${typeOf(value)}`);
  if (flags.includes('-')) return body.padEnd(width);
  if (!flags.includes('0')) return body.padStart(width);
  const sign = (isNumber(value) && /^[-+ ]/.exec(body)?.[0]) || '';
  return sign + body.slice(sign.length).padStart(width - sign.length, '0');
}

function formatNumber(value: bigint | number, { verb, flags, precision }: Format): string | undefined {
  const sign = value < 0 ? '-' : (['+', ' '].find((flag) => flags.includes(flag)) ?? '');
  const size = value < 0 ? -value : value;
  if (typeof size === 'number') {
    if (verb === 'f') return sign + size.toFixed(Math.min(Number(precision ?? 6), MAX_FLOAT_PRECISION));
    return verb === 'v' || verb === 'g' ? sign + size : undefined;
  }
  const [radix, prefix] = RADIXES[verb] ?? [];
  if (!radix) return undefined;
  const digits = size.toString(radix).padStart(precision ?? 0, '0');
  return sign + (flags.includes('#') ? prefix : '') + (verb === 'X' ? digits.toUpperCase() : digits);
}

function formatOther(value: Value, { verb, precision }: Format): string | undefined {
  if (verb === 'c' && typeof value === 'bigint') {
    return String.fromCodePoint(value >= 0n && value <= 0x10ffffn ? Number(value) : 0xfffd);
  }
  if (typeof value !== 'string') {
    return verb === 'v' || (verb === 't' && typeof value === 'boolean') ? display(value) : undefined;
  }
  const text = precision === undefined ? value : value.slice(0, precision);
  if (verb === 's' || verb === 'v') return text;
  if (verb === 'q') return JSON.stringify(text);
  if (verb === 'x') return Buffer.from(text).toString('hex');
  return verb === 'X' ? Buffer.from(text).toString('hex').toUpperCase() : undefined;
}
