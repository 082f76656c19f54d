import type { Problems } from './problems.ts';

export interface Token {
  /** A brace in quotes is a word like any other. */
  readonly kind: 'word' | '{' | '}' | 'newline';
  readonly text: string;
  readonly line: number;
}

/** Splits a text whose lines end in LF. Comments and quotes are gone from what it yields. */
export function* tokenize(text: string, file: string, problems: Problems): Generator<Token> {
  const piece = /[^\S\n]+|#[^\n]*|(\n|"|[^\s#]+)/y;
  let line = 1;
  for (let match = piece.exec(text); match; match = piece.exec(text)) {
    const word = match[1];
    if (word === '\n') {
      yield { kind: 'newline', text: word, line: line++ };
    } else if (word === '"') {
      const end = closingQuote(text, piece.lastIndex);
      if (end === undefined) {
        problems.fail({ file, line }, 'this quote is never closed', 'add the closing "');
        continue;
      }
      const content = text.slice(piece.lastIndex, end);
      yield { kind: 'word', text: content.replace(/\\./gs, (pair) => (pair === '\\"' ? '"' : pair)), line };
      line += content.length - content.replaceAll('\n', '').length;
      piece.lastIndex = end + 1;
    } else if (word !== undefined) {
      yield { kind: word === '{' || word === '}' ? word : 'word', text: word, line };
    }
  }
}

function closingQuote(text: string, start: number): number | undefined {
  for (let at = start; at < text.length; at += text[at] === '\\' ? 2 : 1) {
    if (text[at] === '"') return at;
  }
  return undefined;
}
