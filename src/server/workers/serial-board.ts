import type { Versions } from '../../base/versions.ts';
import type { SerialSource } from '../../chain/trail.ts';
import type { AnswerTable } from '../../table/answer-table.ts';

const CELLS = 256;

/** Shows workers the serial of each zone. A serial moves only with data, so only in a turn that bumps a version. */
export class SerialBoard {
  readonly serials = new Uint32Array(new SharedArrayBuffer(CELLS * Uint32Array.BYTES_PER_ELEMENT));
  readonly #table: AnswerTable;
  readonly #cells = new Map<SerialSource, number>();
  #generation = 0;
  #next = 0;
  #scheduled = false;

  constructor(versions: Versions, table: AnswerTable) {
    this.#table = table;
    versions.onBump = () => {
      if (this.#scheduled) return;
      this.#scheduled = true;
      queueMicrotask(() => this.#publish());
    };
  }

  /** Undefined if the board is full. Half stays free, so that a reply being made as the table is cleared keeps its cell. */
  cellOf(source: SerialSource): number | undefined {
    this.#forgetOldSources();
    let cell = this.#cells.get(source);
    if (cell === undefined) {
      if (this.#cells.size === CELLS / 2) return undefined;
      cell = this.#next++ % CELLS;
      this.#cells.set(source, cell);
    }
    Atomics.store(this.serials, cell, source.serial);
    return cell;
  }

  #publish(): void {
    this.#scheduled = false;
    this.#forgetOldSources();
    for (const [source, cell] of this.#cells) Atomics.store(this.serials, cell, source.serial);
  }

  #forgetOldSources(): void {
    const generation = this.#table.generation[0] as number;
    if (generation !== this.#generation) this.#cells.clear();
    this.#generation = generation;
  }
}
