import type { Address } from '../base/address.ts';
import type { Clock } from '../base/clock.ts';
import type { Cell } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { FairQueue } from './fair-queue.ts';

/** Milliseconds of clients' work in one turn of the event loop. Then sockets, probes and watches get theirs. */
const TURN = 3;
/** Less than this is left on the account for the next turn, since closing the account costs a callback. */
const WORTH_SETTLING = TURN / 8;
/** An event loop that takes this long to come round is short of CPU, and a job or two in each turn would never catch up. */
const SLOW_LOOP = 50;
const LONGEST_TURN = 1000;
/** No job or turn takes longer by itself. The rest is a stall of the process, which is no client's fault. */
const LONGEST_WORK = 250;
/** What a queued datagram holds besides its octets. */
const JOB_SIZE = 512;
const MAX_QUEUED_BYTES = 4 << 20;
/** The queue's second half is kept for cheap questions, from clients that have fewer than this waiting. */
const MODEST_BACKLOG = 64;

/** Work for one client that has to wait. Neither function may throw. */
export interface Job {
  readonly client: Address;
  /** The octets that it holds. Zero if the client is held back meanwhile, and then it is never refused. */
  readonly size: number;
  /** Asked again when its turn comes, since work like it may have shown its cost by then. */
  isCostly(): boolean;
  run(): void;
}

const weightOf = ({ size }: Job): number => size && size + JOB_SIZE;

/**
 * Bounds the time that clients' work takes of each turn of the event loop. Work runs at once while the
 * turn has time left, and is otherwise queued. Cheap and costly work then share the time equally, and
 * within each kind the clients do.
 */
export class Scheduler {
  readonly #clock: Clock;
  readonly #cheap = new FairQueue<Job>();
  readonly #costly = new FairQueue<Job>();
  readonly #deferred: Cell;
  #spent = 0;
  #queuedBytes = 0;
  /** How much more time cheap work has had than costly work, while the two competed. */
  #cheapLead = 0;
  #isDue = false;
  #dueSince = 0;
  #stalled = 0;

  constructor({ clock, metrics }: Pick<Runtime, 'clock' | 'metrics'>) {
    this.#clock = clock;
    this.#deferred = metrics
      .counter({
        name: 'truename_queue_deferred_total',
        help: "Times that a client's work had to wait for a later turn of the event loop.",
      })
      .with();
  }

  /** Whether work may run at once. Whoever does so must `charge` for it. */
  get hasTime(): boolean {
    return this.#spent < TURN && this.#isEmpty;
  }

  /** A time that stands still while the process stalls, by which to tell how long the queue has kept a job. */
  now(): number {
    return this.#clock.now() - this.#stalled;
  }

  charge(milliseconds: number): void {
    this.#spent += milliseconds;
    if (this.#spent >= WORTH_SETTLING) this.#schedule();
  }

  /** False if there is no room for the job. */
  defer(job: Job): boolean {
    const { client } = job;
    const queue = job.isCostly() ? this.#costly : this.#cheap;
    const isModest = queue === this.#cheap && queue.lengthOf(client) < MODEST_BACKLOG;
    if (job.size > 0 && this.#queuedBytes >= (isModest ? MAX_QUEUED_BYTES : MAX_QUEUED_BYTES / 2))
      return false;
    queue.push(client, job);
    this.#queuedBytes += weightOf(job);
    this.#deferred.value++;
    this.#schedule();
    return true;
  }

  get #isEmpty(): boolean {
    return this.#cheap.length + this.#costly.length === 0;
  }

  #schedule(): void {
    if (this.#isDue) return;
    this.#isDue = true;
    this.#dueSince = this.#clock.now();
    setImmediate(this.#endTurn);
  }

  /** Books the part of `elapsed` that was a stall, and gives the rest. */
  #withoutStall(elapsed: number): number {
    const work = Math.min(elapsed, LONGEST_WORK);
    this.#stalled += elapsed - work;
    return work;
  }

  readonly #endTurn = (): void => {
    this.#runJobs();
    this.#spent = 0;
    this.#isDue = false;
    if (!this.#isEmpty) {
      this.#schedule();
      return;
    }
    this.#cheap.forgetDebts();
    this.#costly.forgetDebts();
  };

  #runJobs(): void {
    const cheap = this.#cheap;
    const costly = this.#costly;
    let now = this.#clock.now();
    const waited = now - this.#dueSince;
    // The queue then gets as much time as everything else has had.
    const isCatchingUp = this.#withoutStall(waited) >= SLOW_LOOP;
    const end = now + (isCatchingUp ? Math.min(waited, LONGEST_TURN) : TURN - this.#spent);
    // What a job's connection goes on to read must queue too.
    this.#spent = TURN;
    for (let ranCheap = false; now < end && !this.#isEmpty; ) {
      const isCheap = cheap.length > 0 && (costly.length === 0 || this.#cheapLead <= 0);
      // Datagrams leave after the turn, and cheap replies must not wait there for costly work.
      if (!isCheap && ranCheap && !isCatchingUp) return;
      const queue = isCheap ? cheap : costly;
      const job = queue.shift();
      if (isCheap && job.isCostly()) {
        costly.push(job.client, job);
        continue;
      }
      this.#queuedBytes -= weightOf(job);
      job.run();
      const elapsed = this.#clock.now() - now;
      const cost = this.#withoutStall(elapsed);
      now += elapsed;
      queue.charge(cost);
      ranCheap ||= isCheap;
      if (isCheap) this.#cheapLead = costly.length > 0 ? this.#cheapLead + cost : 0;
      else this.#cheapLead = cheap.length > 0 ? this.#cheapLead - cost : -cost;
    }
  }
}
