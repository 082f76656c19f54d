import { Worker } from 'node:worker_threads';
import { messageOf } from '../../base/errors.ts';
import { PACKAGE_ROOT } from '../../base/package-version.ts';
import type { SharedSocket, WorkerContext } from './context.ts';
import type { FromWorker, ToWorker } from './protocol.ts';
import { WorkerQueues } from './worker-queues.ts';

/** A thread runs the compiled file even if this one runs from the sources or the bundle. */
const PROGRAM = new URL('dist/server/workers/worker-main.js', PACKAGE_ROOT);
/** A worker keeps its table outside the heap and makes next to no garbage. */
const HEAP_LIMITS = { maxYoungGenerationSizeMb: 2, maxOldGenerationSizeMb: 32 };

const PING_INTERVAL = 1000;
/** Counted in pings and not in time, so that a pause of the whole process is not taken for a stuck worker. */
const PINGS_UNTIL_HELPED = 1;
const PINGS_UNTIL_STUCK = 5;
const PINGS_TO_START = 30;

/** One worker, from its start to its end. When it ends, the main thread reads its sockets again. */
export class WorkerThread {
  /** Gives the reason, unless it was told to stop. */
  readonly ended: Promise<string | undefined>;
  readonly queues: WorkerQueues;
  readonly #worker: Worker;
  readonly #sharedSockets = new Map<number, SharedSocket>();
  /** The sockets that the worker has confirmed. */
  readonly #reading = new Set<SharedSocket>();
  readonly #recalls = new Map<number, () => void>();
  #unansweredPings = 0;
  #started = false;
  #stopping = false;
  #failure: string | undefined;

  /** @throws if the system has no thread to give. */
  constructor(context: WorkerContext) {
    this.queues = new WorkerQueues(context, this.#sharedSockets);
    this.#worker = new Worker(PROGRAM, {
      workerData: this.queues.setup,
      resourceLimits: HEAP_LIMITS,
      execArgv: [],
    });
    this.#worker.on('message', (report: FromWorker) => this.#hear(report));
    this.#worker.on('error', (error) => {
      this.#failure ??= messageOf(error);
    });
    const pings = context.runtime.clock.every(PING_INTERVAL, () => this.#ping());
    this.ended = new Promise((resolve) => {
      this.#worker.once('exit', (code) => {
        pings.cancel();
        for (const id of [...this.#sharedSockets.keys()]) this.#takeBack(id);
        resolve(this.#failure ?? (this.#stopping ? undefined : `it ended with code ${code}`));
      });
    });
  }

  get isServing(): boolean {
    return this.#reading.size > 0 && this.#reading.size === this.#sharedSockets.size;
  }

  share(shared: SharedSocket): void {
    this.#sharedSockets.set(shared.id, shared);
    this.#order({
      kind: 'share',
      socketId: shared.id,
      descriptor: shared.socket.descriptor,
      binding: shared.binding,
    });
  }

  /** Resolves once the worker will not touch the socket again, and all that it read from it is dealt with. */
  async recall({ id }: SharedSocket): Promise<void> {
    if (!this.#sharedSockets.has(id)) return;
    this.#order({ kind: 'recall', socketId: id });
    await new Promise<void>((resolve) => this.#recalls.set(id, resolve));
  }

  /** By asking, since a thread that is terminated while it loads native code takes the process with it. */
  async stop(): Promise<void> {
    this.#stopping = true;
    this.#order({ kind: 'stop' });
    await this.ended;
  }

  #order(order: ToWorker): void {
    this.#worker.postMessage(order);
  }

  #hear(report: FromWorker): void {
    this.#started = true;
    if (report.kind === 'wake') this.queues.wake();
    else if (report.kind === 'returned') this.#takeBack(report.socketId);
    else {
      const confirmed = report.kind === 'reading' && this.#sharedSockets.get(report.socketId);
      if (confirmed) this.#reading.add(confirmed);
      this.#unansweredPings = 0;
      for (const { socket } of this.#reading) socket.pause();
    }
  }

  #ping(): void {
    const unanswered = this.#unansweredPings++;
    if (unanswered >= PINGS_UNTIL_HELPED) for (const { socket } of this.#reading) socket.resume();
    if (unanswered < (this.#started ? PINGS_UNTIL_STUCK : PINGS_TO_START)) {
      this.#order({ kind: 'ping' });
      return;
    }
    this.#failure ??= `it was silent for ${(unanswered * PING_INTERVAL) / 1000} s`;
    void this.#worker.terminate();
  }

  #takeBack(id: number): void {
    const shared = this.#sharedSockets.get(id);
    if (!shared) return;
    this.queues.drain();
    this.#sharedSockets.delete(id);
    this.#reading.delete(shared);
    shared.socket.resume();
    this.#recalls.get(id)?.();
    this.#recalls.delete(id);
  }
}
