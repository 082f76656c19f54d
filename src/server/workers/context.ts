import type { Cell } from '../../base/metrics.ts';
import type { Runtime } from '../../base/runtime.ts';
import type { AnswerTable } from '../../table/answer-table.ts';
import type { BatchedUdpSocket } from '../../transport/batched-udp.ts';
import { type Binding, unsentReplies } from '../../transport/channel.ts';
import type { DnsPort } from '../dns-port.ts';
import type { Responder } from '../responder.ts';
import type { SerialBoard } from './serial-board.ts';

/** A socket that a worker may read. The main thread reads it whenever none does. */
export interface SharedSocket {
  readonly id: number;
  readonly socket: BatchedUdpSocket;
  readonly binding: Binding;
  readonly port: DnsPort;
}

/** What the main thread's side of every worker shares. */
export interface WorkerContext {
  readonly runtime: Runtime;
  readonly responder: Responder;
  readonly table: AnswerTable;
  readonly serials: SerialBoard;
  readonly tapped: Int32Array;
  readonly counters: WorkerCounters;
}

export interface WorkerCounters {
  readonly serving: Cell;
  readonly replies: Cell;
  readonly failures: Cell;
  readonly droppedQueries: Cell;
  readonly droppedNotes: Cell;
  readonly droppedAnswers: Cell;
  readonly unsentReplies: Cell;
}

export function workerCounters(runtime: Runtime): WorkerCounters {
  const { metrics } = runtime;
  const counter = (name: string, help: string): Cell => metrics.counter({ name, help }).with();
  const dropped = metrics.counter({
    name: 'truename_worker_dropped_total',
    help: 'What a full queue between threads turned away.',
    labels: ['item'],
  });
  return {
    serving: metrics.gauge({ name: 'truename_workers', help: 'Worker threads that are serving.' }).with(),
    replies: counter('truename_worker_replies_total', 'Replies that worker threads sent.'),
    failures: counter('truename_worker_failures_total', 'Worker threads that crashed or were stuck.'),
    droppedQueries: dropped.with('query'),
    droppedNotes: dropped.with('note'),
    droppedAnswers: dropped.with('answer'),
    unsentReplies: unsentReplies(runtime),
  };
}
