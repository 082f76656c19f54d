import {
  asArray,
  asInt,
  asString,
  compare,
  display,
  type EvaluationBudget,
  ExpressionError,
  equal,
  isMap,
  lengthOf,
  typeOf,
  type Value,
} from '../expression/values.ts';
import { isTrue } from './data.ts';
import { printf } from './printf.ts';

interface TemplateFunction {
  readonly min: number;
  readonly max: number;
  call(args: readonly Value[], budget: EvaluationBudget): Value;
}

const MANY = Number.POSITIVE_INFINITY;
const HTML_ESCAPES: Readonly<Record<string, string>> = { '<': '&lt;', '>': '&gt;', '&': '&amp;' };

const takes = (min: number, max: number, call: TemplateFunction['call']): TemplateFunction => ({
  min,
  max,
  call,
});

const hex = (code: number, digits: number): string => code.toString(16).toUpperCase().padStart(digits, '0');

/** A space goes between two operands when neither is a string. */
function print(args: readonly Value[]): string {
  const spaced = (index: number): boolean =>
    index > 0 && typeof args[index] !== 'string' && typeof args[index - 1] !== 'string';
  return args.map((arg, index) => (spaced(index) ? ' ' : '') + display(arg)).join('');
}

function same(left: Value, right: Value): boolean {
  if (left === null || right === null || typeOf(left) === typeOf(right)) return equal(left, right);
  throw new ExpressionError(`cannot compare ${typeOf(left)} with ${typeOf(right)}`);
}

function element(container: Value, key: Value): Value {
  if (isMap(container)) return container.get(asString(key)) ?? '';
  const index = asInt(key);
  if (index < 0n || index >= lengthOf(container))
    throw new ExpressionError(`the index ${index} is out of range`);
  if (typeof container === 'string') return BigInt(container.charCodeAt(Number(index)));
  return asArray(container)[Number(index)] as Value;
}

function slice([container, first = 0n, last = lengthOf(container)]: readonly Value[]): Value {
  const [start, end] = [asInt(first), asInt(last)];
  if (start < 0n || start > end || end > lengthOf(container)) {
    throw new ExpressionError(`the slice ${start}:${end} is out of range`);
  }
  return (typeof container === 'string' ? container : asArray(container)).slice(Number(start), Number(end));
}

/** Go's `strconv.ParseUint`. Base 0 reads a prefix, and size 0 means 64 bits. */
function parseUnsigned([value, baseValue, sizeValue]: readonly Value[]): bigint {
  const text = asString(value).toLowerCase();
  const [base, digits] = asInt(baseValue) === 0n ? splitBase(text) : [Number(baseValue), text];
  const size = asInt(sizeValue) || 64n;
  if (base < 2 || base > 36 || size < 0n || size > 64n) {
    throw new ExpressionError('parseInt takes a base from 2 to 36 and a size up to 64');
  }
  let result = 0n;
  for (const character of digits || '?') {
    const digit = Number.parseInt(character, base);
    if (Number.isNaN(digit))
      throw new ExpressionError(`${JSON.stringify(text)} is not a number in base ${base}`);
    result = result * BigInt(base) + BigInt(digit);
    if (result >> size) throw new ExpressionError(`${JSON.stringify(text)} does not fit in ${size} bits`);
  }
  return result;
}

function splitBase(text: string): [base: number, digits: string] {
  const digits = text.replaceAll('_', '');
  const base = { '0x': 16, '0o': 8, '0b': 2 }[digits.slice(0, 2)];
  return base ? [base, digits.slice(2)] : [digits.startsWith('0') ? 8 : 10, digits];
}

function escapeQuery(text: string): string {
  const octets = Buffer.from(text).toString('latin1');
  return octets.replace(/[^\w.~-]/g, (octet) => (octet === ' ' ? '+' : `%${hex(octet.charCodeAt(0), 2)}`));
}

function escapeHtml(text: string): string {
  return text.replace(/[<>&"']/g, (special) => HTML_ESCAPES[special] ?? `&#${special.charCodeAt(0)};`);
}

function escapeScript(text: string): string {
  return text
    .replace(/[\\'"]/g, '\\$&')
    .replace(/[<>&=\p{Cc}]/gu, (code) => `\\u${hex(code.charCodeAt(0), 4)}`);
}

/** `and` and `or` are not here, since they do not work out every argument. */
export const FUNCTIONS: ReadonlyMap<string, TemplateFunction> = new Map(
  Object.entries({
    not: takes(1, 1, ([value = null]) => !isTrue(value)),
    len: takes(1, 1, ([value]) => lengthOf(value)),
    index: takes(1, MANY, (args) => args.reduce(element)),
    slice: takes(1, 3, slice),
    eq: takes(2, MANY, ([first = null, ...others]) => others.some((other) => same(first, other))),
    ne: takes(2, 2, ([left = null, right = null]) => !same(left, right)),
    lt: takes(2, 2, ([left, right]) => compare(left, right) < 0),
    le: takes(2, 2, ([left, right]) => compare(left, right) <= 0),
    gt: takes(2, 2, ([left, right]) => compare(left, right) > 0),
    ge: takes(2, 2, ([left, right]) => compare(left, right) >= 0),
    print: takes(0, MANY, print),
    println: takes(0, MANY, (args) => `${args.map(display).join(' ')}\n`),
    printf: takes(1, MANY, ([format, ...args], budget) =>
      printf(asString(format), args, (size) => budget.spend(size)),
    ),
    html: takes(0, MANY, (args) => escapeHtml(print(args))),
    js: takes(0, MANY, (args) => escapeScript(print(args))),
    urlquery: takes(0, MANY, (args) => escapeQuery(print(args))),
    parseInt: takes(3, 3, parseUnsigned),
  }),
);
