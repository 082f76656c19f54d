import type { Address } from '../../base/address.ts';
import { AddressTable, FIRST_FIELD, NO_ROW } from '../../base/address-table.ts';
import type { Cell } from '../../base/metrics.ts';
import type { Versions } from '../../base/versions.ts';
import { SYNC_KEY } from '../../cluster/store/collection.ts';
import type { Caller } from '../../cluster/workloads.ts';
import { Rcode } from '../../wire/constants.ts';
import { cellOfRcode, type WorkloadSeries } from './series.ts';

const MAX_ROWS = 8192;

/** What nearly every query touches of its client lies in one row. */
export const Field = {
  /** The address's place among the version counters, and their sum with that of the sync when the row was made. */
  SLOT: FIRST_FIELD,
  VERSION: FIRST_FIELD + 1,
  /** Replies with these two rcodes that the metrics have yet to get. */
  ANSWERS: FIRST_FIELD + 2,
  DENIALS: FIRST_FIELD + 3,
  /** In this round of the sampler. */
  TROUBLES: FIRST_FIELD + 4,
  /** Queries since the client's pace was checked, and `SEARCHING`. */
  STATE: FIRST_FIELD + 5,
} as const;

/** Some search of the client may be open. */
export const SEARCHING = 0x100;

export interface SearchingCaller extends Caller {
  /** The pod's own search domains, as written. */
  readonly searches: readonly string[];
  readonly ndots: number;
}

/** The rest of what is kept of a client. */
export interface Account {
  readonly caller: SearchingCaller;
  cells: (Cell | undefined)[] | undefined;
  paceCheckedAt: number;
  floodStreak: number;
}

/** The clients that have asked lately. An account may be closed and opened anew at any time. */
export class Accounts {
  readonly rows = new AddressTable<Account>(MAX_ROWS);
  readonly #identify: (address: Address) => SearchingCaller;
  readonly #series: WorkloadSeries;
  readonly #versions: Versions;
  readonly #syncSlot: number;

  /** What `identify` says must hold until the address's version or the sync's changes. */
  constructor(identify: (address: Address) => SearchingCaller, series: WorkloadSeries, versions: Versions) {
    this.#identify = identify;
    this.#series = series;
    this.#versions = versions;
    this.#syncSlot = versions.slotOf(SYNC_KEY);
  }

  /** It holds until the next call. */
  rowOf(address: Address): number {
    const row = this.rows.find(address);
    const { words } = this.rows;
    const holds =
      row !== NO_ROW && words[row + Field.VERSION] === this.#versionAt(words[row + Field.SLOT] as number);
    return holds ? row : this.#open(address, row);
  }

  count(row: number, cell: number, replies: number): void {
    if (replies === 0) return;
    const account = this.rows.valueAt(row);
    if (!account.cells?.[cell]) account.cells = this.#series.cellsOf(account.caller, cell);
    (account.cells[cell] as Cell).value += replies;
  }

  /** Brings the metrics up to date with the row. */
  post(row: number): void {
    const { words } = this.rows;
    this.count(row, cellOfRcode(Rcode.NOERROR), words[row + Field.ANSWERS] as number);
    this.count(row, cellOfRcode(Rcode.NXDOMAIN), words[row + Field.DENIALS] as number);
    words[row + Field.ANSWERS] = 0;
    words[row + Field.DENIALS] = 0;
  }

  beginRound(): void {
    this.rows.visit((row) => {
      this.rows.words[row + Field.TROUBLES] = 0;
    });
  }

  postAll(): void {
    this.rows.visit((row) => this.post(row));
  }

  closeAll(): void {
    this.postAll();
    this.rows.clear();
  }

  #versionAt(slot: number): number {
    const { counters } = this.#versions;
    return ((counters[slot] as number) + (counters[this.#syncSlot] as number)) | 0;
  }

  #open(address: Address, outdated: number): number {
    const { rows } = this;
    if (outdated !== NO_ROW) this.post(outdated);
    else if (rows.isFull) this.closeAll();
    const row = outdated === NO_ROW ? rows.add(address) : outdated;
    const slot = this.#versions.slotOf(address);
    rows.setValue(row, {
      caller: this.#identify(address),
      cells: undefined,
      paceCheckedAt: 0,
      floodStreak: 0,
    });
    rows.words[row + Field.SLOT] = slot;
    rows.words[row + Field.VERSION] = this.#versionAt(slot);
    rows.words[row + Field.STATE] = SEARCHING;
    return row;
  }
}
