import type { Exchange, Observer } from '../../chain/exchange.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { Rcode } from '../../wire/constants.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import { type Accounts, Field, SEARCHING } from './accounts.ts';
import type { Trouble } from './history.ts';
import type { Ledger } from './ledger.ts';
import type { Denial } from './searches.ts';
import { cellOfRcode, SLOW_CELL } from './series.ts';

export interface Thresholds {
  /** In milliseconds. */
  slow: number;
  /** Queries a second from one client. */
  flood: number;
}

/** A client's pace is checked once in so many queries. A prime keeps out of step with its searches. */
const FLOOD_STRIDE = 61;
/** So many checks in a row make a flood. Fewer are a program that starts. */
const FLOOD_STREAK = 8;
const MAX_OBSERVERS = 1024;
const MAX_DETAIL = 200;

/** Counts each reply for the workload that asked, and notes its troubles. */
export class Recorder {
  readonly #accounts: Accounts;
  readonly #ledger: Ledger;
  readonly #thresholds: Thresholds;
  readonly #flood: Trouble;
  /** Replies that fare alike share an observer, and so the table's entries take no heap. */
  readonly #observers = new Map<string, Observer>();

  constructor(accounts: Accounts, ledger: Ledger, thresholds: Thresholds) {
    this.#accounts = accounts;
    this.#ledger = ledger;
    this.#thresholds = thresholds;
    this.#flood = { kind: 'flood', cause: `over ${thresholds.flood} queries a second` };
  }

  observerFor(reply: Reply, trail: Trail): Observer {
    if (reply.error !== undefined) return this.#makeObserver(reply, trail);
    const key = `${reply.rcode} ${reply.plugin} ${trail.upstream} ${trail.remark}`;
    let observer = this.#observers.get(key);
    if (!observer) {
      if (this.#observers.size >= MAX_OBSERVERS) this.#observers.clear();
      observer = this.#makeObserver(reply, trail);
      this.#observers.set(key, observer);
    }
    return observer;
  }

  #makeObserver({ rcode, plugin, origin, error }: Reply, { upstream, remark }: Trail): Observer {
    const accounts = this.#accounts;
    const slowSeconds = this.#thresholds.slow / 1000;
    const cell = cellOfRcode(rcode);
    const source = upstream ? `upstream ${upstream}` : plugin || 'the server';
    const outcome = rcodeNames.format(rcode);
    const slow: Trouble = { kind: 'slow', cause: `slow reply from ${source}` };
    const denial: Denial | undefined =
      rcode === Rcode.NXDOMAIN
        ? {
            kind: 'denial',
            cause: remark ? `${outcome}: ${remark}` : outcome,
            isTelling: !!remark && origin === 'cluster',
          }
        : undefined;
    const failure: Trouble | undefined =
      denial || rcode === Rcode.NOERROR
        ? undefined
        : {
            kind: 'failure',
            cause: remark && plugin === 'policy' ? `${outcome}: ${remark}` : `${outcome} from ${source}`,
            detail: error?.slice(0, MAX_DETAIL),
          };

    const tally = denial ? Field.DENIALS : Field.ANSWERS;

    return (exchange) => {
      const row = accounts.rowOf(exchange.clientAddress());
      const { words } = accounts.rows;
      const state = ++(words[row + Field.STATE] as number);
      if (failure) accounts.count(row, cell, 1);
      else (words[row + tally] as number)++;
      const weight = denial ? this.#weigh(row) : 0;
      if (weight > 0 || state & SEARCHING) this.#followSearch(row, exchange, denial, weight);
      if ((state & ~SEARCHING) === FLOOD_STRIDE) this.#checkPace(row, exchange, denial !== undefined);
      const isSlow = exchange.seconds >= slowSeconds;
      if (isSlow) accounts.count(row, SLOW_CELL, 1);
      if (failure || isSlow) this.#note(row, exchange, failure ?? slow);
    };
  }

  #weigh(row: number): number {
    return this.#ledger.sampler.weigh(++(this.#accounts.rows.words[row + Field.TROUBLES] as number));
  }

  #followSearch(row: number, exchange: Exchange, denial: Denial | undefined, weight: number): void {
    const { rows } = this.#accounts;
    const { searches } = this.#ledger;
    const { caller } = rows.valueAt(row);
    const isOpen = denial
      ? searches.denied(caller, exchange, denial, weight)
      : searches.ended(caller, exchange);
    const state = (rows.words[row + Field.STATE] as number) & ~SEARCHING;
    rows.words[row + Field.STATE] = isOpen ? state | SEARCHING : state;
  }

  #note(row: number, exchange: Exchange, trouble: Trouble): void {
    const weight = this.#weigh(row);
    if (weight === 0) return;
    const { caller } = this.#accounts.rows.valueAt(row);
    this.#ledger.history.add(
      caller,
      exchange.clientsName(),
      trouble,
      weight,
      exchange.finishedAt,
      exchange.seconds * 1000,
    );
  }

  #checkPace(row: number, exchange: Exchange, isDenied: boolean): void {
    const { history, searches } = this.#ledger;
    const { rows } = this.#accounts;
    const account = rows.valueAt(row);
    const now = Math.floor(exchange.finishedAt);
    const isFast = (now - account.paceCheckedAt) * this.#thresholds.flood < FLOOD_STRIDE * 1000;
    (rows.words[row + Field.STATE] as number) &= SEARCHING;
    account.paceCheckedAt = now;
    account.floodStreak = isFast ? account.floodStreak + 1 : 0;
    if (account.floodStreak < FLOOD_STREAK) return;
    const name = exchange.clientsName();
    // So many labels before a search domain are an outside name on its way, and no Service.
    const stem = isDenied ? searches.stemOf(name, account.caller) : name;
    history.add(account.caller, stem.split('.').length > 3 ? stem : name, this.#flood, FLOOD_STRIDE, now);
  }
}
