import { open } from 'node:fs/promises';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import { FileError, fileErrorOf } from '../../base/text-file.ts';

/** The rest of a longer line is dropped. A query's line, with the longest name escaped twice, is far shorter. */
const MAX_LINE_LENGTH = 16_384;

/** A text of any size, read a line at a time. Like `readTextFile`, it undoes what editors and shells add. */
export class TextStream {
  readonly name: string;
  /** In bytes. Undefined for a pipe. */
  readonly size: number | undefined;
  /** About how many bytes lie before the last line that was given. */
  position = 0;
  readonly #chunks: AsyncIterable<Buffer>;

  /** `-` and `stdin` are standard input. @throws FileError */
  static async open(path: string): Promise<TextStream> {
    if (isStandardInput(path)) return new TextStream('standard input', process.stdin);
    try {
      const file = await open(path);
      const stats = await file.stat();
      if (!stats.isDirectory()) {
        return new TextStream(path, file.createReadStream(), stats.isFile() ? stats.size : undefined);
      }
      await file.close();
      throw new Error('it is a directory');
    } catch (error) {
      throw fileErrorOf(path, error);
    }
  }

  constructor(name: string, chunks: AsyncIterable<Buffer>, size?: number) {
    this.name = name;
    this.size = size;
    this.#chunks = chunks;
  }

  /** Without the blank ones. @throws FileError */
  async *lines(): AsyncGenerator<string> {
    let decoder: InstanceType<typeof TextDecoder> | undefined;
    let unfinished = '';
    for await (const chunk of this.#chunks) {
      if (!decoder && chunk[0] === 0x1f && chunk[1] === 0x8b)
        throw new FileError(this.name, 'it is compressed; pipe it through "gzip -dc"');
      decoder ??= new TextDecoder(getBOMEncoding(chunk) ?? 'utf-8');
      const lines = (unfinished + decoder.decode(chunk, { stream: true })).split(/[\r\n]+/);
      unfinished = (lines.pop() as string).slice(0, MAX_LINE_LENGTH);
      const start = this.position;
      for (const [index, line] of lines.entries()) {
        this.position = start + (chunk.length * index) / lines.length;
        const text = line.slice(0, MAX_LINE_LENGTH).trim();
        if (text) yield text;
      }
      this.position = start + chunk.length;
    }
    if (unfinished.trim()) yield unfinished.trim();
  }
}

export const isStandardInput = (path: string): boolean => path === '-' || path === 'stdin';

/** A copy that does not keep alive the chunk from which the text was cut. */
export const detached = <Text extends string>(text: Text): Text => Buffer.from(text).toString() as Text;
