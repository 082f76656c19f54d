import type { Runtime } from '../../base/runtime.ts';
import type { Libc } from '../../platform/libc.ts';
import type { AnswerTable } from '../../table/answer-table.ts';
import { BatchedUdpSocket } from '../../transport/batched-udp.ts';
import { bindEachFamily } from '../../transport/udp.ts';
import type { DnsPort, OpenPort } from '../dns-port.ts';
import type { ListenerPlan } from '../listener-plan.ts';
import { bindError } from '../network.ts';
import type { Responder } from '../responder.ts';
import { type SharedSocket, type WorkerContext, workerCounters } from './context.ts';
import { SerialBoard } from './serial-board.ts';
import { Supervisor } from './supervisor.ts';

/** The further sockets of `multisocket`, and the threads that read them. See `protocol.ts` for a query's way. */
export class WorkerPool {
  readonly #libc: Libc;
  readonly #context: WorkerContext;
  readonly #supervisors = new Map<number, Supervisor>();
  readonly #stopCounting: () => void;
  #lastSocketId = 0;

  constructor(libc: Libc, runtime: Runtime, responder: Responder, table: AnswerTable) {
    const counters = workerCounters(runtime);
    const serials = new SerialBoard(runtime.versions, table);
    const tapped = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
    this.#libc = libc;
    this.#context = { runtime, responder, table, counters, serials, tapped };
    this.followTap();
    this.#stopCounting = runtime.metrics.beforeCollect(() => {
      counters.serving.value = 0;
      for (const { thread } of this.#supervisors.values()) {
        thread?.queues.count();
        if (thread?.isServing) counters.serving.value++;
      }
    });
  }

  /** Binds another socket beside `port`'s own. Once a configuration adopts it, the worker of that number reads it. */
  async open(worker: number, plan: ListenerPlan, port: DnsPort): Promise<OpenPort> {
    const supervisor = this.#supervisors.get(worker) ?? new Supervisor(this.#context);
    this.#supervisors.set(worker, supervisor);
    const sharedSockets: SharedSocket[] = [];
    const sockets = await bindEachFamily({ host: plan.host, port: plan.port, shared: true }, (binding) => {
      const socket = new BatchedUdpSocket(this.#libc, binding, port, this.#context.runtime);
      sharedSockets.push({ id: ++this.#lastSocketId, socket, binding, port });
      return socket;
    }).catch((error) => {
      throw bindError(plan.server, error);
    });
    return {
      adopt(): void {
        for (const shared of sharedSockets) supervisor.share(shared);
      },
      async stopReceiving(): Promise<void> {
        await Promise.all(sharedSockets.map((shared) => supervisor.recall(shared)));
        await sockets.stopReceiving();
      },
      close: () => sockets.close(),
    };
  }

  /** Workers note what was asked only while the responder has a tap. */
  followTap(): void {
    Atomics.store(this.#context.tapped, 0, Number(this.#context.responder.tap !== undefined));
  }

  /** Ends the workers whose sockets have all stopped receiving. */
  async trim(): Promise<void> {
    await Promise.all([...this.#supervisors.values()].map((supervisor) => supervisor.stopIfIdle()));
  }

  /** Must come before a shared socket is closed, or a worker could read whatever gets its descriptor next. */
  async close(): Promise<void> {
    await Promise.all([...this.#supervisors.values()].map((supervisor) => supervisor.stop()));
    this.#stopCounting();
    this.#context.counters.serving.value = 0;
  }
}
