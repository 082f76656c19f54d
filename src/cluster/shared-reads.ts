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
export const BUSY_BUDGET = { perSecond: 20, burst: 5, inFlight: 8, waiters: 4096 } as const;

/** How long a query waits for its turn while reads are prompt. A read that takes longer is slow. */
export const DEADLINE = 200;
/**
 * How long it waits in all. A consistent list waits up to 3 s for the API server's cache, which also feeds
 * the watch, and then goes to etcd. Resolvers give up after 5 s.
 */
export const LONGEST_WAIT = 4000;
/**
 * A read outlives its waiters: what it finds serves the next query, and ending it would cost an overloaded
 * API server a new connection.
 */
export const READ_LIMIT = 8000;
/** For a query that finds no room to wait, a read this old has timed out. */
const STALLED_AFTER = 500;
/** How long a late watch or a read that timed out counts against a Service. */
const SUSPECT_FOR = 10_000;
/** By the number of a Service's reads under way, so that slow ones spread out. No more than these may be. */
const READ_SPACINGS: readonly number[] = [40, 40, 120, 360, 600, 600, 600, 600];
const WAITERS_PER_SERVICE = 2048;
const USAGE_HALF_LIFE = 2000;
/** Reached by more than one read a second, kept up. */
const BUSY_USAGE = 4;
/** Asking in vain counts too, or a flood over many Services would make each of them look idle. */
const USAGE_OF_A_MISSED_DEADLINE = 0.5;
/** HTTP statuses of a source that is there. After any other failure it counts as away. */
export const TIMED_OUT = 504;
export const THROTTLED = 429;
const TICK = 5;
const SWEEP_INTERVAL = 10_000;

/**
 * Why there are no slices. `doubtful`: the source is there, but is behind or too slow, so the name may well
 * exist. `unconfirmed`: nothing speaks against what the watch says, or the source is away.
 */
export type Shortfall = 'doubtful' | 'unconfirmed';
type Result = readonly Slice[] | Shortfall;

interface PendingRead {
  readonly arrivedAt: number;
  /** Only the first call counts. */
  readonly resolve: (result: Result) => void;
}

/** One Service's queue and its recent past. */
class ServiceReads {
  readonly service: ObjectName;
  /** Those who need a read that has not begun, oldest first. */
  queued: PendingRead[] = [];
  /** The waiters of each read under way, with the time that it began, oldest first. */
  readonly reads = new Map<PendingRead[], number>();
  waiters = 0;
  lastReadAt = Number.NEGATIVE_INFINITY;
  lastMissAt = Number.NEGATIVE_INFINITY;
  urgentUntil = Number.NEGATIVE_INFINITY;
  timedOutUntil = Number.NEGATIVE_INFINITY;
  /** Its last read failed in a way that waiting does not mend. */
  isCutOff = false;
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

  isSuspect(now: number): boolean {
    return this.isUrgent(now) || now < this.timedOutUntil;
  }

  shortfall(now: number): Shortfall {
    const [oldestRead = now] = this.reads.values();
    return (this.isSuspect(now) || now - oldestRead >= STALLED_AFTER) && !this.isCutOff
      ? 'doubtful'
      : 'unconfirmed';
  }

  mayRead(now: number): boolean {
    const spacing = READ_SPACINGS[this.reads.size] ?? Number.POSITIVE_INFINITY;
    return this.queued.length > 0 && now - this.lastReadAt >= spacing;
  }

  isBusy(now: number): boolean {
    return !this.isUrgent(now) && this.usage(now) > BUSY_USAGE;
  }

  goesBefore(other: ServiceReads, now: number): boolean {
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
  readonly #byService = new Map<string, ServiceReads>();
  readonly #active = new Set<ServiceReads>();
  /** Each with the time that it began, oldest first. */
  readonly #inFlight = new Map<AbortController, number>();
  readonly #tokens: TokenBucket;
  readonly #busyTokens: TokenBucket;
  readonly #results: Family<Cell>;
  #waiters = 0;
  #busyInFlight = 0;
  #timer: Timer | undefined;
  #slowUntil = Number.NEGATIVE_INFINITY;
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

  /** The result of a read that begins after this call. Never rejects. */
  next(service: ObjectName): Promise<Result> {
    const now = this.#runtime.clock.now();
    const serviceReads = this.#readsOf(service, now);
    const limit = serviceReads.isBusy(now) ? BUSY_BUDGET.waiters : BUDGET.waiters;
    if (this.#closed || this.#waiters >= limit || serviceReads.waiters >= WAITERS_PER_SERVICE) {
      return Promise.resolve(serviceReads.shortfall(now));
    }
    return new Promise((resolve) => {
      serviceReads.queued.push({ arrivedAt: now, resolve });
      this.#count(serviceReads, 1);
      // With others waiting, the next tick decides whose turn it is.
      if (this.#active.size === 1) this.#startReads(now);
      this.#timer ??= this.#runtime.clock.every(TICK, () => this.#tick());
    });
  }

  /** The watch was seen to be late for this Service, and a query to depend on it. */
  markUrgent(service: ObjectName): void {
    const now = this.#runtime.clock.now();
    this.#readsOf(service, now).urgentUntil = now + SUSPECT_FOR;
  }

  close(): void {
    this.#closed = true;
    this.#timer?.cancel();
    for (const serviceReads of this.#active)
      this.#release(serviceReads, serviceReads.queued, serviceReads.queued.length, 'unconfirmed');
    for (const read of this.#inFlight.keys()) read.abort();
  }

  #readsOf(service: ObjectName, now: number): ServiceReads {
    if (now - this.#sweptAt > SWEEP_INTERVAL) {
      this.#sweptAt = now;
      for (const [id, serviceReads] of this.#byService) {
        if (serviceReads.waiters === 0 && !serviceReads.isSuspect(now) && serviceReads.usage(now) < 0.1)
          this.#byService.delete(id);
      }
    }
    const id = idOf(service);
    let serviceReads = this.#byService.get(id);
    if (!serviceReads) {
      serviceReads = new ServiceReads({ namespace: service.namespace, name: service.name });
      this.#byService.set(id, serviceReads);
    }
    return serviceReads;
  }

  #count(serviceReads: ServiceReads, change: number): void {
    serviceReads.waiters += change;
    this.#waiters += change;
    if (serviceReads.waiters > 0) this.#active.add(serviceReads);
    else this.#active.delete(serviceReads);
  }

  #release(serviceReads: ServiceReads, waiters: PendingRead[], count: number, result: Result): void {
    for (const { resolve } of waiters.splice(0, count)) resolve(result);
    this.#count(serviceReads, -count);
  }

  #tick(): void {
    const now = this.#runtime.clock.now();
    const [oldestRead = now] = this.#inFlight.values();
    const areReadsSlow = now - oldestRead >= DEADLINE || now < this.#slowUntil;
    // In this order, or a stall of our own would turn away those whose read could begin.
    this.#startReads(now);
    for (const serviceReads of this.#active) this.#expire(serviceReads, areReadsSlow, now);
    if (this.#active.size > 0) return;
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  #expire(serviceReads: ServiceReads, areReadsSlow: boolean, now: number): void {
    for (const waiters of serviceReads.reads.keys()) {
      const count = arrivedBy(waiters, now - LONGEST_WAIT);
      if (count === 0) continue;
      serviceReads.timedOutUntil = now + SUSPECT_FOR;
      serviceReads.isCutOff = false;
      this.#release(serviceReads, waiters, count, 'doubtful');
    }
    if (now - (serviceReads.queued[0]?.arrivedAt ?? now) < DEADLINE) return;
    // Where a denial is likely to be false, a late answer is the lesser harm.
    const isPatient =
      !serviceReads.isCutOff &&
      (serviceReads.isUrgent(now) || (areReadsSlow && this.#waiters <= BUSY_BUDGET.waiters));
    const count = arrivedBy(serviceReads.queued, now - (isPatient ? LONGEST_WAIT : DEADLINE));
    if (isPatient && count > 0) serviceReads.timedOutUntil = now + SUSPECT_FOR;
    this.#release(serviceReads, serviceReads.queued, count, serviceReads.shortfall(now));
    if (now - serviceReads.lastMissAt < DEADLINE) return;
    serviceReads.lastMissAt = now;
    serviceReads.charge(now, USAGE_OF_A_MISSED_DEADLINE);
  }

  #startReads(now: number): void {
    while (this.#inFlight.size < BUDGET.inFlight && this.#tokens.wait === 0) {
      let first: ServiceReads | undefined;
      for (const serviceReads of this.#active) {
        if (serviceReads.mayRead(now) && (!first || serviceReads.goesBefore(first, now)))
          first = serviceReads;
      }
      if (!first) return;
      const isBusy = first.isBusy(now);
      if (isBusy && (this.#busyInFlight >= BUSY_BUDGET.inFlight || !this.#busyTokens.tryTake())) return;
      this.#tokens.tryTake();
      this.#busyInFlight += Number(isBusy);
      void this.#readFor(first, now).then(() => {
        this.#busyInFlight -= Number(isBusy);
      });
    }
  }

  async #readFor(serviceReads: ServiceReads, now: number): Promise<void> {
    const { clock, log } = this.#runtime;
    const waiters = serviceReads.queued;
    const read = new AbortController();
    const timer = clock.after(READ_LIMIT, () => read.abort());
    serviceReads.queued = [];
    serviceReads.reads.set(waiters, now);
    serviceReads.lastReadAt = now;
    serviceReads.charge(now, 1);
    this.#inFlight.set(read, now);
    let slices: readonly Slice[] | undefined;
    let status: unknown;
    try {
      slices = await this.#read(serviceReads.service, read.signal, serviceReads.isUrgent(now));
    } catch (error) {
      status = read.signal.aborted && !this.#closed ? TIMED_OUT : Object(error).status;
      log.debug(`cannot read the slices of ${idOf(serviceReads.service)}: ${messageOf(error)}`);
    }
    timer.cancel();
    const end = clock.now();
    this.#results.with(slices ? 'ok' : 'error').value++;
    this.#inFlight.delete(read);
    if (end - now >= DEADLINE) this.#slowUntil = end + DEADLINE;
    if (slices || status === TIMED_OUT) serviceReads.timedOutUntil = slices ? end : end + SUSPECT_FOR;
    serviceReads.isCutOff = !slices && status !== TIMED_OUT && status !== THROTTLED;
    // It also began after all those came who wait for an earlier read, which may be stuck.
    for (const earlier of slices ? serviceReads.reads.keys() : [waiters]) {
      this.#release(serviceReads, earlier, earlier.length, slices ?? serviceReads.shortfall(end));
      if (earlier === waiters) break;
    }
    serviceReads.reads.delete(waiters);
  }
}

function arrivedBy(waiters: readonly PendingRead[], time: number): number {
  const count = waiters.findIndex(({ arrivedAt }) => arrivedAt > time);
  return count < 0 ? waiters.length : count;
}
