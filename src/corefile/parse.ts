import { createHash } from 'node:crypto';
import { decodeText } from '../base/text-file.ts';
import type { Corefile, ParseSettings, ServerBlock, ServerKey } from './corefile.ts';
import type { CorefileError, Directive } from './directive.ts';
import { Expansion } from './expansion.ts';
import { readKey } from './keys.ts';
import { MAX_COREFILE_BYTES, MAX_DEPTH, MAX_KEYS } from './limits.ts';
import { type Line, readLines } from './lines.ts';
import { LimitError, Problems, quoted } from './problems.ts';

/**
 * Reads a Corefile and the files that it imports, which are found relative to `fileName`. It never
 * throws, and goes on after an error unless a limit was passed. It knows no directive by name.
 */
export function parseCorefile(text: string, fileName: string, settings: ParseSettings): Corefile {
  const problems = new Problems();
  const reader = new BlockReader(new Expansion(fileName, settings.environment, problems), settings, problems);
  try {
    if (Buffer.byteLength(text) > MAX_COREFILE_BYTES) {
      const problem = `the file is larger than ${MAX_COREFILE_BYTES} bytes`;
      throw new LimitError({ file: fileName, line: 1 }, problem, 'move records to a hosts or zone file');
    }
    reader.read(readLines(decodeText(Buffer.from(text)), fileName, problems));
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    problems.errors.push(error);
  }
  const { errors, warnings } = problems;
  return { blocks: reader.blocks, errors, warnings, hash: hashOf(reader.blocks, errors) };
}

class BlockReader {
  readonly blocks: ServerBlock[] = [];
  readonly #expansion: Expansion;
  readonly #settings: ParseSettings;
  readonly #problems: Problems;
  #keys = 0;

  constructor(expansion: Expansion, settings: ParseSettings, problems: Problems) {
    this.#expansion = expansion;
    this.#settings = settings;
    this.#problems = problems;
  }

  read(written: readonly Line[]): void {
    const lines = this.#expansion.expand(written);
    let heading: Line[] = [];
    for (const line of lines) {
      heading.push(line);
      const continues = line.words.at(-1)?.endsWith(',');
      if (continues && !line.body) continue;
      if (continues) this.#failOnComma(line);

      const [first = '', ...others] = heading.flatMap(({ words }) => words);
      if (others.length === 0 && first.startsWith('(') && first.endsWith(')')) {
        if (line.body) this.#expansion.defineSnippet(first.slice(1, -1), line);
        else this.#problems.fail(line, `the snippet ${quoted(first)} has no braces`, 'put its lines in { }');
      } else if (line.body) {
        this.#addBlock(heading, this.#expansion.expand(line.body));
      } else if (this.#keys === 0) {
        // A lone block needs no braces, and takes the rest of the file.
        this.#addBlock(heading, lines);
      } else {
        const remedy = 'move it into one, or give it braces if it is a zone';
        this.#problems.fail(line, `${quoted(first)} stands outside every server block`, remedy);
      }
      heading = [];
    }
    const unfinished = heading.at(-1);
    if (unfinished) this.#failOnComma(unfinished);
  }

  #failOnComma(line: Line): void {
    this.#problems.fail(line, 'no key follows the last comma', 'remove the comma');
  }

  #addBlock(heading: readonly Line[], body: Iterable<Line>): void {
    const { file, line } = heading[0] as Line;
    const words = heading.flatMap((place) =>
      place.words.map((word) => ({ word: word.replace(/,$/, ''), place })).filter(({ word }) => word !== ''),
    );
    if (words.length === 0) {
      this.#problems.warn({ file, line }, 'this block has no key, so it serves nothing', 'give it a zone');
    }
    const keys = words.flatMap(({ word, place }) => this.#readKey(word, place));
    const directives = this.#readDirectives(body, undefined, 1);
    if (keys.length > 0) this.blocks.push({ file, line, keys, directives });
  }

  #readKey(word: string, place: Line): ServerKey[] {
    const keys = readKey(word, place, this.#settings.defaultPort, this.#problems);
    this.#keys += Math.max(keys.length, 1);
    if (this.#keys <= MAX_KEYS) return keys;
    throw new LimitError(place, `more than ${MAX_KEYS} zones`, 'serve a parent zone or a shorter prefix');
  }

  #readDirectives(lines: Iterable<Line>, parent: string | undefined, depth: number): Directive[] {
    return Array.from(lines, ({ file, line, words: [name = '', ...args], body }) => {
      const plugin = parent ?? name;
      if (body && depth >= MAX_DEPTH) {
        throw new LimitError({ file, line }, `braces nest more than ${MAX_DEPTH} deep`, 'close some');
      }
      const options = body ? this.#readDirectives(this.#expansion.expand(body), plugin, depth + 1) : [];
      return { file, line, name, args, options, plugin };
    });
  }
}

/** Errors count, so that a broken edit is never mistaken for the Corefile that is running. */
function hashOf(blocks: readonly ServerBlock[], errors: readonly CorefileError[]): string {
  const content = ({ name, args, options }: Directive): unknown => [name, args, options.map(content)];
  const summary = blocks.map(({ keys, directives }) => [
    keys.map(({ scheme, zone, port }) => [scheme, zone, port]),
    directives.map(content),
  ]);
  return createHash('sha512')
    .update(JSON.stringify([summary, errors.map(({ message }) => message)]))
    .digest('hex');
}
