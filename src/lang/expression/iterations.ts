import { add } from './operators.ts';
import { asBool, compare, display, type EvaluationBudget, type TypeName, type Value } from './values.ts';

/** Works out the second argument with `#`, `#index` and `#acc` set. */
type Visit = (item: Value, index: number, accumulator?: Value) => Value;

/** A built-in function whose second argument runs for each element of its first. */
export interface Iteration {
  readonly gives?: TypeName;
  /** The second argument may be left out, and is then `#`. */
  readonly optional?: boolean;
  run(items: readonly Value[], visit: Visit, budget: EvaluationBudget, initial: Value | undefined): Value;
}

type Predicate = (item: Value, index: number) => boolean;

function testing(
  gives: TypeName | undefined,
  run: (items: readonly Value[], test: Predicate) => Value,
): Iteration {
  return { gives, run: (items, visit) => run(items, (item, index) => asBool(visit(item, index))) };
}

const indexOrNil = (index: number): Value => (index < 0 ? null : BigInt(index));

export const ITERATIONS: ReadonlyMap<string, Iteration> = new Map(
  Object.entries<Iteration>({
    all: testing('bool', (items, test) => items.every(test)),
    any: testing('bool', (items, test) => items.some(test)),
    none: testing('bool', (items, test) => !items.some(test)),
    one: testing('bool', (items, test) => items.filter(test).length === 1),
    filter: testing('array', (items, test) => items.filter(test)),
    find: testing(undefined, (items, test) => items.find(test) ?? null),
    findLast: testing(undefined, (items, test) => items.findLast(test) ?? null),
    findIndex: testing(undefined, (items, test) => indexOrNil(items.findIndex(test))),
    findLastIndex: testing(undefined, (items, test) => indexOrNil(items.findLastIndex(test))),
    count: { ...testing('int', (items, test) => BigInt(items.filter(test).length)), optional: true },
    map: { gives: 'array', run: (items, visit) => items.map((item, index) => visit(item, index)) },
    sum: {
      optional: true,
      run: (items, visit, budget) =>
        items.reduce<Value>((total, item, index) => add(total, visit(item, index), budget), 0n),
    },
    groupBy: {
      gives: 'map',
      run(items, visit): Value {
        const groups = new Map<string, Value[]>();
        for (const [index, item] of items.entries()) {
          const key = display(visit(item, index));
          (groups.get(key) ?? groups.set(key, []).get(key))?.push(item);
        }
        return groups;
      },
    },
    sortBy: {
      gives: 'array',
      run: (items, visit, _budget, order) =>
        items
          .map((item, index) => ({ item, key: visit(item, index) }))
          .sort((a, b) => (order === 'desc' ? -1 : 1) * compare(a.key, b.key))
          .map(({ item }) => item),
    },
    reduce: {
      run: (items, visit, _budget, initial) =>
        items.reduce<Value>(
          (result, item, index) => (index === 0 && initial === undefined ? item : visit(item, index, result)),
          initial ?? null,
        ),
    },
  }),
);
