import { type EvaluationBudget, ExpressionError, type TypeName, typeOf, type Value } from './values.ts';

/** The state of one evaluation. `C` is what the caller's functions read. */
export interface Frame<C> {
  readonly context: C;
  readonly variables: Value[];
  readonly budget: EvaluationBudget;
}

/** A compiled part of an expression. */
export interface Term<C> {
  /** Set where it is known before any query. */
  readonly type?: TypeName | undefined;
  readonly constant?: Value;
  /** The function that it is a call of. */
  readonly callee?: Callable<C>;
  evaluate(frame: Frame<C>): Value;
}

export interface Callable<C> {
  /** The type of each argument. A `?` marks one as optional, and `...` allows any more. */
  readonly takes: readonly (TypeName | 'any' | `${TypeName | 'any'}?` | '...')[];
  readonly gives?: TypeName;
  /** Sees those arguments that are constants, so that it can refuse them before any query. */
  check?(constants: readonly (Value | undefined)[]): void;
  /** May give a better way to evaluate a call with these arguments. */
  specialize?(args: readonly Term<C>[]): Term<C> | undefined;
  call(args: readonly Value[], frame: Frame<C>): Value;
}

export function constant<C>(value: Value): Term<C> {
  return { type: typeOf(value), constant: value, evaluate: () => value };
}

export function requireType<C>(term: Term<C>, expected: string, user: string): void {
  if (term.type !== undefined && expected !== 'any' && term.type !== expected) {
    throw new ExpressionError(`${user} needs ${expected}, but is given ${term.type}`);
  }
}

export function callTerm<C>(name: string, callable: Callable<C>, args: readonly Term<C>[]): Term<C> {
  const takes = callable.takes.filter((type) => type !== '...');
  const isOpen = takes.length < callable.takes.length;
  if (
    args.length < takes.filter((type) => !type.endsWith('?')).length ||
    (!isOpen && args.length > takes.length)
  ) {
    throw new ExpressionError(`the arguments of ${name} are (${callable.takes.join(', ')})`);
  }
  for (const [index, arg] of args.entries()) requireType(arg, (takes[index] ?? 'any').replace('?', ''), name);
  callable.check?.(args.map((arg) => arg.constant));
  return (
    callable.specialize?.(args) ?? {
      type: callable.gives,
      callee: callable,
      evaluate(frame: Frame<C>): Value {
        const values = args.map((arg) => frame.budget.payFor(arg.evaluate(frame)));
        return frame.budget.payFor(callable.call(values, frame));
      },
    }
  );
}
