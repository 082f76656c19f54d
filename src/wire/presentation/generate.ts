import { invalid, PresentationError } from './words.ts';

const MAX_STEPS = 65_536;
const MAX_VALUE = 2 ** 31 - 1;
const MAX_WIDTH = 255;
const RADIXES: Readonly<Record<string, number>> = { d: 10, o: 8, x: 16, n: 16 };

/** The entries that BIND's `$GENERATE START-STOP[/STEP] TEMPLATE` stands for. @throws PresentationError */
export function* generate(range: string, template: readonly string[]): Generator<string[]> {
  const [, first, last, stride = '1'] = /^(\d{1,10})-(\d{1,10})(?:\/(\d{1,10}))?$/.exec(range) ?? [];
  const [start, stop, step] = [Number(first), Number(last), Number(stride)];
  if (!(start <= stop && stop <= MAX_VALUE && step > 0))
    throw invalid(range, 'a range such as 1-254 or 0-30/2');
  if ((stop - start) / step >= MAX_STEPS)
    throw new PresentationError(`$GENERATE makes more than ${MAX_STEPS} records`);
  for (let value = start; value <= stop; value += step) yield template.map((word) => substitute(word, value));
}

function substitute(word: string, value: number): string {
  return word.replace(/\\.|\$\$|\$(\{[^}]*\}?)?/gs, (match, modifier?: string) => {
    if (match.startsWith('\\')) return match;
    if (match === '$$') return '\\$';
    return modifier === undefined ? String(value) : formatValue(value, modifier);
  });
}

function formatValue(value: number, modifier: string): string {
  const [, offset, width = '0', base = 'd'] =
    /^\{([+-]?\d{1,10})(?:,(\d{1,3})(?:,([doxXnN]))?)?\}$/.exec(modifier) ?? [];
  const sum = value + Number(offset);
  if (!(sum >= 0 && sum <= MAX_VALUE && Number(width) <= MAX_WIDTH)) {
    throw invalid(
      modifier,
      `{OFFSET,WIDTH,BASE} with a result from 0 to ${MAX_VALUE} and a width up to ${MAX_WIDTH}`,
    );
  }
  const digits = sum.toString(RADIXES[base.toLowerCase()]);
  // Nibbles are written lowest first, as in ip6.arpa, and the dots between them count towards the width.
  const text = /n/i.test(base)
    ? [...digits].reverse().join('.').padEnd(Number(width), '.0')
    : digits.padStart(Number(width), '0');
  return /[XN]/.test(base) ? text.toUpperCase() : text;
}
