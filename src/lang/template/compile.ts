import { readString } from '../expression/literals.ts';
import {
  asArray,
  EvaluationBudget,
  ExpressionError,
  isMap,
  sortedEntries,
  type Value,
} from '../expression/values.ts';
import { isTrue, textOf } from './data.ts';
import { type Piece, splitTemplate } from './lexer.ts';
import {
  type Evaluate,
  MAX_DEPTH,
  type OnFlaw,
  readPipeline,
  slotOf,
  type TemplateState,
} from './pipeline.ts';

/** @throws ExpressionError */
export type Render = (data: Value) => string;

interface Rendering extends TemplateState {
  readonly output: string[];
  /** Of `template` calls. */
  readonly depth: number;
}

type Jump = 'break' | 'continue' | undefined;
type TemplateNode = (dot: Value, state: Rendering) => Jump;

const NOTHING: TemplateNode = () => undefined;

/** Compiles a template in the language of Go's `text/template`. @throws ExpressionError */
export function compileTemplate(source: string, onFlaw: OnFlaw = () => {}): Render {
  const root = new Compiler(splitTemplate(source), onFlaw).compile();
  return (data) => {
    const output: string[] = [];
    root(data, { variables: [data], budget: new EvaluationBudget(), output, depth: 0 });
    return output.join('');
  };
}

class Compiler {
  readonly #pieces: Piece[];
  readonly #onFlaw: OnFlaw;
  readonly #named = new Map<string, TemplateNode>();
  #scope = ['$'];
  #depth = 0;
  #loops = 0;

  constructor(pieces: Piece[], onFlaw: OnFlaw) {
    this.#onFlaw = onFlaw;
    this.#pieces = pieces;
  }

  compile(): TemplateNode {
    const [root, ending] = this.#sequence();
    if (ending) throw new ExpressionError(`{{ ${ending[0]} }} ends nothing`);
    return root;
  }

  /** Reads up to an `else` or an `end`, and gives that action's words too. */
  #sequence(): [TemplateNode, string[] | undefined] {
    const nodes: TemplateNode[] = [];
    const outerVariables = this.#scope.length;
    let piece = this.#pieces.shift();
    for (; piece !== undefined; piece = this.#pieces.shift()) {
      const text = piece;
      if (typeof text === 'string') nodes.push(writing(() => text));
      else if (text[0] === 'end' || text[0] === 'else') break;
      else nodes.push(this.#action(text));
    }
    this.#scope.length = outerVariables;
    return [inOrder(nodes), piece as string[] | undefined];
  }

  #action(words: string[]): TemplateNode {
    if (++this.#depth > MAX_DEPTH) throw new ExpressionError(`it nests more than ${MAX_DEPTH} deep`);
    const node = this.#actionOfKind(words);
    this.#depth--;
    return node;
  }

  #actionOfKind(words: string[]): TemplateNode {
    const [keyword, ...rest] = words;
    switch (keyword) {
      case 'if':
      case 'with':
      case 'range':
        return this.#control(keyword, rest);
      case 'define':
      case 'block':
      case 'template':
        return this.#namedTemplate(keyword, rest);
      case 'break':
      case 'continue':
        if (this.#loops === 0 || rest.length > 0)
          throw new ExpressionError(`${keyword} stands alone, in a range`);
        return () => keyword;
    }
    const { evaluate, slots } = this.#assignment(words, 1);
    if (slots.length === 0) return writing((dot, state) => textOf(evaluate(dot, state)));
    return (dot, state) => assign(state, slots, [evaluate(dot, state)]);
  }

  /** A pipeline, perhaps after `$a :=`, `$a =` or `$a, $b :=`. */
  #assignment(words: string[], maxVariables: number): { evaluate: Evaluate; slots: number[] } {
    const head = words.splice(0, words.findIndex((word) => word === ':=' || word === '=') + 1);
    const names = head.filter((word) => word.startsWith('$'));
    if (!/^(?:\$\w* (?:, \$\w* )?:?=)?$/.test(head.join(' ')) || names.length > maxVariables) {
      throw new ExpressionError(`cannot assign with ${JSON.stringify(head.join(' '))}`);
    }
    const evaluate = readPipeline(words, this.#scope, this.#onFlaw);
    if (head.at(-1) === ':=') this.#scope.push(...names);
    return { evaluate, slots: names.map((name) => slotOf(name, this.#scope)) };
  }

  #control(keyword: 'if' | 'with' | 'range', words: string[]): TemplateNode {
    const outerVariables = this.#scope.length;
    const loops = Number(keyword === 'range');
    const { evaluate, slots } = this.#assignment(words, 1 + loops);
    this.#loops += loops;
    const [body, ending] = this.#sequence();
    this.#loops -= loops;
    const otherwise = this.#otherwise(keyword, ending);
    this.#scope.length = outerVariables;
    if (keyword === 'range') return ranging(evaluate, slots, body, otherwise);
    return (dot, state) => {
      const value = evaluate(dot, state);
      assign(state, slots, [value]);
      return isTrue(value) ? body(keyword === 'with' ? value : dot, state) : otherwise(dot, state);
    };
  }

  #otherwise(keyword: string, ending: string[] | undefined): TemplateNode {
    if (ending?.[0] !== 'else') return ended(keyword, [NOTHING, ending]);
    if (ending.length === 1) return ended(keyword, this.#sequence());
    if (ending[1] === keyword && keyword !== 'range') return this.#action(ending.slice(1));
    throw new ExpressionError(`${keyword} cannot go on with "else ${ending[1]}"`);
  }

  #namedTemplate(
    keyword: 'define' | 'block' | 'template',
    [quotedName = '', ...words]: string[],
  ): TemplateNode {
    if (!/^["`]/.test(quotedName)) throw new ExpressionError(`${keyword} needs a name in quotes`);
    const name = readString(quotedName);
    const argument = words.length > 0 ? readPipeline(words, this.#scope, this.#onFlaw) : undefined;
    if (keyword !== 'template') {
      const [scope, loops] = [this.#scope, this.#loops];
      [this.#scope, this.#loops] = [['$'], 0];
      this.#named.set(name, ended(keyword, this.#sequence()));
      [this.#scope, this.#loops] = [scope, loops];
    }
    if (keyword === 'define') return NOTHING;
    return (dot, state) => {
      const body = this.#named.get(name);
      if (!body) throw new ExpressionError(`the template ${quotedName} is not defined`);
      if (state.depth >= MAX_DEPTH)
        throw new ExpressionError(`template calls nest more than ${MAX_DEPTH} deep`);
      const data = argument?.(dot, state) ?? null;
      return body(data, { ...state, variables: [data], depth: state.depth + 1 });
    };
  }
}

function ended(keyword: string, [node, ending]: [TemplateNode, string[] | undefined]): TemplateNode {
  if (ending?.join(' ') !== 'end') throw new ExpressionError(`${keyword} has no {{ end }}`);
  return node;
}

function writing(textFor: (dot: Value, state: TemplateState) => string): TemplateNode {
  return (dot, state) => {
    state.output.push(state.budget.payFor(textFor(dot, state)));
    return undefined;
  };
}

function inOrder(nodes: readonly TemplateNode[]): TemplateNode {
  return (dot, state) => {
    for (const node of nodes) {
      const jump = node(dot, state);
      if (jump) return jump;
    }
    return undefined;
  };
}

/** The last slot gets the last value. */
function assign(state: TemplateState, slots: readonly number[], values: readonly Value[]): undefined {
  for (const [index, slot] of slots.entries())
    state.variables[slot] = values.at(index - slots.length) ?? null;
}

function ranging(
  evaluate: Evaluate,
  slots: readonly number[],
  body: TemplateNode,
  otherwise: TemplateNode,
): TemplateNode {
  return (dot, state) => {
    const entries = entriesOf(evaluate(dot, state), state.budget);
    for (const entry of entries) {
      assign(state, slots, entry);
      if (body(entry[1], state) === 'break') break;
    }
    return entries.length === 0 ? otherwise(dot, state) : undefined;
  };
}

function entriesOf(value: Value, budget: EvaluationBudget): [key: Value, item: Value][] {
  if (isMap(value)) return sortedEntries(budget.payFor(value));
  const items = typeof value === 'bigint' ? undefined : asArray(value ?? []);
  const length = items?.length ?? Math.max(Number(value), 0);
  budget.spend(length);
  return Array.from({ length }, (_, index) => [
    BigInt(index),
    items ? (items[index] as Value) : BigInt(index),
  ]);
}
