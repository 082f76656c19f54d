import type { Timer } from '../../base/clock.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { Accounts } from './accounts.ts';
import { History } from './history.ts';
import { Sampler } from './sampler.ts';
import { Searches } from './searches.ts';
import { WorkloadSeries } from './series.ts';

const ROUND = 1000;
const SWEEP_INTERVAL = 15 * 60_000;

/** All that is remembered of workloads. It carries over a reload. */
export class Ledger {
  readonly history: History;
  readonly searches: Searches;
  readonly series: WorkloadSeries;
  readonly sampler = new Sampler();
  /** Those of each configuration that runs. */
  readonly accounts = new Set<Accounts>();
  readonly #timers: Timer[];
  readonly #stopPosting: () => void;

  constructor({ clock, metrics }: Runtime) {
    this.history = new History(clock);
    this.searches = new Searches(this.history);
    this.series = new WorkloadSeries(metrics);
    const endRound = (): void => {
      this.sampler.nextRound();
      for (const accounts of this.accounts) accounts.beginRound();
      this.searches.settle(clock.now());
    };
    const sweep = (): void => {
      this.history.expire();
      // They hold cells that may be dropped.
      for (const accounts of this.accounts) accounts.closeAll();
      this.series.sweep();
    };
    this.#stopPosting = metrics.beforeCollect(() => {
      for (const accounts of this.accounts) accounts.postAll();
    });
    this.#timers = [clock.every(ROUND, endRound, 'chore'), clock.every(SWEEP_INTERVAL, sweep)];
  }

  close(): void {
    for (const timer of this.#timers) timer.cancel();
    this.#stopPosting();
    this.series.close();
  }
}
