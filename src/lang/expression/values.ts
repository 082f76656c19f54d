/** As in Go, whole numbers and floats are apart: the first are `bigint`, the second `number`. */
export type Value =
  null | boolean | bigint | number | string | Measure | readonly Value[] | ReadonlyMap<string, Value>;

export type TypeName = 'nil' | 'bool' | 'int' | 'float' | 'string' | 'array' | 'map' | Measure['type'];

/** A value of a type of Go's own, such as a time. Two of one type compare by their `amount`. */
export abstract class Measure {
  abstract readonly type: 'time' | 'duration' | 'timezone' | 'month' | 'weekday';
  abstract readonly amount: bigint;
  abstract toString(): string;
}

/** An expression or a template cannot be read, or cannot be worked out for one query. */
export class ExpressionError extends Error {}

/** Each operator, call or element costs a step, and so does each character that one makes. */
const MAX_STEPS = 200_000;

/** Bounds the time and memory of one evaluation. */
export class EvaluationBudget {
  #left = MAX_STEPS;

  spend(steps: number): void {
    this.#left -= steps;
    if (this.#left < 0) throw new ExpressionError(`it takes more than ${MAX_STEPS} steps`);
  }

  /** Pays for a value by its whole size, so that nothing can grow by doubling. */
  payFor<T extends Value>(value: T): T {
    this.spend(typeof value === 'string' ? value.length + 1 : 1);
    if (isArray(value) || isMap(value)) for (const item of value.values()) this.payFor(item);
    return value;
  }
}

export function isArray(value: Value): value is readonly Value[] {
  return Array.isArray(value);
}

export function isMap(value: Value): value is ReadonlyMap<string, Value> {
  return value instanceof Map;
}

export function isNumber(value: Value): value is bigint | number {
  return typeof value === 'bigint' || typeof value === 'number';
}

export function typeOf(value: Value): TypeName {
  if (value === null) return 'nil';
  if (value instanceof Measure) return value.type;
  if (typeof value === 'object') return isArray(value) ? 'array' : 'map';
  if (typeof value === 'bigint') return 'int';
  if (typeof value === 'number') return 'float';
  return typeof value === 'string' ? 'string' : 'bool';
}

export function wrongType(value: Value | undefined, expected: string): ExpressionError {
  return new ExpressionError(
    `expected ${expected}, found ${value === undefined ? 'nothing' : typeOf(value)}`,
  );
}

export function asBool(value: Value | undefined): boolean {
  if (typeof value === 'boolean') return value;
  throw wrongType(value, 'bool');
}

export function asInt(value: Value | undefined): bigint {
  if (typeof value === 'bigint') return value;
  throw wrongType(value, 'int');
}

export function asNumber(value: Value | undefined): bigint | number {
  if (value !== undefined && isNumber(value)) return value;
  throw wrongType(value, 'a number');
}

export function asString(value: Value | undefined): string {
  if (typeof value === 'string') return value;
  throw wrongType(value, 'string');
}

export function asArray(value: Value | undefined): readonly Value[] {
  if (value !== undefined && isArray(value)) return value;
  throw wrongType(value, 'array');
}

export function asMap(value: Value | undefined): ReadonlyMap<string, Value> {
  if (value !== undefined && isMap(value)) return value;
  throw wrongType(value, 'map');
}

/** Wraps around as Go's `int` does. */
export function int64(value: bigint): bigint {
  return BigInt.asIntN(64, value);
}

export function lengthOf(value: Value | undefined): bigint {
  if (typeof value === 'string') return BigInt(value.length);
  return BigInt(value !== undefined && isMap(value) ? value.size : asArray(value).length);
}

export function equal(left: Value, right: Value): boolean {
  if (isNumber(left) && isNumber(right)) return left <= right && left >= right;
  if (isArray(left) && isArray(right)) {
    return left.length === right.length && left.every((item, index) => equal(item, right[index] as Value));
  }
  if (isMap(left) && isMap(right)) return equal(sortedEntries(left), sortedEntries(right));
  if (left instanceof Measure && right instanceof Measure)
    return left.type === right.type && left.amount === right.amount;
  return left === right;
}

/** Orders two numbers, strings, times or durations. */
export function compare(left: Value | undefined, right: Value | undefined): number {
  if (left instanceof Measure && right instanceof Measure && left.type === right.type)
    return compare(left.amount, right.amount);
  const [a, b] = typeof left === 'string' ? [left, asString(right)] : [asNumber(left), asNumber(right)];
  return a < b ? -1 : Number(a > b);
}

export function sortedEntries(map: ReadonlyMap<string, Value>): [string, Value][] {
  return [...map].sort(([a], [b]) => compare(a, b));
}

/** What Go's `%v` prints. */
export function display(value: Value): string {
  if (value === null) return '<nil>';
  if (isArray(value)) return `[${value.map(display).join(' ')}]`;
  if (!isMap(value)) return String(value);
  const entries = sortedEntries(value).map(([key, item]) => `${key}:${display(item)}`);
  return `map[${entries.join(' ')}]`;
}
