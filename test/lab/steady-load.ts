import { setTimeout as sleep } from 'node:timers/promises';

export interface Attempt {
  readonly sentAt: number;
  readonly endedAt: number;
  readonly outcome: string;
}

/** Asks at a steady rate whatever the replies do, as many independent clients would, and keeps every outcome. */
export class SteadyLoad {
  readonly attempts: Attempt[] = [];
  readonly #running: Promise<unknown>;
  #sent = 0;
  #stopped = false;

  /** Each asker is called once a round. */
  constructor(askers: readonly (() => Promise<string>)[], interval: number) {
    this.#running = this.#run(askers, interval);
  }

  /** Resolves once every query has been answered or has timed out. */
  async stop(): Promise<Attempt[]> {
    this.#stopped = true;
    await this.#running;
    return this.attempts;
  }

  /** Waits until `count` more queries have been sent. */
  async proceed(count: number): Promise<void> {
    const goal = this.#sent + count;
    while (this.#sent < goal) await sleep(10);
  }

  async #run(askers: readonly (() => Promise<string>)[], interval: number): Promise<void> {
    const open = new Set<Promise<unknown>>();
    while (!this.#stopped) {
      for (const asker of askers) {
        const sentAt = performance.now();
        const attempt = asker().then((outcome) => {
          this.attempts.push({ sentAt, endedAt: performance.now(), outcome });
          open.delete(attempt);
        });
        open.add(attempt);
        this.#sent++;
      }
      await sleep(interval);
    }
    await Promise.all(open);
  }
}

export function tally(attempts: readonly Attempt[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const { outcome } of attempts) counts[outcome] = (counts[outcome] ?? 0) + 1;
  return counts;
}
