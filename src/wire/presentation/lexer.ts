import { PresentationError } from './words.ts';

/** Room for the largest record with every octet escaped. */
const MAX_ENTRY_LENGTH = 400_000;

/** One record or `$` instruction, which parentheses may have spread over several lines. */
export interface ZoneFileEntry {
  readonly words: readonly string[];
  /** It begins with white space, so it belongs to the owner before it. */
  readonly indented: boolean;
}

/** With the no-break space that text pasted from a web page brings. */
const BLANKS = ' \t\r\u00a0';
const WORD_ENDS = `${BLANKS}\n;()`;

/** Splits the text of a zone file into entries (RFC 1035 §5.1). */
export class Lexer {
  /** Where the latest entry began. */
  line = 1;
  readonly #text: string;
  #at = 0;
  #currentLine = 1;

  constructor(text: string) {
    this.#text = text;
  }

  /** Undefined at the end. @throws PresentationError */
  next(): ZoneFileEntry | undefined {
    while (this.#at < this.#text.length) {
      this.line = this.#currentLine;
      const indented = BLANKS.includes(this.#text.charAt(this.#at));
      const words = this.#wordsOfEntry();
      if (words.length > 0) return { words, indented };
    }
    return undefined;
  }

  #wordsOfEntry(): string[] {
    const text = this.#text;
    const words: string[] = [];
    let length = 0;
    let depth = 0;
    while (this.#at < text.length) {
      const character = text.charAt(this.#at);
      if (!WORD_ENDS.includes(character)) {
        const word = this.#word();
        length += word.length + 1;
        if (length > MAX_ENTRY_LENGTH) {
          throw new PresentationError(`the entry is longer than ${MAX_ENTRY_LENGTH} characters`);
        }
        words.push(word);
        continue;
      }
      this.#at++;
      if (character === ';') {
        const end = text.indexOf('\n', this.#at);
        this.#at = end < 0 ? text.length : end;
      } else if (character === '(') {
        depth++;
      } else if (character === ')' && --depth < 0) {
        throw new PresentationError('")" closes nothing');
      } else if (character === '\n') {
        this.#currentLine++;
        if (depth === 0) break;
      }
    }
    if (depth > 0) throw new PresentationError('"(" is never closed');
    return words;
  }

  /** A quote begins a new word, except in `key="value"` (RFC 9460 §2.1). */
  #word(): string {
    const text = this.#text;
    const start = this.#at;
    let quoted = false;
    while (this.#at < text.length) {
      const character = text.charAt(this.#at);
      if (!quoted && WORD_ENDS.includes(character)) break;
      if (!quoted && character === '"' && this.#at > start && text[this.#at - 1] !== '=') break;
      if (character === '\\') this.#at++;
      if (text[this.#at++] === '\n') this.#currentLine++;
      if (character !== '"') continue;
      quoted = !quoted;
      if (!quoted) break;
    }
    if (quoted) throw new PresentationError('a quote is never closed');
    if (this.#at > text.length) throw new PresentationError('the text ends in a backslash');
    return text.slice(start, this.#at);
  }
}
