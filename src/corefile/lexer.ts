import type { Place } from './directive.ts';

export interface Token extends Place {
  /** A brace in quotes is a word like any other. */
  readonly kind: 'word' | '{' | '}';
  readonly text: string;
  readonly startsLine: boolean;
  /** Its quote is never closed, so it holds the rest of the file. */
  readonly isUnclosed?: boolean;
}

/** Splits a text whose lines end in LF. Comments and quotes are gone from what it yields. */
export function* tokenize(text: string, file: string): Generator<Token> {
  const piece = /[^\S\n]+|\x85|#[^\n]*|(\n|"|[^\s\x85#]+)/y;
  let line = 1;
  let startsLine = true;
  for (let match = piece.exec(text); match; match = piece.exec(text)) {
    const word = match[1];
    if (word === undefined) continue;
    if (word === '\n') {
      line++;
    } else if (word === '"') {
      const end = closingQuote(text, piece.lastIndex);
      const content = text.slice(piece.lastIndex, end);
      const unescaped = content.replace(/\\./gs, (pair) => (pair === '\\"' ? '"' : pair));
      yield { kind: 'word', text: unescaped, file, line, startsLine, isUnclosed: end === undefined };
      line += content.length - content.replaceAll('\n', '').length;
      piece.lastIndex = (end ?? text.length) + 1;
    } else {
      yield { kind: word === '{' || word === '}' ? word : 'word', text: word, file, line, startsLine };
    }
    startsLine = word === '\n';
  }
}

function closingQuote(text: string, start: number): number | undefined {
  for (let at = start; at < text.length; at += text[at] === '\\' ? 2 : 1) {
    if (text[at] === '"') return at;
  }
  return undefined;
}
