import type { Place } from './directive.ts';
import { tokenize } from './lexer.ts';
import { MAX_DEPTH, MAX_WORDS } from './limits.ts';
import { LimitError, type Problems, quoted } from './problems.ts';

/** Words up to the end of a line or a brace. Nothing has been expanded, and nothing has a meaning yet. */
export interface Line extends Place {
  readonly words: string[];
  /** Undefined without braces. */
  body: Line[] | undefined;
}

/** Reads one file. Its braces must balance by themselves, so a fault is reported in the file that has it. */
export function readLines(text: string, file: string, problems: Problems): Line[] {
  const top: Line[] = [];
  const open: Line[] = [];
  let current: Line | undefined;
  let words = 0;
  for (const { kind, text: word, line } of tokenize(text, file, problems)) {
    const siblings = open.at(-1)?.body ?? top;
    if (kind === 'word') {
      if (++words > MAX_WORDS) {
        throw new LimitError({ file, line }, `more than ${MAX_WORDS} words`, 'move records to a hosts file');
      }
      if (!current) {
        current = { file, line, words: [], body: undefined };
        siblings.push(current);
      }
      current.words.push(word);
      continue;
    }
    current = undefined;
    if (kind === '{') {
      if (open.length >= MAX_DEPTH) {
        throw new LimitError({ file, line }, `braces nest more than ${MAX_DEPTH} deep`, 'close some');
      }
      open.push(openBraces(siblings.at(-1), { file, line }, problems));
    } else if (kind === '}' && !open.pop()) {
      problems.fail(
        { file, line },
        'this "}" closes nothing',
        'remove it, or put white space around its "{"',
      );
    }
  }
  for (const { line, words } of open) {
    problems.fail(
      { file, line },
      `the "{" after ${quoted(words.join(' '))} is never closed`,
      'add a "}" with white space around it',
    );
  }
  return top;
}

/** A brace belongs to the words before it, even from the next line. */
function openBraces(owner: Line | undefined, place: Place, problems: Problems): Line {
  if (owner && !owner.body) {
    owner.body = [];
    return owner;
  }
  problems.fail(place, 'this "{" belongs to nothing', 'put a zone or a directive before it');
  return { ...place, words: [], body: [] };
}
