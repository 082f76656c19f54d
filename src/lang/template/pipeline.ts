import { readNumber, readString } from '../expression/literals.ts';
import { asMap, type EvaluationBudget, ExpressionError, type Value } from '../expression/values.ts';
import { isTrue, Struct } from './data.ts';
import { FUNCTIONS } from './functions.ts';

export interface TemplateState {
  /** `$` comes first. */
  readonly variables: Value[];
  readonly budget: EvaluationBudget;
}

export type Evaluate = (dot: Value, state: TemplateState) => Value;

/** Becomes a value once it is known what follows it: arguments, or nothing. */
type Operand = (args: readonly Evaluate[]) => Evaluate;

/** Hears of a misuse that Go finds only when the command runs, and that so fails only those queries. */
export type OnFlaw = (flaw: string) => void;

export const MAX_DEPTH = 32;

const CONSTANTS: ReadonlyMap<string, Value> = new Map([
  ['true', true],
  ['false', false],
  ['nil', null],
]);

/** Uses up `words`. `scope` names the variables, in the order of `State.variables`. */
export function readPipeline(words: string[], scope: readonly string[], onFlaw: OnFlaw): Evaluate {
  const pipeline = readCommands(words, scope, 0, onFlaw);
  if (words.length > 0) throw new ExpressionError('a ) closes nothing');
  return pipeline;
}

export function slotOf(name: string, scope: readonly string[]): number {
  const slot = scope.lastIndexOf(name);
  if (slot < 0) throw new ExpressionError(`the variable ${name} is not defined`);
  return slot;
}

/** Each command gets the one before it as its last argument. */
function readCommands(words: string[], scope: readonly string[], depth: number, onFlaw: OnFlaw): Evaluate {
  let piped: Evaluate[] = [];
  for (let links = depth; ; links++) {
    if (links > MAX_DEPTH) throw new ExpressionError(`a pipeline is more than ${MAX_DEPTH} deep`);
    const operands: Operand[] = [];
    while (!/^(?:\||\).*|)$/.test(words[0] ?? '')) operands.push(readOperand(words, scope, links, onFlaw));
    const [head, ...rest] = operands;
    if (!head) throw new ExpressionError('a command is missing');
    const command = apply(head, [...rest.map((operand) => apply(operand, [], onFlaw)), ...piped], onFlaw);
    if (words[0] !== '|') return command;
    words.shift();
    if (words.length === 0) return command;
    piped = [command];
  }
}

function apply(operand: Operand, args: readonly Evaluate[], onFlaw: OnFlaw): Evaluate {
  try {
    return operand(args);
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    onFlaw(error.message);
    return () => {
      throw error;
    };
  }
}

function readOperand(words: string[], scope: readonly string[], depth: number, onFlaw: OnFlaw): Operand {
  const word = words.shift() as string;
  if (word === '(') {
    const inner = readCommands(words, scope, depth + 1, onFlaw);
    const closing = words.shift();
    if (!closing) throw new ExpressionError('a ( is never closed');
    return fieldsOf(inner, closing);
  }
  if (word.startsWith('$')) {
    const slot = slotOf(word.split('.')[0] as string, scope);
    return fieldsOf((_, { variables }) => variables[slot] ?? null, word);
  }
  if (/^\.(?!\d)/.test(word)) return fieldsOf((dot) => dot, word);
  const literal = readLiteral(word);
  return literal === undefined ? functionNamed(word) : plain(() => literal, word);
}

function readLiteral(word: string): Value | undefined {
  if (word.startsWith("'")) return BigInt(readString(word).codePointAt(0) ?? 0);
  if (/^["`]/.test(word)) return readString(word);
  const [, sign, digits] = /^([+-]?)([\d.].*)$/.exec(word) ?? [];
  if (digits === undefined) return CONSTANTS.get(word);
  const number = readNumber(digits.replace(/^0(?=[0-7]+$)/, '0o'));
  return sign === '-' ? -number : number;
}

function plain(evaluate: Evaluate, word: string): Operand {
  return (args) => {
    if (args.length > 0) throw new ExpressionError(`${word} is no function, and takes no argument`);
    return evaluate;
  };
}

/** The fields are what follows the first dot of `word`. The last may be a method. */
function fieldsOf(base: Evaluate, word: string): Operand {
  const names = word.split('.').slice(1).filter(Boolean);
  if (names.length === 0) return plain(base, word);
  return (args) => (dot, state) =>
    names.reduce(
      (owner, name, index) =>
        field(owner, name, index < names.length - 1 ? [] : evaluateAll(args, dot, state)),
      base(dot, state),
    );
}

function field(owner: Value, name: string, args: readonly Value[]): Value {
  if (!(owner instanceof Struct) && args.length === 0)
    return owner === null ? null : (asMap(owner).get(name) ?? null);
  const member = owner instanceof Struct ? owner.member(name) : undefined;
  if (!member) throw new ExpressionError(`there is no field or method ${name}`);
  if (member.length !== args.length) throw new ExpressionError(`${name} takes ${member.length} arguments`);
  return member(...args);
}

function functionNamed(name: string): Operand {
  if (name === 'and' || name === 'or') return (args) => shortCircuit(name, args);
  if (name === 'call') {
    return () => {
      throw new ExpressionError('call needs a value that is a function, and a query has none');
    };
  }
  const found = FUNCTIONS.get(name);
  if (!found) throw new ExpressionError(`${JSON.stringify(name)} is not a function`);
  return (args) => {
    if (args.length < found.min || args.length > found.max) {
      throw new ExpressionError(`${name} cannot take ${args.length} arguments`);
    }
    return (dot, state) => state.budget.payFor(found.call(evaluateAll(args, dot, state), state.budget));
  };
}

/** Gives the first argument that decides, or else the last. */
function shortCircuit(name: 'and' | 'or', args: readonly Evaluate[]): Evaluate {
  if (args.length === 0) throw new ExpressionError(`${name} needs an argument`);
  return (dot, state) => {
    let value: Value = null;
    for (const arg of args) {
      state.budget.spend(1);
      value = arg(dot, state);
      if (isTrue(value) === (name === 'or')) break;
    }
    return value;
  };
}

function evaluateAll(args: readonly Evaluate[], dot: Value, state: TemplateState): Value[] {
  return args.map((arg) => state.budget.payFor(arg(dot, state)));
}
