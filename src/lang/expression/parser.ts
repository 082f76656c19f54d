import { arrayTerm, elementTerm, iterationTerm, mapTerm, sliceTerm } from './access.ts';
import { BUILTINS } from './builtins.ts';
import { ITERATIONS, type Iteration } from './iterations.ts';
import {
  binaryTerm,
  NEGATABLE,
  NOT_PRECEDENCE,
  notTerm,
  ORDERINGS,
  PRECEDENCE,
  SIGN_PRECEDENCE,
} from './operators.ts';
import { type Callable, callTerm, constant, requireType, type Term } from './term.ts';
import { METHODS } from './time/functions.ts';
import { Tokens } from './tokens.ts';
import { asBool, asString, ExpressionError, type Value } from './values.ts';

const MAX_DEPTH = 64;

/** Climbs by precedence, and builds each term as soon as its parts are read. */
export class Parser<C> {
  readonly #tokens: Tokens;
  readonly #functions: ReadonlyMap<string, Callable<C>>;
  /** The variables in scope. A name's place here is its place in the frame. */
  readonly #scope: string[];
  #depth = 0;

  constructor(source: string, functions: ReadonlyMap<string, Callable<C>>, variables: readonly string[]) {
    this.#tokens = new Tokens(source);
    this.#functions = functions;
    this.#scope = [...variables];
  }

  parse(): Term<C> {
    const term = this.#sequence();
    this.#tokens.expect('');
    return term;
  }

  #nested(read: () => Term<C>): Term<C> {
    if (++this.#depth > MAX_DEPTH) throw new ExpressionError(`it nests more than ${MAX_DEPTH} deep`);
    const term = read();
    this.#depth--;
    return term;
  }

  /** Of `a; b`, both are worked out and the last counts. */
  #sequence(): Term<C> {
    const earlier: Term<C>[] = [];
    let last = this.#expression();
    while (this.#tokens.accept(';') && this.#tokens.peek() !== '') {
      earlier.push(last);
      last = this.#expression();
    }
    if (earlier.length === 0) return last;
    return {
      type: last.type,
      evaluate: (frame) => {
        for (const term of earlier) term.evaluate(frame);
        return last.evaluate(frame);
      },
    };
  }

  #expression(): Term<C> {
    return this.#nested(() => {
      const tokens = this.#tokens;
      if (tokens.accept('let')) return this.#declaration();
      if (tokens.accept('if')) return this.#ifElse();
      let term = this.#binary(0);
      while (tokens.accept('|')) term = this.#binary(0, this.#postfix(this.#call(tokens.takeName(), [term])));
      if (!tokens.accept('?')) return term;
      const whenTrue = tokens.peek() === ':' ? term : this.#expression();
      tokens.expect(':');
      return choice(term, whenTrue, this.#expression());
    });
  }

  #declaration(): Term<C> {
    const name = this.#tokens.takeName();
    this.#tokens.expect('=');
    const value = this.#expression();
    this.#tokens.expect(';');
    const slot = this.#scope.push(name) - 1;
    const body = this.#sequence();
    this.#scope.pop();
    return {
      type: body.type,
      evaluate: (frame) => {
        frame.variables[slot] = value.evaluate(frame);
        return body.evaluate(frame);
      },
    };
  }

  #ifElse(): Term<C> {
    const condition = this.#expression();
    const whenTrue = this.#between('{', '}');
    this.#tokens.expect('else');
    return choice(
      condition,
      whenTrue,
      this.#tokens.peek() === 'if' ? this.#expression() : this.#between('{', '}'),
    );
  }

  #between(open: string, close: string): Term<C> {
    this.#tokens.expect(open);
    const term = this.#sequence();
    this.#tokens.expect(close);
    return term;
  }

  #binary(lowest: number, first: Term<C> = this.#unary()): Term<C> {
    const tokens = this.#tokens;
    let term = first;
    let lastBound: Term<C> | undefined;
    for (;;) {
      const negated = tokens.peek() === 'not' && NEGATABLE.includes(tokens.peek(1));
      const operator = tokens.peek(Number(negated));
      const level = PRECEDENCE.get(operator);
      if (level === undefined || level < lowest) return term;
      if (negated) tokens.take();
      tokens.take();
      const right = this.#nested(() =>
        this.#binary(operator === '**' || operator === '^' ? level : level + 1),
      );
      const orders = ORDERINGS.includes(operator);
      // `a < b < c` means `a < b and b < c`.
      if (orders && lastBound) term = binaryTerm('and', term, binaryTerm(operator, lastBound, right));
      else term = binaryTerm(operator, term, right);
      if (negated) term = notTerm(term);
      lastBound = orders ? right : undefined;
    }
  }

  #unary(): Term<C> {
    const tokens = this.#tokens;
    if (tokens.accept('not') || tokens.accept('!'))
      return notTerm(this.#nested(() => this.#binary(NOT_PRECEDENCE)));
    if (tokens.peek() !== '-' && tokens.peek() !== '+') return this.#postfix(this.#primary());
    const sign = tokens.take().text;
    return binaryTerm(
      sign,
      constant(0n),
      this.#nested(() => this.#binary(SIGN_PRECEDENCE)),
    );
  }

  #primary(): Term<C> {
    const tokens = this.#tokens;
    if (tokens.peek() === '(') return this.#between('(', ')');
    if (tokens.peek() === '.') return this.#variable('#');
    if (tokens.accept('$env')) return this.#environment();
    if (tokens.accept('[')) return arrayTerm(this.#list(']', () => this.#expression()));
    if (tokens.accept('{')) return mapTerm(this.#list('}', () => this.#entry()));
    if (!/^(?:[\w#'"`]|\.\d)/.test(tokens.peek())) throw tokens.unexpected('a value');
    const { text, literal } = tokens.take();
    if (literal !== undefined) return constant(literal);
    return tokens.peek() === '(' ? this.#call(text, []) : this.#variable(text);
  }

  /** `$env.name` and `$env['name']` stand for `name`. By itself it is a map that has the names for keys. */
  #environment(): Term<C> {
    const tokens = this.#tokens;
    const isOptional = tokens.peek() === '?.';
    let name: string;
    if (tokens.accept('.') || tokens.accept('?.')) name = tokens.takeName();
    else if (tokens.peek() === '[') name = asString(this.#between('[', ']').constant);
    else return constant(new Map([...this.#functions.keys(), ...this.#scope].map((key) => [key, null])));
    if (tokens.peek() === '(') return this.#call(name, []);
    return isOptional && !this.#scope.includes(name) ? constant(null) : this.#variable(name);
  }

  #entry(): [Term<C>, Term<C>] {
    const key = /^[A-Za-z_]/.test(this.#tokens.peek())
      ? constant<C>(this.#tokens.takeName())
      : this.#primary();
    this.#tokens.expect(':');
    return [key, this.#expression()];
  }

  #list<T>(close: string, read: (index: number) => T): T[] {
    const items: T[] = [];
    while (!this.#tokens.accept(close)) {
      items.push(read(items.length));
      if (this.#tokens.peek() !== close) this.#tokens.expect(',');
    }
    return items;
  }

  #variable(name: string): Term<C> {
    const slot = this.#scope.lastIndexOf(name);
    if (slot >= 0) return { evaluate: (frame) => frame.variables[slot] as Value };
    const hint = this.#functions.has(name) ? `call it as ${name}()` : 'text takes single quotes';
    throw new ExpressionError(`unknown name ${name} (${hint})`);
  }

  #postfix(first: Term<C>): Term<C> {
    const tokens = this.#tokens;
    let term = first;
    let optional = false;
    while (['.', '?.', '['].includes(tokens.peek())) {
      const { text } = tokens.take();
      optional ||= text === '?.';
      term =
        text === '[' || (text === '?.' && tokens.accept('['))
          ? this.#subscript(term, optional)
          : this.#member(term, tokens.takeName(), optional);
    }
    return term;
  }

  #member(owner: Term<C>, name: string, optional: boolean): Term<C> {
    if (!this.#tokens.accept('(')) return elementTerm(owner, constant(name), optional);
    const method = METHODS.get(name);
    if (!method) throw new ExpressionError(`unknown method ${name}`);
    return callTerm(name, method, [owner, ...this.#list(')', () => this.#expression())]);
  }

  #subscript(container: Term<C>, optional: boolean): Term<C> {
    const tokens = this.#tokens;
    const start = tokens.peek() === ':' ? undefined : this.#expression();
    if (start && tokens.accept(']')) return elementTerm(container, start, optional);
    tokens.expect(':');
    const end = tokens.peek() === ']' ? undefined : this.#expression();
    tokens.expect(']');
    return sliceTerm(container, start, end);
  }

  /** `piped` is the first argument, if it came through `|`. */
  #call(name: string, piped: readonly Term<C>[]): Term<C> {
    this.#tokens.expect('(');
    const iteration = ITERATIONS.get(name);
    if (iteration) return this.#iteration(name, iteration, piped);
    const callable = this.#functions.get(name) ?? BUILTINS.get(name);
    if (!callable) throw new ExpressionError(`unknown function ${name}`);
    return callTerm(name, callable, [...piped, ...this.#list(')', () => this.#expression())]);
  }

  #iteration(name: string, iteration: Iteration, piped: readonly Term<C>[]): Term<C> {
    const slot = this.#scope.length;
    const args = this.#list(')', (index) => {
      if (index + piped.length !== 1) return this.#expression();
      this.#scope.push('#', '#index', '#acc');
      const body = this.#tokens.peek() === '{' ? this.#between('{', '}') : this.#expression();
      this.#scope.length = slot;
      return body;
    });
    return iterationTerm(name, iteration, [...piped, ...args], slot);
  }
}

function choice<C>(condition: Term<C>, whenTrue: Term<C>, whenFalse: Term<C>): Term<C> {
  requireType(condition, 'bool', 'a condition');
  return {
    type: whenTrue.type === whenFalse.type ? whenTrue.type : undefined,
    evaluate: (frame) => (asBool(condition.evaluate(frame)) ? whenTrue : whenFalse).evaluate(frame),
  };
}
