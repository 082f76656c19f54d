import type { ByteString } from '../../base/bytes.ts';

const PAGE_BITS = 14;
const PAGE_SIZE = 1 << PAGE_BITS;
/** A cell is the string's length, which is zero in a free one, its mark, and its octets. */
const MARK_AT = 2;
const TEXT_AT = 4;
const GRAIN = 4;

/**
 * Short strings outside the heap, each with a mark of 16 bits. There a string would take 24 bytes more, and the
 * collector would keep room for half as much again. Each page holds cells of one size, and slots are used again.
 */
export class Arena {
  size = 0;
  readonly #pages: { readonly bytes: Buffer; readonly cellSize: number }[] = [];
  /** By the size of their cells. */
  readonly #free = new Map<number, number[]>();

  /** The string is not empty, and far shorter than a page. */
  take(text: ByteString): number {
    const cellSize = GRAIN * Math.ceil((TEXT_AT + text.length) / GRAIN);
    const slot = this.#free.get(cellSize)?.pop() ?? this.#addPage(cellSize);
    const bytes = this.#bytesOf(slot);
    bytes.writeUInt16LE(text.length, slot % PAGE_SIZE);
    bytes.write(text, (slot % PAGE_SIZE) + TEXT_AT, 'latin1');
    this.size++;
    return slot;
  }

  release(slot: number): void {
    this.#bytesOf(slot).writeUInt16LE(0, slot % PAGE_SIZE);
    this.#free.get(this.#pages[slot >> PAGE_BITS]?.cellSize as number)?.push(slot);
    this.size--;
  }

  at(slot: number): ByteString {
    const start = (slot % PAGE_SIZE) + TEXT_AT;
    return this.#bytesOf(slot).toString('latin1', start, start + this.#lengthAt(slot)) as ByteString;
  }

  markOf(slot: number): number {
    return this.#bytesOf(slot).readUInt16LE((slot % PAGE_SIZE) + MARK_AT);
  }

  mark(slot: number, mark: number): void {
    this.#bytesOf(slot).writeUInt16LE(mark, (slot % PAGE_SIZE) + MARK_AT);
  }

  /** Lazy, and safe to walk while strings come and go. */
  *slots(): Iterable<number> {
    for (const [page, { cellSize }] of this.#pages.entries()) {
      for (let at = 0; at + cellSize <= PAGE_SIZE; at += cellSize)
        if (this.#lengthAt(page * PAGE_SIZE + at) > 0) yield page * PAGE_SIZE + at;
    }
  }

  #bytesOf(slot: number): Buffer {
    return this.#pages[slot >> PAGE_BITS]?.bytes as Buffer;
  }

  #lengthAt(slot: number): number {
    return this.#bytesOf(slot).readUInt16LE(slot % PAGE_SIZE);
  }

  /** Gives its first slot, and frees the others. */
  #addPage(cellSize: number): number {
    const first = PAGE_SIZE * (this.#pages.push({ bytes: Buffer.alloc(PAGE_SIZE), cellSize }) - 1);
    const count = Math.floor(PAGE_SIZE / cellSize);
    this.#free.set(
      cellSize,
      Array.from({ length: count - 1 }, (_, index) => first + (count - 1 - index) * cellSize),
    );
    return first;
  }
}
