import { dirname, isAbsolute, join, resolve } from 'node:path';
import { messageOf } from '../base/errors.ts';
import type { ParseSettings } from './corefile.ts';
import type { Place } from './directive.ts';
import { isGlob, isSimpleGlob } from './glob.ts';
import type { Imports } from './imports.ts';
import { type Token, tokenize } from './lexer.ts';
import { MAX_CHARACTERS, MAX_DEPTH, MAX_IMPORTS, MAX_WORDS } from './limits.ts';
import { LimitError, type Problems, quoted } from './problems.ts';

const VARIABLE = /\{\$([^{}]+)\}|\{%([^{}%]+)%\}/g;

interface Snippet {
  readonly place: Place;
  readonly tokens: readonly Token[];
}

/**
 * The tokens of a Corefile, with the environment's variables and what `import` names put in, within one
 * budget. As in CoreDNS they are one sequence, so a brace may close what another file opened.
 */
export class Expansion {
  readonly #environment: ParseSettings['environment'];
  readonly #problems: Problems;
  readonly #files: Imports;
  readonly #snippets = new Map<string, Snippet>();
  /** The files and snippets that are being read, outermost first. */
  readonly #importing: string[];
  readonly #tokens: Iterator<Token, undefined>;
  #ahead: Token | undefined;
  /** A snippet is expanded where it is imported, not where it is defined. */
  #isVerbatim = false;
  #words = 0;
  #characters = 0;
  #imports = 0;

  constructor(
    text: string,
    fileName: string,
    environment: ParseSettings['environment'],
    files: Imports,
    problems: Problems,
  ) {
    this.#files = files;
    this.#importing = [resolve(fileName)];
    this.#environment = environment;
    this.#problems = problems;
    this.#tokens = this.#expand(tokenize(text, fileName));
  }

  peek(): Token | undefined {
    this.#ahead ??= this.#tokens.next().value;
    return this.#ahead;
  }

  take(): Token | undefined {
    const token = this.peek();
    this.#ahead = undefined;
    return token;
  }

  /** Takes the braces that come next and what they hold. Tells whether they were closed. */
  defineSnippet(name: string, place: Place): boolean {
    const tokens: Token[] = [];
    let depth = 0;
    this.#isVerbatim = true;
    for (let token = this.take(); token; token = depth > 0 ? this.take() : undefined) {
      depth += Number(token.kind === '{') - Number(token.kind === '}');
      tokens.push(tokens.length === 1 ? { ...token, startsLine: true } : token);
    }
    this.#isVerbatim = false;
    const earlier = this.#snippets.get(name)?.place;
    if (earlier) {
      const remedy = `rename it, or remove the one at ${earlier.file}:${earlier.line}`;
      this.#problems.fail(place, `the snippet ${quoted(name)} is defined twice`, remedy);
    } else {
      this.#snippets.set(name, { place, tokens: tokens.slice(1, -1) });
    }
    return depth === 0;
  }

  /** It is lazy, so that a snippet can be imported by the line after its definition. */
  *#expand(tokens: Iterable<Token>): Generator<Token, undefined> {
    let importLine: Token[] | undefined;
    let followsWord = false;
    for (const written of tokens) {
      this.#spend(written, 1, written.text.length);
      const continuesLine: boolean = followsWord && written.kind === 'word' && !written.startsLine;
      followsWord = written.kind === 'word';
      if (importLine && !continuesLine) {
        yield* this.#import(
          written.kind === '{' && !written.startsLine ? [...importLine, written] : importLine,
        );
        importLine = undefined;
      }
      const token = this.#isVerbatim
        ? written
        : { ...written, text: this.#substitute(written.text, written) };
      if (importLine) importLine.push(token);
      else if (token.text === 'import' && !continuesLine && !this.#isVerbatim) importLine = [token];
      else yield token;
    }
    if (importLine) yield* this.#import(importLine);
  }

  #substitute(word: string, place: Place): string {
    return word.replace(VARIABLE, (_, unixName?: string, windowsName?: string) => {
      const name = (unixName ?? windowsName) as string;
      const value = Object.hasOwn(this.#environment, name) ? this.#environment[name] : undefined;
      if (value === undefined) {
        this.#problems.warn(place, `the variable ${quoted(name)} is not set`, 'set it, or it reads as empty');
      }
      this.#spend(place, 0, value?.length ?? 0);
      return value ?? '';
    });
  }

  #spend(place: Place, words: number, characters: number): void {
    this.#words += words;
    this.#characters += characters;
    if (this.#words <= MAX_WORDS && this.#characters <= MAX_CHARACTERS) return;
    const excess = this.#words > MAX_WORDS ? `${MAX_WORDS} words` : `${MAX_CHARACTERS} characters`;
    throw new LimitError(place, `with its imports, the Corefile has more than ${excess}`, 'import less');
  }

  *#import(line: readonly Token[]): Generator<Token> {
    const target = line[1]?.text;
    const at = { ...(line[0] as Token), plugin: 'import' };
    this.#countImport(at);
    if (!target || line.length > 2) {
      this.#problems.fail(at, 'it takes one argument and no braces', 'name one snippet, file or glob');
      return;
    }
    const snippet = this.#snippets.get(target);
    if (snippet) {
      yield* this.#enter(at, `(${target})`, () => snippet.tokens);
      return;
    }
    for (const [index, path] of this.#findFiles(at, target).entries()) {
      if (index > 0) this.#countImport(at);
      yield* this.#enter(at, resolve(path), () => this.#readFile(at, path));
    }
  }

  #countImport(at: Place): void {
    if (++this.#imports > MAX_IMPORTS) {
      throw new LimitError(at, `more than ${MAX_IMPORTS} imports`, 'merge some files or snippets');
    }
  }

  *#enter(at: Place, source: string, read: () => Iterable<Token>): Generator<Token> {
    const importing = this.#importing;
    if (importing.includes(source)) {
      const cycle = [...importing.slice(importing.indexOf(source)), source].join(' -> ');
      this.#problems.fail(at, `the imports form a cycle, ${cycle}`, 'remove one of them');
      return;
    }
    if (importing.length > MAX_DEPTH) {
      throw new LimitError(at, `imports nest more than ${MAX_DEPTH} deep`, 'import the files side by side');
    }
    importing.push(source);
    yield* this.#expand(read());
    importing.pop();
  }

  #findFiles(at: Place, target: string): readonly string[] {
    const directory = dirname(at.file);
    if (!isGlob(target)) return [isAbsolute(target) ? target : join(directory, target)];
    if (!isSimpleGlob(target)) {
      this.#problems.fail(at, `the glob ${quoted(target)} is too wide`, 'use one * or ?, and no brackets');
      return [];
    }
    try {
      const paths = this.#files.match(directory, target);
      if (paths.length === 0) {
        this.#problems.warn(at, `no file matches ${quoted(target)}`, 'nothing is imported until one does');
      }
      return paths;
    } catch (error) {
      this.#problems.fail(at, `cannot search for ${quoted(target)}: ${messageOf(error)}`, 'make it readable');
      return [];
    }
  }

  #readFile(at: Place, path: string): Iterable<Token> {
    let text: string;
    try {
      text = this.#files.read(path);
    } catch (error) {
      this.#problems.fail(at, messageOf(error), 'name a readable file, or a snippet defined further up');
      return [];
    }
    // Comments hold no words, yet take time to read.
    this.#spend(at, 0, text.length);
    return tokenize(text, path);
  }
}
