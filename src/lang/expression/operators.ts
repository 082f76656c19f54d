import { compilePattern, type Pattern, PatternError } from '../pattern.ts';
import { requireType, type Term } from './term.ts';
import { timeArithmetic } from './time/times.ts';
import {
  asArray,
  asBool,
  asInt,
  asNumber,
  asString,
  compare,
  type EvaluationBudget,
  ExpressionError,
  equal,
  int64,
  isMap,
  type TypeName,
  type Value,
} from './values.ts';

export const COMPARISON_PRECEDENCE = 3;
export const NOT_PRECEDENCE = 6;
export const SIGN_PRECEDENCE = 8;

export const ORDERINGS: readonly string[] = ['<', '>', '<=', '>='];
/** The operators that `not` may stand before. */
export const NEGATABLE: readonly string[] = ['in', 'matches', 'contains', 'startsWith', 'endsWith'];

const LEVELS: readonly (readonly [number, ...string[]])[] = [
  [1, 'or', '||'],
  [2, 'and', '&&'],
  [COMPARISON_PRECEDENCE, '==', '!=', ...ORDERINGS, ...NEGATABLE],
  [4, '..'],
  [5, '+', '-'],
  [7, '*', '/', '%'],
  [9, '**', '^'],
  [10, '??'],
];

export const PRECEDENCE: ReadonlyMap<string, number> = new Map(
  LEVELS.flatMap(([level, ...operators]) => operators.map((operator) => [operator, level])),
);

type Operation = (left: Value, right: Value, budget: EvaluationBudget) => Value;

function arithmetic(
  operator: '+' | '-' | '*',
  onInts: (a: bigint, b: bigint) => bigint,
  onFloats: (a: number, b: number) => number,
): Operation {
  return (left, right) =>
    typeof left === 'bigint' && typeof right === 'bigint'
      ? int64(onInts(left, right))
      : (timeArithmetic(operator, left, right) ?? onFloats(Number(asNumber(left)), Number(asNumber(right))));
}

export const add: Operation = arithmetic(
  '+',
  (a, b) => a + b,
  (a, b) => a + b,
);
const power: Operation = (left, right) => Number(asNumber(left)) ** Number(asNumber(right));

const OPERATIONS: Readonly<Record<string, Operation>> = {
  '==': equal,
  '!=': (left, right) => !equal(left, right),
  '<': (left, right) => compare(left, right) < 0,
  '>': (left, right) => compare(left, right) > 0,
  '<=': (left, right) => compare(left, right) <= 0,
  '>=': (left, right) => compare(left, right) >= 0,
  in: (left, right) =>
    isMap(right) ? right.has(asString(left)) : asArray(right ?? []).some((item) => equal(left, item)),
  contains: (left, right) => asString(left).includes(asString(right)),
  startsWith: (left, right) => asString(left).startsWith(asString(right)),
  endsWith: (left, right) => asString(left).endsWith(asString(right)),
  '+': (left, right, budget) =>
    typeof left === 'string' ? left + asString(right) : add(left, right, budget),
  '-': arithmetic(
    '-',
    (a, b) => a - b,
    (a, b) => a - b,
  ),
  '*': arithmetic(
    '*',
    (a, b) => a * b,
    (a, b) => a * b,
  ),
  '/': (left, right) => Number(asNumber(left)) / Number(asNumber(right)),
  '%': (left, right) => {
    if (right === 0n) throw new ExpressionError('division by zero');
    return asInt(left) % asInt(right);
  },
  '**': power,
  '^': power,
  '..': (left, right, budget) => {
    const length = Math.max(Number(asInt(right) - asInt(left)) + 1, 0);
    budget.spend(length);
    return Array.from({ length }, (_, index) => asInt(left) + BigInt(index));
  },
};

export function binaryTerm<C>(operator: string, left: Term<C>, right: Term<C>): Term<C> {
  if (operator === '??') return { evaluate: (frame) => left.evaluate(frame) ?? right.evaluate(frame) };
  const level = PRECEDENCE.get(operator) as number;
  if (level < COMPARISON_PRECEDENCE) return logicalTerm(operator, left, right);
  checkOperands(operator, left, right);
  const operate = operator === 'matches' ? matching(right) : (OPERATIONS[operator] as Operation);
  const type = level === COMPARISON_PRECEDENCE ? 'bool' : undefined;
  const { constant: end } = right;
  if (operator === '..' && left.constant !== undefined && end !== undefined) {
    return rangeTerm(asInt(left.constant), asInt(end), operate);
  }
  const { contains } = right as Partial<RangeTerm<C>>;
  if (operator === 'in' && contains) return { type, evaluate: (frame) => contains(left.evaluate(frame)) };
  return {
    type,
    evaluate: (frame) => {
      const { budget } = frame;
      return operate(budget.payFor(left.evaluate(frame)), budget.payFor(right.evaluate(frame)), budget);
    },
  };
}

/** `in 1024..65535` needs no array. */
interface RangeTerm<C> extends Term<C> {
  contains(value: Value): boolean;
}

function rangeTerm<C>(first: bigint, last: bigint, list: Operation): RangeTerm<C> {
  return {
    type: 'array',
    contains: (value) => typeof value === 'bigint' && value >= first && value <= last,
    evaluate: ({ budget }) => list(first, last, budget),
  };
}

/** The right side runs only if it matters, so a client that it would read may stay unread. */
function logicalTerm<C>(operator: string, left: Term<C>, right: Term<C>): Term<C> {
  for (const side of [left, right]) requireType(side, 'bool', operator);
  const decisive = operator === 'or' || operator === '||';
  return {
    type: 'bool',
    evaluate: (frame) =>
      asBool(left.evaluate(frame)) === decisive ? decisive : asBool(right.evaluate(frame)),
  };
}

export function notTerm<C>(operand: Term<C>): Term<C> {
  requireType(operand, 'bool', 'not');
  return { type: 'bool', evaluate: (frame) => !asBool(operand.evaluate(frame)) };
}

function checkOperands<C>(operator: string, left: Term<C>, right: Term<C>): void {
  const named = [left, right].find(({ type }) => type === 'month' || type === 'weekday');
  const isPlain =
    left.type !== right.type &&
    [left, right].some((side) => side.constant !== undefined || 'contains' in side);
  if (named && isPlain)
    throw new ExpressionError(`a ${named.type} is neither number nor text; put it in int() or string()`);
  if (operator === 'in') {
    if (right.type !== 'map') requireType(right, 'array', operator);
  } else if (NEGATABLE.includes(operator)) {
    for (const side of [left, right]) requireType(side, 'string', operator);
  } else if (kindOf(left.type) && kindOf(right.type) && kindOf(left.type) !== kindOf(right.type)) {
    throw new ExpressionError(`${operator} cannot take ${left.type} and ${right.type} together`);
  }
}

function kindOf(type: TypeName | undefined): TypeName | undefined {
  if (type === 'nil') return undefined;
  return type === 'int' ? 'float' : type;
}

/** Building a pattern costs about as much as this many steps. */
const PATTERN_STEPS = 10_000;

function matching<C>({ constant }: Term<C>): Operation {
  const fixed = constant === undefined ? undefined : toPattern(constant);
  return (text, source, budget) => {
    if (!fixed) budget.spend(PATTERN_STEPS);
    return (fixed ?? toPattern(source)).test(asString(text));
  };
}

function toPattern(source: Value): Pattern {
  try {
    return compilePattern(asString(source));
  } catch (error) {
    throw error instanceof PatternError ? new ExpressionError(error.message) : error;
  }
}
