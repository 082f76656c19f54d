import { createHash } from 'node:crypto';
import { decodeText } from '../base/text-file.ts';
import type { Corefile, ParseSettings, ServerBlock, ServerKey } from './corefile.ts';
import { type CorefileError, type Directive, takesBraceForZone } from './directive.ts';
import { Expansion } from './expansion.ts';
import { type ImportedFiles, Imports } from './imports.ts';
import { readKey } from './keys.ts';
import type { Token } from './lexer.ts';
import { MAX_COREFILE_BYTES, MAX_DEPTH, MAX_ERRORS, MAX_KEYS } from './limits.ts';
import { LimitError, Problems, quoted } from './problems.ts';

const ADD_BRACE = 'add a "}" with white space around it';
const UNCLOSED_QUOTE = 'this quote is never closed';
const ADD_QUOTE = 'add the closing "';

/**
 * Reads a Corefile and the files that it imports, which are found relative to `fileName`. It never
 * throws, and goes on after an error unless a limit was passed. It knows no directive by name.
 */
export function parseCorefile(
  text: string,
  fileName: string,
  settings: ParseSettings,
  imported?: ImportedFiles,
): Corefile {
  const imports = new Imports(imported);
  const problems = new Problems(MAX_ERRORS);
  const tokens = new Expansion(
    decodeText(Buffer.from(text)),
    fileName,
    settings.environment,
    imports,
    problems,
  );
  const reader = new BlockReader(tokens, settings, problems);
  try {
    if (Buffer.byteLength(text) > MAX_COREFILE_BYTES) {
      const problem = `the file is larger than ${MAX_COREFILE_BYTES} bytes`;
      throw new LimitError({ file: fileName, line: 1 }, problem, 'move records to a hosts or zone file');
    }
    while (tokens.peek()) reader.readBlock();
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    problems.errors.set(error.message, error);
  }
  const [errors, warnings] = [[...problems.errors.values()], [...problems.warnings]];
  const source = { text, fileName, defaultPort: settings.defaultPort, imported: imports.found };
  return { blocks: reader.blocks, errors, warnings, hash: hashOf(reader.blocks, errors), source };
}

/**
 * CoreDNS's grammar, with all that it lets pass: whatever begins a line outside the blocks is a key, and a
 * block without braces runs to the next unmatched "}". Beyond it, braces may open and close on one line.
 */
class BlockReader {
  readonly blocks: ServerBlock[] = [];
  readonly #tokens: Expansion;
  readonly #settings: ParseSettings;
  readonly #problems: Problems;
  #keys = 0;
  #last: Token | undefined;

  constructor(tokens: Expansion, settings: ParseSettings, problems: Problems) {
    this.#tokens = tokens;
    this.#settings = settings;
    this.#problems = problems;
  }

  readBlock(): void {
    const first = this.#tokens.peek() as Token;
    const heading = this.#readHeading();
    const title = heading.map(({ text }) => text).join(' ');
    const hasBraces = this.#tokens.peek()?.kind === '{';
    if (heading.length === 1 && /^\(.*\)$/s.test(title)) {
      if (!hasBraces)
        this.#problems.warn(first, `the snippet ${quoted(title)} has no braces`, 'put its lines in { }');
      else if (!this.#tokens.defineSnippet(title.slice(1, -1), first)) this.#failUnclosed(first, title);
      if (hasBraces) return;
    }

    const isStray = !hasBraces && this.#keys > 0;
    const keys = heading.flatMap((word) => this.#readKey(word));
    if (hasBraces) this.#take();
    const directives = this.#readDirectives(undefined, 1);
    if (!this.#takeClosingBrace() && hasBraces) {
      if (this.#last?.kind !== '}') this.#failUnclosed(first, title);
      else
        this.#problems.warn(
          first,
          `the "{" after ${quoted(title)} is closed only by the end of the file`,
          ADD_BRACE,
        );
    }

    if (first.kind === '}') {
      const effect = directives.length > 0 ? ', and the directives after it serve no zone' : '';
      this.#problems.warn(
        first,
        `this "}" closes nothing${effect}`,
        'remove it, or put white space around its "{"',
      );
      if (directives.length === 0) return;
    } else if (heading.length === 0) {
      this.#problems.warn(first, 'this block has no key, so it serves nothing', 'give it a zone');
    } else if (isStray) {
      const problem = `${quoted(title)} stands outside every server block, so it is read as the zones of a new one`;
      this.#problems.warn(first, problem, 'check the braces before it, or give it braces if it is a zone');
    }
    if (keys.length > 0) this.blocks.push({ file: first.file, line: first.line, keys, directives });
  }

  #take(): Token {
    this.#last = this.#tokens.take();
    return this.#last as Token;
  }

  #takeClosingBrace(): boolean {
    return this.#tokens.peek() !== undefined && this.#take().kind === '}';
  }

  /** The keys, without their commas. */
  #readHeading(): Token[] {
    const words: Token[] = [];
    const goesOn = (next: Token): boolean => !next.startsLine || (words.at(-1)?.text ?? ',').endsWith(',');
    for (
      let next = this.#tokens.peek();
      next && next.kind !== '{' && goesOn(next);
      next = this.#tokens.peek()
    ) {
      words.push(this.#take());
    }
    const last = words.at(-1);
    if (last?.text.endsWith(','))
      this.#problems.fail(last, 'no key follows the last comma', 'remove the comma');
    return words
      .map((word) => ({ ...word, text: word.text.replace(/,$/, '') }))
      .filter(({ text }) => text !== '');
  }

  #readKey(word: Token): ServerKey[] {
    const { defaultPort } = this.#settings;
    const keys = readKey(word.text, word, defaultPort, word.kind === '}' ? new Problems() : this.#problems);
    this.#keys += Math.max(keys.length, 1);
    if (this.#keys <= MAX_KEYS) return keys;
    throw new LimitError(word, `more than ${MAX_KEYS} zones`, 'serve a parent zone or a shorter prefix');
  }

  /** Up to the next unmatched "}", which it leaves, or else to the end. */
  #readDirectives(parent: string | undefined, depth: number): Directive[] {
    const directives: Directive[] = [];
    for (let next = this.#tokens.peek(); next && next.kind !== '}'; next = this.#tokens.peek()) {
      if (next.kind === 'word') {
        const follows = !next.startsLine && directives.at(-1)?.name;
        directives.push({ ...this.#readDirective(parent, depth), ...(follows && { follows }) });
      } else {
        this.#problems.fail(next, 'this "{" belongs to nothing', 'put a directive before it');
        this.#readBraces(next, parent ?? '', depth);
      }
    }
    return directives;
  }

  #readDirective(parent: string | undefined, depth: number): Directive {
    const first = this.#take();
    const { file, line, text: name } = first;
    const plugin = parent ?? name;
    const args: string[] = [];
    let next = this.#tokens.peek();
    for (; next?.kind === 'word' && !next.startsLine; next = this.#tokens.peek())
      args.push(this.#take().text);
    if (this.#last?.isUnclosed && next) this.#problems.warn(this.#last, UNCLOSED_QUOTE, ADD_QUOTE);
    const options = next?.kind === '{' ? this.#readBraces(first, plugin, depth) : [];
    const directive = { file, line, name, args, options, plugin };
    if (next?.kind === '}' && !next.startsLine && parent !== undefined)
      return { ...directive, hasClosingBrace: true };
    if (next?.kind !== '{' || !next.startsLine) return directive;
    const problem = `CoreDNS would not take this "{" for the start of the options of ${quoted(name)}`;
    this.#problems.warn(next, problem, 'move it to the end of the line before');
    return { ...directive, opensAt: next.line };
  }

  #readBraces(owner: Token, plugin: string, depth: number): Directive[] {
    if (depth >= MAX_DEPTH)
      throw new LimitError(owner, `braces nest more than ${MAX_DEPTH} deep`, 'close some');
    this.#take();
    const options = this.#readDirectives(plugin, depth + 1);
    if (!this.#takeClosingBrace()) this.#failUnclosed(owner, owner.text);
    return options;
  }

  #failUnclosed(owner: Token, title: string): void {
    if (this.#last?.isUnclosed) this.#problems.fail(this.#last, UNCLOSED_QUOTE, ADD_QUOTE);
    else this.#problems.fail(owner, `the "{" after ${quoted(title)} is never closed`, ADD_BRACE);
  }
}

/** Errors count, so that a broken edit is never mistaken for the Corefile that is running. */
function hashOf(blocks: readonly ServerBlock[], errors: readonly CorefileError[]): string {
  const content = (line: Directive): unknown => [
    line.name,
    line.args,
    line.options.map(content),
    ...(line.opensAt ? ['opens late'] : []),
    ...(takesBraceForZone(line) ? ['}'] : []),
  ];
  const summary = blocks.map(({ keys, directives }) => [
    keys.map(({ scheme, zone, port }) => [scheme, zone, port]),
    directives.map(content),
  ]);
  return createHash('sha512')
    .update(JSON.stringify([summary, errors.map(({ message }) => message)]))
    .digest('hex');
}
