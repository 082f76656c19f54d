import { BUILTINS } from './builtins.ts';
import { ITERATIONS } from './iterations.ts';
import { PRECEDENCE } from './operators.ts';
import { Parser } from './parser.ts';
import type { Callable } from './term.ts';
import { EvaluationBudget, type TypeName, type Value } from './values.ts';

const KEYWORDS: readonly string[] = ['true', 'false', 'nil', 'let', 'if', 'else', 'not'];

/** An expression in the expr language (https://expr-lang.org). It can do nothing but call its functions. */
export interface Expression<C> {
  /** Set where it is known before any query. */
  readonly type: TypeName | undefined;
  /** `variables` are in the order in which they were named. @throws ExpressionError */
  evaluate(context: C, variables?: readonly Value[]): Value;
}

/** @throws ExpressionError */
export function compileExpression<C>(
  source: string,
  functions: ReadonlyMap<string, Callable<C>>,
  variableNames: readonly string[] = [],
): Expression<C> {
  const term = new Parser(source, functions, variableNames).parse();
  return {
    type: term.type,
    evaluate: (context, variables = []) =>
      term.evaluate({ context, variables: [...variables], budget: new EvaluationBudget() }),
  };
}

export function isReservedWord(name: string): boolean {
  return KEYWORDS.includes(name) || PRECEDENCE.has(name) || BUILTINS.has(name) || ITERATIONS.has(name);
}
