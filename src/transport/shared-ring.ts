/** Each position has a cache line of its own, so the two threads do not slow each other. */
const WRITTEN = 0;
const READ = 16;
const FIRST = 32;
/** A record's length, and a word that keeps what follows aligned for doubles. */
const PREFIX_WORDS = 2;
/** In place of a length: the next record is at the start. */
const WRAP = 0;

export const RING_FULL = -1;

/**
 * A bounded queue of records from one thread to one other, without locks or allocation. A record is
 * named by the index of its first word, which is even. A writer that dies leaves no half record.
 */
export class SharedRing {
  readonly bytes: Buffer;
  readonly words: Int32Array;
  readonly doubles: Float64Array;
  #reservedEnd = FIRST;

  static memoryOf(size: number): SharedArrayBuffer {
    const memory = new SharedArrayBuffer(size);
    const words = new Int32Array(memory);
    words[WRITTEN] = words[READ] = FIRST;
    return memory;
  }

  constructor(memory: SharedArrayBuffer) {
    this.bytes = Buffer.from(memory);
    this.words = new Int32Array(memory);
    this.doubles = new Float64Array(memory);
  }

  get isEmpty(): boolean {
    return Atomics.load(this.words, WRITTEN) === Atomics.load(this.words, READ);
  }

  /** Gives the record to fill in, or `RING_FULL`. The reader sees it only after `commit`. */
  reserve(wordCount: number): number {
    const { words } = this;
    const length = PREFIX_WORDS + ((wordCount + 1) & ~1);
    const read = Atomics.load(words, READ);
    let at = words[WRITTEN] as number;
    // The writer never catches up with the reader, since equal positions mean that the ring is empty.
    if (at < read) {
      if (at + length >= read) return RING_FULL;
    } else if (at + length >= words.length) {
      if (FIRST + length >= read) return RING_FULL;
      words[at] = WRAP;
      at = FIRST;
    }
    words[at] = length;
    this.#reservedEnd = at + length;
    return at + PREFIX_WORDS;
  }

  commit(): void {
    Atomics.store(this.words, WRITTEN, this.#reservedEnd);
  }

  /** Hands `take`, which must not throw, up to `limit` of the records that are there now. True if it left some. */
  drain(limit: number, take: (record: number) => void): boolean {
    const { words } = this;
    const written = Atomics.load(words, WRITTEN);
    let at = words[READ] as number;
    for (let taken = 0; at !== written && taken < limit; taken++) {
      if (words[at] === WRAP) at = FIRST;
      take(at + PREFIX_WORDS);
      at += words[at] as number;
    }
    Atomics.store(words, READ, at);
    return at !== written;
  }
}
