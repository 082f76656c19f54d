import { elementOf } from './builtins.ts';
import type { Iteration } from './iterations.ts';
import { constant, type Frame, requireType, type Term } from './term.ts';
import { asArray, asInt, asString, display, ExpressionError, type Value } from './values.ts';

export function arrayTerm<C>(items: readonly Term<C>[]): Term<C> {
  const constants = items.map((item) => item.constant);
  if (constants.every((value) => value !== undefined)) return constant(constants);
  return {
    type: 'array',
    evaluate: (frame) => frame.budget.payFor(items.map((item) => item.evaluate(frame))),
  };
}

export function mapTerm<C>(entries: readonly (readonly [Term<C>, Term<C>])[]): Term<C> {
  return {
    type: 'map',
    evaluate: (frame) =>
      frame.budget.payFor(
        new Map(entries.map(([key, value]) => [asString(key.evaluate(frame)), value.evaluate(frame)])),
      ),
  };
}

/** With `optional`, as after `?.`, nil gives nil. */
export function elementTerm<C>(container: Term<C>, key: Term<C>, optional: boolean): Term<C> {
  return {
    evaluate(frame: Frame<C>): Value {
      const from = container.evaluate(frame);
      if (from === null && optional) return null;
      const index = key.evaluate(frame);
      const element = elementOf(from, index);
      if (element === undefined) throw new ExpressionError(`the index ${display(index)} is out of range`);
      return element;
    },
  };
}

export function sliceTerm<C>(
  container: Term<C>,
  start: Term<C> | undefined,
  end: Term<C> | undefined,
): Term<C> {
  return {
    type: container.type,
    evaluate(frame: Frame<C>): Value {
      const from = frame.budget.payFor(container.evaluate(frame));
      const [first, last] = [start, end].map((bound) => bound && Number(asInt(bound.evaluate(frame))));
      return (typeof from === 'string' ? from : asArray(from)).slice(first, last);
    },
  };
}

/** `slot` and the two after it hold `#`, `#index` and `#acc`. */
export function iterationTerm<C>(
  name: string,
  iteration: Iteration,
  args: readonly Term<C>[],
  slot: number,
): Term<C> {
  const [list, body, extra] = args;
  if (!list || (!body && !iteration.optional) || args.length > (/^(reduce|sortBy)$/.test(name) ? 3 : 2)) {
    throw new ExpressionError(`${name} takes an array and an expression that uses #`);
  }
  requireType(list, 'array', name);
  return {
    type: iteration.gives,
    evaluate(frame: Frame<C>): Value {
      const { variables, budget } = frame;
      const visit = (item: Value, index: number, accumulator: Value = null): Value => {
        variables[slot] = item;
        variables[slot + 1] = BigInt(index);
        variables[slot + 2] = accumulator;
        return budget.payFor(body ? body.evaluate(frame) : item);
      };
      return iteration.run(asArray(list.evaluate(frame)), visit, budget, extra?.evaluate(frame));
    },
  };
}
