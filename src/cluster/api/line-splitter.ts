import { ReplyError } from '../../net/http-errors.ts';

const NEWLINE = 0x0a;

/** Cuts a stream into lines. A line that never gets its end is never handed on. */
export class LineSplitter {
  readonly #maxLineBytes: number;
  #parts: Buffer[] = [];
  #bytes = 0;

  constructor(maxLineBytes: number) {
    this.#maxLineBytes = maxLineBytes;
  }

  get isInsideLine(): boolean {
    return this.#bytes > 0;
  }

  /** The lines that `piece` completes, without the empty ones. */
  *linesIn(piece: Buffer): Generator<string> {
    for (let start = 0; start < piece.length; ) {
      const end = piece.indexOf(NEWLINE, start);
      const part = piece.subarray(start, end < 0 ? piece.length : end);
      this.#bytes += part.length;
      if (this.#bytes > this.#maxLineBytes)
        throw new ReplyError(`a line has more than ${this.#maxLineBytes} bytes`);
      this.#parts.push(part);
      if (end < 0) return;
      const line = (this.#parts.length === 1 ? part : Buffer.concat(this.#parts)).toString();
      this.#parts = [];
      this.#bytes = 0;
      start = end + 1;
      if (line !== '') yield line;
    }
  }
}
