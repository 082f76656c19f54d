import { NUMBER, readNumber, readString, STRING } from './literals.ts';
import { ExpressionError, type Value } from './values.ts';

export interface ExpressionToken {
  /** As written, so a string keeps its quotes and never looks like an operator. Empty at the end. */
  readonly text: string;
  readonly literal: Value | undefined;
}

const MAX_TOKENS = 2_000;
const END: ExpressionToken = { text: '', literal: undefined };
const WORD_LITERALS: ReadonlyMap<string, Value> = new Map([
  ['true', true],
  ['false', false],
  ['nil', null],
]);
const SKIPPED = /\s+|\/\/[^\n]*|\/\*[\s\S]*?\*\//;
const SYMBOL = /[#$A-Za-z_]\w*|\*\*|[=!<>]=|&&|\|\||\?[?.]|\.\.|[-+*/%^<>!=|?:;,.()[\]{}]/;

export class Tokens {
  readonly #tokens: ExpressionToken[] = [];
  #at = 0;

  constructor(source: string) {
    const piece = new RegExp(
      `${SKIPPED.source}|(${NUMBER.source})|(${STRING.source})|(${SYMBOL.source})`,
      'y',
    );
    while (piece.lastIndex < source.length) {
      const start = piece.lastIndex;
      const [text, number, string, symbol] = piece.exec(source) ?? [];
      if (text === undefined) {
        throw new ExpressionError(`cannot read ${JSON.stringify(source.slice(start, start + 20))}`);
      }
      if (number) this.#tokens.push({ text, literal: readNumber(number) });
      if (string) this.#tokens.push({ text, literal: readString(string) });
      if (symbol) this.#tokens.push({ text, literal: WORD_LITERALS.get(symbol) });
      if (this.#tokens.length > MAX_TOKENS)
        throw new ExpressionError(`it has more than ${MAX_TOKENS} tokens`);
    }
  }

  peek(ahead = 0): string {
    return (this.#tokens[this.#at + ahead] ?? END).text;
  }

  take(): ExpressionToken {
    return this.#tokens[this.#at++] ?? END;
  }

  accept(text: string): boolean {
    if (this.peek() !== text) return false;
    this.#at++;
    return true;
  }

  expect(text: string): void {
    if (!this.accept(text)) throw this.unexpected(describe(text));
  }

  takeName(): string {
    if (!/^[A-Za-z_]/.test(this.peek())) throw this.unexpected('a name');
    return this.take().text;
  }

  unexpected(expected: string): ExpressionError {
    return new ExpressionError(`expected ${expected}, found ${describe(this.peek())}`);
  }
}

function describe(text: string): string {
  return text === '' ? 'the end' : JSON.stringify(text.slice(0, 40));
}
