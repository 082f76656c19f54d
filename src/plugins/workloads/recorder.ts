import type { Cell } from '../../base/metrics.ts';
import type { Exchange, Observer } from '../../chain/exchange.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { Rcode } from '../../wire/constants.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import { labelsOf } from '../../wire/name.ts';
import type { Account, Directory } from './directory.ts';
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
  readonly #directory: Directory;
  readonly #ledger: Ledger;
  readonly #thresholds: Thresholds;
  readonly #flood: Trouble;
  /** Replies that fare alike share an observer, and so the table's entries take no heap. */
  readonly #observers = new Map<string, Observer>();

  constructor(directory: Directory, ledger: Ledger, thresholds: Thresholds) {
    this.#directory = directory;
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
    const { searches, sampler } = this.#ledger;
    const directory = this.#directory;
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

    return (exchange) => {
      const account = directory.callerAt(exchange.clientAddress());
      this.#count(account, cell);
      if (--account.untilFloodCheck === 0) this.#checkPace(account, exchange, denial !== undefined);
      if (denial)
        searches.denied(account, exchange.question, denial, sampler.weigh(account), exchange.finishedAt);
      else searches.ended(account, exchange.question);
      const isSlow = exchange.seconds >= slowSeconds;
      if (isSlow) this.#count(account, SLOW_CELL);
      if (failure || isSlow) this.#note(account, exchange, failure ?? slow);
    };
  }

  #count(account: Account, index: number): void {
    if (!account.cells?.[index]) account.cells = this.#ledger.series.cellsOf(account, index);
    (account.cells[index] as Cell).value++;
  }

  #note(account: Account, { question, finishedAt, seconds }: Exchange, trouble: Trouble): void {
    const weight = this.#ledger.sampler.weigh(account);
    if (weight > 0)
      this.#ledger.history.add(account, question.name(), trouble, weight, finishedAt, seconds * 1000);
  }

  #checkPace(account: Account, { question, finishedAt }: Exchange, isDenied: boolean): void {
    const { history, searches } = this.#ledger;
    const now = Math.floor(finishedAt);
    const isFast = (now - account.floodCheckedAt) * this.#thresholds.flood < FLOOD_STRIDE * 1000;
    account.untilFloodCheck = FLOOD_STRIDE;
    account.floodCheckedAt = now;
    account.floodStreak = isFast ? account.floodStreak + 1 : 0;
    if (account.floodStreak < FLOOD_STREAK) return;
    const name = question.name();
    // So many labels before a search domain are an outside name on its way, and no Service.
    const stem = isDenied ? searches.stemOf(name, account) : name;
    history.add(account, labelsOf(stem).length > 2 ? stem : name, this.#flood, FLOOD_STRIDE, finishedAt);
  }
}
