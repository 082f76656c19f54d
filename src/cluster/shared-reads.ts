import type { Timer } from '../base/clock.ts';
import { messageOf } from '../base/errors.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { TokenBucket } from '../base/token-bucket.ts';
import { idOf, type ObjectName, type Slice } from './objects.ts';

export type ReadSlices = (
  service: ObjectName,
  signal: AbortSignal,
  urgent: boolean,
) => Promise<readonly Slice[]>;

/** What all Services together may use. */
export const BUDGET = { perSecond: 50, burst: 10, inFlight: 16, waiters: 8192 } as const;
/** The part of it that busy Services may use, so that the rest is there the moment another needs it. */
export const BUSY_BUDGET = { perSecond: 20, burst: 5, inFlight: 6, waiters: 4096 } as const;

export const DEADLINE = 200;
/** Where a denial is likely to be false, a late answer is the lesser harm. */
export const URGENT_DEADLINE = 500;
const URGENT_FOR = 10_000;
/** A read outlives its waiters, since what it finds serves the next query. */
const READ_LIMIT = 2000;
const READ_SPACING = 40;
const READS_PER_SERVICE = 3;
const WAITERS_PER_SERVICE = 2048;
const USAGE_HALF_LIFE = 2000;
/** Reached by more than one read a second, kept up. */
const BUSY_USAGE = 4;
/** Asking in vain counts too, or a flood over many Services would make each of them look idle. */
const USAGE_OF_A_MISSED_DEADLINE = 0.5;
const TICK = 5;
const SWEEP_INTERVAL = 10_000;

interface Waiter {
  readonly arrivedAt: number;
  /** Only the first call counts. */
  readonly resolve: (slices: readonly Slice[] | undefined) => void;
}

/** One Service's queue and its recent past. */
class Lane {
  readonly service: ObjectName;
  /** Those who need a read that has not begun, oldest first. */
  queued: Waiter[] = [];
  /** The waiters of each read under way. */
  readonly reads = new Set<Waiter[]>();
  waiters = 0;
  lastReadAt = Number.NEGATIVE_INFINITY;
  lastMissAt = Number.NEGATIVE_INFINITY;
  urgentUntil = Number.NEGATIVE_INFINITY;
  #usage = 0;
  #usedAt = 0;

  constructor(service: ObjectName) {
    this.service = service;
  }

  usage(now: number): number {
    return this.#usage * 0.5 ** ((now - this.#usedAt) / USAGE_HALF_LIFE);
  }

  charge(now: number, amount: number): void {
    this.#usage = this.usage(now) + amount;
    this.#usedAt = now;
  }

  isUrgent(now: number): boolean {
    return now < this.urgentUntil;
  }

  isBusy(now: number): boolean {
    return !this.isUrgent(now) && this.usage(now) > BUSY_USAGE;
  }

  goesBefore(other: Lane, now: number): boolean {
    return this.isUrgent(now) === other.isUrgent(now)
      ? this.usage(now) < other.usage(now)
      : this.isUrgent(now);
  }
}

/**
 * Shares a budget of reads between Services. All who wait for one Service share its next read; nobody
 * joins one that has begun, since that may predate the write that they know of.
 *
 * Equal shares would not do: a flood under fifty Services would leave each a read a second. So Services
 * whose reads lately found a name that the watch lacked are urgent and go first, then those that asked least.
 */
export class SharedReads {
  readonly #read: ReadSlices;
  readonly #runtime: Runtime;
  readonly #lanes = new Map<string, Lane>();
  readonly #active = new Set<Lane>();
  readonly #inFlight = new Set<AbortController>();
  readonly #tokens: TokenBucket;
  readonly #busyTokens: TokenBucket;
  readonly #results: Family<Cell>;
  #waiters = 0;
  #timer: Timer | undefined;
  #sweptAt = 0;
  #closed = false;

  /** `metric` names the counter of reads. */
  constructor(read: ReadSlices, runtime: Runtime, metric: string) {
    this.#read = read;
    this.#runtime = runtime;
    this.#tokens = new TokenBucket(runtime.clock, BUDGET.perSecond, BUDGET.burst);
    this.#busyTokens = new TokenBucket(runtime.clock, BUSY_BUDGET.perSecond, BUSY_BUDGET.burst);
    const help = "Reads of a Service's slices that were made to confirm denials.";
    this.#results = runtime.metrics.counter({ name: metric, help, labels: ['result'] });
    for (const result of ['ok', 'error']) this.#results.with(result);
  }

  /** The result of a read that begins after this call. Undefined if there is none in time. Never rejects. */
  next(service: ObjectName): Promise<readonly Slice[] | undefined> {
    const now = this.#runtime.clock.now();
    const lane = this.#laneOf(service, now);
    const limit = lane.isBusy(now) ? BUSY_BUDGET.waiters : BUDGET.waiters;
    if (this.#closed || this.#waiters >= limit || lane.waiters >= WAITERS_PER_SERVICE) {
      return Promise.resolve(undefined);
    }
    return new Promise((resolve) => {
      lane.queued.push({ arrivedAt: now, resolve });
      this.#count(lane, 1);
      // With others waiting, the next tick decides whose turn it is.
      if (this.#active.size === 1) this.#startReads(now);
      this.#timer ??= this.#runtime.clock.every(TICK, () => this.#tick());
    });
  }

  /** The watch was seen to be late for this Service, and a query to depend on it. */
  markUrgent(service: ObjectName): void {
    const now = this.#runtime.clock.now();
    this.#laneOf(service, now).urgentUntil = now + URGENT_FOR;
  }

  close(): void {
    this.#closed = true;
    this.#timer?.cancel();
    for (const lane of this.#active) this.#release(lane, lane.queued, lane.queued.length, undefined);
    for (const read of this.#inFlight) read.abort();
  }

  #laneOf(service: ObjectName, now: number): Lane {
    if (now - this.#sweptAt > SWEEP_INTERVAL) {
      this.#sweptAt = now;
      for (const [id, lane] of this.#lanes) {
        if (lane.waiters === 0 && !lane.isUrgent(now) && lane.usage(now) < 0.1) this.#lanes.delete(id);
      }
    }
    const id = idOf(service);
    let lane = this.#lanes.get(id);
    if (!lane) {
      lane = new Lane({ namespace: service.namespace, name: service.name });
      this.#lanes.set(id, lane);
    }
    return lane;
  }

  #count(lane: Lane, change: number): void {
    lane.waiters += change;
    this.#waiters += change;
    if (lane.waiters > 0) this.#active.add(lane);
    else this.#active.delete(lane);
  }

  #release(lane: Lane, waiters: Waiter[], count: number, slices: readonly Slice[] | undefined): void {
    for (const { resolve } of waiters.splice(0, count)) resolve(slices);
    this.#count(lane, -count);
  }

  #tick(): void {
    const now = this.#runtime.clock.now();
    for (const lane of this.#active) {
      this.#expire(lane, lane.queued, now);
      for (const waiters of lane.reads) this.#expire(lane, waiters, now);
    }
    this.#startReads(now);
    if (this.#active.size > 0) return;
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  #expire(lane: Lane, waiters: Waiter[], now: number): void {
    const cutOff = now - (lane.isUrgent(now) ? URGENT_DEADLINE : DEADLINE);
    let count = 0;
    while (count < waiters.length && (waiters[count] as Waiter).arrivedAt <= cutOff) count++;
    if (count === 0) return;
    this.#release(lane, waiters, count, undefined);
    if (now - lane.lastMissAt < DEADLINE) return;
    lane.lastMissAt = now;
    lane.charge(now, USAGE_OF_A_MISSED_DEADLINE);
  }

  #startReads(now: number): void {
    while (this.#inFlight.size < BUDGET.inFlight && this.#tokens.wait === 0) {
      let first: Lane | undefined;
      for (const lane of this.#active) {
        if (lane.queued.length === 0 || lane.reads.size >= READS_PER_SERVICE) continue;
        if (now - lane.lastReadAt >= READ_SPACING && (!first || lane.goesBefore(first, now))) first = lane;
      }
      if (!first) return;
      if (first.isBusy(now) && (this.#inFlight.size >= BUSY_BUDGET.inFlight || !this.#busyTokens.tryTake()))
        return;
      this.#tokens.tryTake();
      void this.#readFor(first, now);
    }
  }

  async #readFor(lane: Lane, now: number): Promise<void> {
    const { clock, log } = this.#runtime;
    const waiters = lane.queued;
    const read = new AbortController();
    const timer = clock.after(READ_LIMIT, () => read.abort());
    lane.queued = [];
    lane.reads.add(waiters);
    lane.lastReadAt = now;
    lane.charge(now, 1);
    this.#inFlight.add(read);
    let slices: readonly Slice[] | undefined;
    try {
      slices = await this.#read(lane.service, read.signal, lane.isUrgent(now));
    } catch (error) {
      log.debug(`cannot read the slices of ${idOf(lane.service)}: ${messageOf(error)}`);
    }
    timer.cancel();
    this.#results.with(slices ? 'ok' : 'error').value++;
    this.#inFlight.delete(read);
    lane.reads.delete(waiters);
    this.#release(lane, waiters, waiters.length, slices);
  }
}
