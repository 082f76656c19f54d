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
  readonly #sharedSockets = new Set<SharedSocket>();
  readonly #backOff: BackOff;
  #restart: Timer | undefined;

  constructor(context: WorkerContext) {
    this.#context = context;
    this.#backOff = new BackOff(context.runtime.random, FIRST_RESTART_DELAY, LONGEST_RESTART_DELAY);
  }

  share(shared: SharedSocket): void {
    if (this.#sharedSockets.has(shared)) return;
    this.#sharedSockets.add(shared);
    if (this.thread) this.thread.share(shared);
    else this.#start();
  }

  async recall(shared: SharedSocket): Promise<void> {
    if (!this.#sharedSockets.delete(shared)) return;
    await this.thread?.recall(shared);
  }

  async stopIfIdle(): Promise<void> {
    if (this.#sharedSockets.size === 0) await this.stop();
  }

  async stop(): Promise<void> {
    const { thread } = this;
    this.thread = undefined;
    this.#sharedSockets.clear();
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
    for (const shared of this.#sharedSockets) thread.share(shared);
    void thread.ended.then((failure) => {
      if (this.thread !== thread || failure === undefined) return;
      this.thread = undefined;
      if (clock.now() - startedAt >= LONGEST_RESTART_DELAY) this.#backOff.reset();
      this.#failed(failure);
    });
  }

  #failed(reason: string): void {
    const { runtime, counters } = this.#context;
    counters.failures.value++;
    runtime.log.error(
      `multisocket: a worker failed, and the main thread stands in until it is replaced: ${reason}`,
    );
    this.#restart = runtime.clock.after(this.#backOff.next(), () => this.#start());
  }
}
