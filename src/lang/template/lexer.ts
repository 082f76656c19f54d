import { NUMBER, STRING } from '../expression/literals.ts';
import { ExpressionError } from '../expression/values.ts';

/** Plain text, or the words of one `{{ action }}`. */
export type Piece = string | string[];

const MAX_LENGTH = 10_000;
const OPENING = /\{\{(-\s)?(?:\/\*[\s\S]*?\*\/)?/g;
/** A chain of fields stays on what it follows, as in `$x.A.B` and `).A`. */
const WORD = /(?:\$\w*|\))(?:\.[A-Za-z_]\w*)*|(?:\.[A-Za-z_]\w*)+|[A-Za-z_]\w*|:=|[=|(,.]/;
const IN_ACTION = new RegExp(
  `(\\s-\\}\\}\\s*|\\}\\})|\\s|([+-]?(?:${NUMBER.source})|${STRING.source}|${WORD.source})`,
  'y',
);

/** Applies the `{{-` and `-}}` marks, and leaves out comments. */
export function splitTemplate(source: string): Piece[] {
  if (source.length > MAX_LENGTH) throw new ExpressionError(`it is longer than ${MAX_LENGTH} characters`);
  const pieces: Piece[] = [];
  let at = 0;
  for (;;) {
    OPENING.lastIndex = at;
    const opening = OPENING.exec(source);
    const text = source.slice(at, opening?.index);
    pieces.push(opening?.[1] ? text.trimEnd() : text);
    if (!opening) return pieces;
    const { words, end } = readAction(source, OPENING.lastIndex);
    const isComment = opening[0].endsWith('*/');
    if (isComment && words.length > 0) throw new ExpressionError('a comment must fill its {{ }}');
    if (!isComment) pieces.push(words);
    at = end;
  }
}

function readAction(source: string, start: number): { words: string[]; end: number } {
  const words: string[] = [];
  IN_ACTION.lastIndex = start;
  for (;;) {
    const at = IN_ACTION.lastIndex;
    if (at === source.length) throw new ExpressionError('a {{ is never closed');
    const [found, closing, word] = IN_ACTION.exec(source) ?? [];
    if (!found) throw new ExpressionError(`cannot read ${JSON.stringify(source.slice(at, at + 20))}`);
    if (closing) return { words, end: IN_ACTION.lastIndex };
    if (word) words.push(word);
  }
}
