import type { Timer } from '../../base/clock.ts';
import type { Runtime } from '../../base/runtime.ts';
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
  /** Told when cells that accounts hold may have been dropped. */
  readonly onSweep = new Set<() => void>();
  readonly #timers: Timer[];

  constructor({ clock, metrics }: Runtime) {
    this.history = new History(clock);
    this.searches = new Searches(this.history);
    this.series = new WorkloadSeries(metrics);
    const endRound = (): void => {
      this.sampler.nextRound();
      this.searches.settle(clock.now());
    };
    const sweep = (): void => {
      this.history.expire();
      this.series.sweep();
      for (const listener of this.onSweep) listener();
    };
    this.#timers = [clock.every(ROUND, endRound, 'chore'), clock.every(SWEEP_INTERVAL, sweep)];
  }

  close(): void {
    for (const timer of this.#timers) timer.cancel();
    this.series.close();
  }
}
