import type { Callable } from './term.ts';
import { TIME_FUNCTIONS } from './time/functions.ts';
import {
  asArray,
  asInt,
  asMap,
  asNumber,
  asString,
  compare,
  display,
  ExpressionError,
  equal,
  int64,
  isArray,
  isMap,
  isNumber,
  lengthOf,
  Measure,
  sortedEntries,
  type TypeName,
  type Value,
} from './values.ts';

type Builtin = Callable<unknown>;

/** An element or a map's value, counting from the end for a negative index. Undefined if out of range. */
export function elementOf(container: Value, key: Value): Value | undefined {
  if (isMap(container)) return container.get(display(key)) ?? null;
  return (typeof container === 'string' ? container : asArray(container)).at(Number(asInt(key)));
}

function onText(call: (text: string) => string): Builtin {
  return { takes: ['string'], gives: 'string', call: ([text]) => call(asString(text)) };
}

function onTexts(gives: TypeName, call: (text: string, other: string) => Value): Builtin {
  return { takes: ['string', 'string'], gives, call: ([a, b]) => call(asString(a), asString(b)) };
}

function onArray(call: (items: readonly Value[]) => Value): Builtin {
  return { takes: ['array'], call: ([items]) => call(asArray(items)) };
}

function onInts(call: (a: bigint, b: bigint) => bigint): Builtin {
  return { takes: ['int', 'int'], gives: 'int', call: ([a, b]) => int64(call(asInt(a), asInt(b))) };
}

function rounding(round: (value: number) => number): Builtin {
  return { takes: ['any'], gives: 'float', call: ([value]) => round(Number(asNumber(value))) };
}

function extreme(sign: number): Builtin {
  return {
    takes: ['any', '...'],
    call: (args) => flatten(args).sort((a, b) => sign * compare(a, b))[0] ?? null,
  };
}

function statistic(of: (numbers: readonly number[]) => number): Builtin {
  return {
    takes: ['any', '...'],
    gives: 'float',
    call(args): Value {
      const numbers = flatten(args).map((value) => Number(asNumber(value)));
      return numbers.length > 0 ? of(numbers) : 0;
    },
  };
}

function toJson(value: Value): string {
  const plain = (_: string, item: Value): unknown =>
    item instanceof Measure
      ? String(item)
      : isMap(item)
        ? Object.fromEntries(sortedEntries(item))
        : typeof item === 'bigint'
          ? Number(item)
          : item;
  return JSON.stringify(value, plain, 2);
}

function fromJson(text: string): Value {
  try {
    return JSON.parse(text, (_, item) =>
      item && typeof item === 'object' && !Array.isArray(item) ? new Map(Object.entries(item)) : item,
    );
  } catch {
    throw new ExpressionError('the text is not JSON');
  }
}

function splitting(keepSeparator: boolean): Builtin {
  return {
    takes: ['string', 'string', 'int?'],
    gives: 'array',
    call([text, separatorValue, limit = -1n]: readonly Value[]): Value {
      const separator = asString(separatorValue);
      const count = Number(asInt(limit));
      const parts = asString(text).split(separator);
      if (count === 0) return [];
      if (count > 0 && parts.length > count) parts.push(parts.splice(count - 1).join(separator));
      return parts.map((part, index) =>
        keepSeparator && index < parts.length - 1 ? part + separator : part,
      );
    },
  };
}

function flatten(items: readonly Value[]): Value[] {
  return items.flatMap((item) => (isArray(item) ? flatten(item) : [item]));
}

function trim(text: string, characters: string): string {
  const kept = [...text].map((character) => !characters.includes(character));
  return [...text].slice(Math.max(kept.indexOf(true), 0), kept.lastIndexOf(true) + 1).join('');
}

function toInt(value: Value): bigint {
  if (typeof value === 'bigint') return value;
  if (value instanceof Measure && value.type !== 'time' && value.type !== 'timezone') return value.amount;
  if (typeof value === 'number' && Number.isFinite(value)) return int64(BigInt(Math.trunc(value)));
  const parsed = typeof value === 'string' && /^[+-]?\d{1,19}$/.test(value) ? BigInt(value) : undefined;
  if (parsed !== undefined && parsed === int64(parsed)) return parsed;
  throw new ExpressionError(`${JSON.stringify(display(value))} is not an int`);
}

function toFloat(value: Value): number {
  const readable = isNumber(value) || (typeof value === 'string' && /^[+-]?[\d.][\d.eE+-]*$/.test(value));
  if (readable && !Number.isNaN(Number(value))) return Number(value);
  throw new ExpressionError(`${JSON.stringify(display(value))} is not a float`);
}

function naturalNumber(value: Value | undefined): number {
  if (asInt(value) < 0n) throw new ExpressionError(`the count ${value} is negative`);
  return Number(value);
}

const shiftBy = (count: bigint): bigint => BigInt(Math.min(naturalNumber(count), 64));

export const BUILTINS: ReadonlyMap<string, Builtin> = new Map(
  Object.entries<Builtin>({
    ...TIME_FUNCTIONS,
    len: { takes: ['any'], gives: 'int', call: ([value]) => lengthOf(value) },
    get: { takes: ['any', 'any'], call: ([from = null, key = null]) => elementOf(from ?? [], key) ?? null },
    int: { takes: ['any'], gives: 'int', call: ([value = null]) => toInt(value) },
    float: { takes: ['any'], gives: 'float', call: ([value = null]) => toFloat(value) },
    string: { takes: ['any'], gives: 'string', call: ([value = null]) => display(value) },

    upper: onText((text) => text.toUpperCase()),
    lower: onText((text) => text.toLowerCase()),
    toBase64: onText((text) => Buffer.from(text).toString('base64')),
    fromBase64: onText((text) => Buffer.from(text, 'base64').toString()),
    trim: {
      takes: ['string', 'string?'],
      gives: 'string',
      call: ([text, characters = ' \t\n\v\f\r']) => trim(asString(text), asString(characters)),
    },
    trimPrefix: onTexts('string', (text, start) =>
      text.startsWith(start) ? text.slice(start.length) : text,
    ),
    trimSuffix: onTexts('string', (text, end) =>
      end && text.endsWith(end) ? text.slice(0, -end.length) : text,
    ),
    hasPrefix: onTexts('bool', (text, start) => text.startsWith(start)),
    hasSuffix: onTexts('bool', (text, end) => text.endsWith(end)),
    indexOf: onTexts('int', (text, part) => BigInt(text.indexOf(part))),
    lastIndexOf: onTexts('int', (text, part) => BigInt(text.lastIndexOf(part))),
    split: splitting(false),
    splitAfter: splitting(true),
    replace: {
      takes: ['string', 'string', 'string', 'int?'],
      gives: 'string',
      call: ([text, from, to, limit = -1n], { budget }) => {
        let left = Number(asInt(limit));
        return asString(text).replaceAll(asString(from), (found) =>
          left !== 0 && left-- ? budget.payFor(asString(to)) : found,
        );
      },
    },
    repeat: {
      takes: ['string', 'int'],
      gives: 'string',
      call: ([text, count], { budget }) => {
        budget.spend(Math.max(asString(text).length, 1) * naturalNumber(count));
        return asString(text).repeat(Number(count));
      },
    },
    join: {
      takes: ['array', 'string?'],
      gives: 'string',
      call: ([items, separator = ''], { budget }) => {
        budget.spend(asArray(items).length * asString(separator).length);
        return asArray(items).map(asString).join(asString(separator));
      },
    },

    mean: statistic((numbers) => numbers.reduce((sum, each) => sum + each) / numbers.length),
    median: statistic((numbers) => {
      const sorted = numbers.toSorted((a, b) => a - b);
      return ((sorted[(sorted.length - 1) >> 1] as number) + (sorted[sorted.length >> 1] as number)) / 2;
    }),
    max: extreme(-1),
    min: extreme(1),
    abs: { takes: ['any'], call: ([value]) => (asNumber(value) < 0 ? -asNumber(value) : asNumber(value)) },
    ceil: rounding(Math.ceil),
    floor: rounding(Math.floor),
    round: rounding((value) => Math.sign(value) * Math.round(Math.abs(value))),
    bitand: onInts((a, b) => a & b),
    bitor: onInts((a, b) => a | b),
    bitxor: onInts((a, b) => a ^ b),
    bitnand: onInts((a, b) => a & ~b),
    bitnot: { takes: ['int'], gives: 'int', call: ([value]) => ~asInt(value) },
    bitshl: onInts((a, b) => a << shiftBy(b)),
    bitshr: onInts((a, b) => a >> shiftBy(b)),
    bitushr: onInts((a, b) => BigInt.asUintN(64, a) >> shiftBy(b)),

    first: onArray((items) => items[0] ?? null),
    last: onArray((items) => items.at(-1) ?? null),
    reverse: onArray((items) => items.toReversed()),
    flatten: onArray(flatten),
    uniq: {
      takes: ['array'],
      call: ([list], { budget }) => {
        const items = asArray(list);
        budget.spend(items.length ** 2);
        return items.filter((item, index) => items.findIndex((other) => equal(item, other)) === index);
      },
    },
    sort: {
      takes: ['array', 'string?'],
      call: ([items, order]) =>
        asArray(items).toSorted((a, b) => (order === 'desc' ? -1 : 1) * compare(a, b)),
    },
    take: {
      takes: ['array', 'int'],
      call: ([items, count]) => asArray(items).slice(0, naturalNumber(count)),
    },
    concat: { takes: ['array', '...'], call: (lists) => lists.flatMap(asArray) },
    toJSON: { takes: ['any'], gives: 'string', call: ([value = null]) => toJson(value) },
    fromJSON: { takes: ['string'], call: ([text]) => fromJson(asString(text)) },
    toPairs: { takes: ['map'], call: ([map]) => [...asMap(map)] },
    fromPairs: onArray(
      (pairs) => new Map(pairs.map(asArray).map(([key = null, value = null]) => [display(key), value])),
    ),
    keys: { takes: ['map'], call: ([map]) => [...asMap(map).keys()] },
    values: { takes: ['map'], call: ([map]) => [...asMap(map).values()] },
  }),
);
