import { BackOff } from '../../base/back-off.ts';
import type { Timer } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import type { SharedSocket, WorkerContext } from './context.ts';
import { WorkerThread } from './worker-thread.ts';

const FIRST_RESTART_DELAY = 200;
/** A worker that lasts this long also resets the delay. */
const LONGEST_RESTART_DELAY = 60_000;

/** Keeps one worker running for as long as there is a socket for it to read. */
export class Supervisor {
  thread: WorkerThread | undefined;
  readonly #context: WorkerContext;
  readonly #loans = new Set<SharedSocket>();
  readonly #backOff: BackOff;
  #restart: Timer | undefined;

  constructor(context: WorkerContext) {
    this.#context = context;
    this.#backOff = new BackOff(context.runtime.random, FIRST_RESTART_DELAY, LONGEST_RESTART_DELAY);
  }

  lend(loan: SharedSocket): void {
    if (this.#loans.has(loan)) return;
    this.#loans.add(loan);
    if (this.thread) this.thread.lend(loan);
    else this.#start();
  }

  async recall(loan: SharedSocket): Promise<void> {
    if (!this.#loans.delete(loan)) return;
    await this.thread?.recall(loan);
  }

  async stopIfIdle(): Promise<void> {
    if (this.#loans.size === 0) await this.stop();
  }

  async stop(): Promise<void> {
    const { thread } = this;
    this.thread = undefined;
    this.#loans.clear();
    this.#restart?.cancel();
    await thread?.stop();
  }

  #start(): void {
    const { clock } = this.#context.runtime;
    const startedAt = clock.now();
    this.#restart?.cancel();
    try {
      this.thread = new WorkerThread(this.#context);
    } catch (error) {
      this.#failed(messageOf(error));
      return;
    }
    const { thread } = this;
    for (const loan of this.#loans) thread.lend(loan);
    void thread.ended.then((failure) => {
      if (this.thread !== thread || failure === undefined) return;
      this.thread = undefined;
      if (clock.now() - startedAt >= LONGEST_RESTART_DELAY) this.#backOff.reset();
      this.#failed(failure);
    });
  }

  #failed(reason: string): void {
    const { runtime, meters } = this.#context;
    meters.failures.value++;
    runtime.log.error(
      `multisocket: a worker failed, and the main thread stands in until it is replaced: ${reason}`,
    );
    this.#restart = runtime.clock.after(this.#backOff.next(), () => this.#start());
  }
}
