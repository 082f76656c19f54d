import type { Cell, Family, Metrics } from '../../base/metrics.ts';
import { type Caller, namespaceLabelOf } from '../../cluster/workloads.ts';
import { Rcode } from '../../wire/constants.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';

/** Past it, a namespace's further workloads share one label, and past twice as many, further namespaces do. */
export const MAX_WORKLOADS = 1000;
const OTHER = '(other)';
const RCODES: readonly number[] = [Rcode.NOERROR, Rcode.NXDOMAIN, Rcode.SERVFAIL, Rcode.REFUSED];
const RCODE_LABELS = [...RCODES.map((rcode) => rcodeNames.format(rcode)), 'other'];

/** A workload's cells are those of the rcodes, and then that of slow replies. */
export const SLOW_CELL: number = RCODE_LABELS.length;
export const cellOfRcode = (rcode: number): number =>
  RCODES.includes(rcode) ? RCODES.indexOf(rcode) : RCODES.length;

interface Labelled {
  readonly labels: readonly [namespace: string, workload: string];
  readonly cells: (Cell | undefined)[];
  totalAtSweep: number;
}

/** The metrics by workload, with a bounded number of series. */
export class WorkloadSeries {
  readonly #responses: Family<Cell>;
  readonly #slow: Family<Cell>;
  readonly #workloads = new Map<string, Labelled>();

  constructor(metrics: Metrics) {
    this.#responses = metrics.counter({
      name: 'truename_workload_responses_total',
      help: 'Replies, by the workload that asked.',
      labels: ['namespace', 'workload', 'rcode'],
    });
    this.#slow = metrics.counter({
      name: 'truename_workload_slow_responses_total',
      help: 'Slow replies, by the workload that asked.',
      labels: ['namespace', 'workload'],
    });
  }

  /** Gives the caller's cells, among which the one at `index` is then there. They hold until the next sweep. */
  cellsOf(caller: Caller, index: number): (Cell | undefined)[] {
    const { nature, workload } = caller;
    const namespace = namespaceLabelOf(caller);
    const { labels, cells } =
      this.#labelled(namespace, nature === 'pod' ? workload : `(${nature})`, MAX_WORKLOADS) ??
      this.#labelled(namespace, OTHER, 2 * MAX_WORKLOADS) ??
      (this.#labelled(OTHER, OTHER, Infinity) as Labelled);
    cells[index] ??=
      index === SLOW_CELL
        ? this.#slow.with(...labels)
        : this.#responses.with(...labels, RCODE_LABELS[index] as string);
    return cells;
  }

  /** Drops the workloads that have not asked since the last sweep, so that finished Jobs make room. */
  sweep(): void {
    for (const [key, workload] of this.#workloads) {
      const total = workload.cells.reduce((sum, cell) => sum + (cell?.value ?? 0), 0);
      if (total === workload.totalAtSweep) {
        this.#workloads.delete(key);
        this.#slow.remove(...workload.labels);
        for (const rcode of RCODE_LABELS) this.#responses.remove(...workload.labels, rcode);
      }
      workload.totalAtSweep = total;
    }
  }

  close(): void {
    this.#responses.clear();
    this.#slow.clear();
  }

  #labelled(namespace: string, workload: string, limit: number): Labelled | undefined {
    const key = `${namespace}/${workload}`;
    if (!this.#workloads.has(key) && this.#workloads.size < limit) {
      const cells = new Array(SLOW_CELL + 1).fill(undefined);
      this.#workloads.set(key, { labels: [namespace, workload], cells, totalAtSweep: 0 });
    }
    return this.#workloads.get(key);
  }
}
