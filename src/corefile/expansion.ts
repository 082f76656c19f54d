import { dirname, isAbsolute, join, resolve } from 'node:path';
import { messageOf } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';
import type { ParseSettings } from './corefile.ts';
import type { Place } from './directive.ts';
import { isGlob, isSimpleGlob, matchFiles } from './glob.ts';
import { MAX_CHARACTERS, MAX_COREFILE_BYTES, MAX_DEPTH, MAX_IMPORTS, MAX_WORDS } from './limits.ts';
import { type Line, readLines } from './lines.ts';
import { LimitError, type Problems, quoted } from './problems.ts';

const VARIABLE = /\{\$([^{}]+)\}|\{%([^{}%]+)%\}/g;

/** Puts in the environment's variables and what `import` names, within one budget for the whole Corefile. */
export class Expansion {
  readonly #environment: ParseSettings['environment'];
  readonly #problems: Problems;
  readonly #snippets = new Map<string, Line>();
  /** The files and snippets that are being read, outermost first. */
  readonly #importing: string[];
  #words = 0;
  #characters = 0;
  #imports = 0;

  constructor(fileName: string, environment: ParseSettings['environment'], problems: Problems) {
    this.#importing = [resolve(fileName)];
    this.#environment = environment;
    this.#problems = problems;
  }

  defineSnippet(name: string, definition: Line): void {
    const earlier = this.#snippets.get(name);
    if (earlier) {
      const remedy = `rename it, or remove the one at ${earlier.file}:${earlier.line}`;
      this.#problems.fail(definition, `the snippet ${quoted(name)} is defined twice`, remedy);
    } else {
      this.#snippets.set(name, definition);
    }
  }

  /**
   * The lines of one level, with their bodies left as they are. It is lazy, so a snippet that the caller
   * defines on seeing one line can be imported by the next.
   */
  *expand(lines: readonly Line[]): Generator<Line> {
    for (const written of lines) {
      const line = { ...written, words: written.words.map((word) => this.#substitute(word, written)) };
      if (line.words[0] === 'import') yield* this.#import(line);
      else yield line;
    }
  }

  #substitute(word: string, place: Place): string {
    this.#spend(place, 1, word.length);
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

  *#import(line: Line): Generator<Line> {
    const [, target] = line.words;
    const at = { ...line, plugin: 'import' };
    this.#countImport(at);
    if (!target || line.words.length > 2 || line.body) {
      this.#problems.fail(at, 'it takes one argument and no braces', 'name one snippet, file or glob');
      return;
    }
    const snippet = this.#snippets.get(target);
    if (snippet) {
      yield* this.#enter(at, `(${target})`, () => snippet.body ?? []);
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

  *#enter(at: Place, source: string, read: () => readonly Line[]): Generator<Line> {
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
    yield* this.expand(read());
    importing.pop();
  }

  #findFiles(at: Place, target: string): string[] {
    const directory = dirname(at.file);
    if (!isGlob(target)) return [isAbsolute(target) ? target : join(directory, target)];
    if (!isSimpleGlob(target)) {
      this.#problems.fail(at, `the glob ${quoted(target)} is too wide`, 'use one * or ?, and no brackets');
      return [];
    }
    try {
      const paths = matchFiles(directory, target);
      if (paths.length === 0) {
        this.#problems.warn(at, `no file matches ${quoted(target)}`, 'nothing is imported until one does');
      }
      return paths;
    } catch (error) {
      this.#problems.fail(at, `cannot search for ${quoted(target)}: ${messageOf(error)}`, 'make it readable');
      return [];
    }
  }

  #readFile(at: Place, path: string): Line[] {
    let text: string;
    try {
      text = readTextFile(path, MAX_COREFILE_BYTES);
    } catch (error) {
      this.#problems.fail(at, messageOf(error), 'name a readable file, or a snippet defined further up');
      return [];
    }
    // Comments hold no words, yet take time to read.
    this.#spend(at, 0, text.length);
    return readLines(text, path, this.#problems);
  }
}
