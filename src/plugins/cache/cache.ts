import type { Runtime } from '../../base/runtime.ts';
import { incrementing, type Observer } from '../../chain/exchange.ts';
import { andThen, withDeadline } from '../../chain/maybe-async.ts';
import type { Query } from '../../chain/query.ts';
import { extendedError, type Reply } from '../../chain/reply.ts';
import type { Handler, Route, Trail } from '../../chain/trail.ts';
import { maskedFor } from '../../upstream/selection/outcome.ts';
import { ExtendedError, Rcode, RecordType } from '../../wire/constants.ts';
import type { LowerName } from '../../wire/name.ts';
import { CacheItem } from './item.ts';
import { fillingQuery, keyOf } from './key.ts';
import { partitionOf } from './lifetime.ts';
import type { CacheCounters } from './metrics.ts';
import { unpack } from './normal-form.ts';
import type { CacheOptions } from './options.ts';
import type { CachePolicy } from './policy.ts';
import { Refresher } from './refresher.ts';
import { isInScope } from './scope.ts';

const CACHED_ERROR = extendedError(ExtendedError.CACHED_ERROR);
const STALE_ANSWER = extendedError(ExtendedError.STALE_ANSWER);
const STALE_NXDOMAIN = extendedError(ExtendedError.STALE_NXDOMAIN_ANSWER);

export interface CacheParts {
  readonly options: CacheOptions;
  readonly policy: CachePolicy;
  readonly runtime: Runtime;
  readonly countersOf: (route: Route) => CacheCounters;
  /** Whether every upstream for the name is known to be down. */
  readonly isCutOff: (name: LowerName) => boolean;
}

/**
 * The step just ahead of `forward`. A miss goes upstream, is packed into an entry, and is answered by
 * unpacking that entry, as every hit is. A fresh hit is left to the answer table, which repeats it until
 * the entry expires or is removed, and tells us of each repeat through an observer.
 */
export class Cache {
  readonly #next: Handler;
  readonly #options: CacheOptions;
  readonly #policy: CachePolicy;
  readonly #runtime: Runtime;
  readonly #countersOf: (route: Route) => CacheCounters;
  readonly #isCutOff: CacheParts['isCutOff'];
  readonly #refresher: Refresher;
  #admitted: { readonly fetched: Reply; readonly served: Reply } | undefined;

  constructor(next: Handler, { options, policy, runtime, countersOf, isCutOff }: CacheParts) {
    this.#next = next;
    this.#options = options;
    this.#policy = policy;
    this.#runtime = runtime;
    this.#countersOf = countersOf;
    this.#isCutOff = isCutOff;
    this.#refresher = new Refresher(next, policy, runtime);
  }

  handle(query: Query, trail: Trail): Reply | Promise<Reply> {
    const { zones, stale } = this.#options;
    const isTransfer = query.type === RecordType.AXFR || query.type === RecordType.IXFR;
    if (isTransfer || !isInScope(zones, query, trail)) return this.#next(query, trail);
    const key = keyOf(query);
    const now = this.#runtime.clock.now();
    const entry = this.#policy.find(key, now);
    if (!entry) {
      trail.explain?.('cache', 'holds nothing for this question');
      return this.#fetch(key, query, trail, 0);
    }
    if (now < entry.expiresAt) return this.#fresh(entry, query, trail, now);
    const isOutage = stale?.isDefault && (now < entry.failingUntil || this.#isCutOff(query.name));
    if (isOutage) trail.explain?.('cache', 'the upstream is failing, so no client waits for it');
    if (!stale?.verify || isOutage) {
      if (!trail.dryRun) this.#refresher.refresh(entry, now, trail.route, this.#countersOf(trail.route));
    } else if (now >= entry.quietUntil) {
      trail.explain?.('cache', `the kept ${entry.kind} has expired, so the upstream is asked first`);
      return this.#fetch(key, query, trail, stale.verifyTimeout);
    }
    return this.#stale(entry, query, trail, now);
  }

  /** With `patience`, a held entry answers after that many milliseconds, and the reply serves later queries. */
  #fetch(key: string, query: Query, trail: Trail, patience: number): Reply | Promise<Reply> {
    const { clock } = this.#runtime;
    trail.doNotStore();
    const inner = trail.detached();
    let fromHeld: Reply | undefined;
    const reply = andThen(this.#next(fillingQuery(query), inner), (fetched) => {
      const now = clock.now();
      const outcome = this.#admit(key, query, fetched, now, trail);
      if (outcome === 'held') fromHeld ??= this.#held(key, query, trail, now);
      if (fromHeld) return fromHeld;
      trail.observe(this.#countersOf(trail.route).countMiss);
      for (const [label, value] of inner.labels ?? []) trail.setLabel(label, value);
      return maskedFor(query, outcome === 'held' ? fetched : outcome);
    });
    if (patience === 0) return reply;
    return withDeadline(clock, patience, reply, () => {
      const now = clock.now();
      const entry = this.#policy.find(key, now);
      if (entry && now >= entry.expiresAt && this.#options.stale?.isDefault && !trail.dryRun)
        this.#policy.noteFailure(entry, now);
      fromHeld = this.#held(key, query, trail, now);
      return fromHeld ?? reply;
    });
  }

  /** The clients that shared a question come one after the other with the same reply, which is taken in once. */
  #admit(key: string, query: Query, fetched: Reply, now: number, trail: Trail): Reply | 'held' {
    if (!trail.dryRun && this.#admitted?.fetched === fetched) return this.#admitted.served;
    const outcome = this.#policy.admit(key, query, fetched, now, trail);
    if (!(outcome instanceof CacheItem)) return outcome ?? fetched;
    const served = unpack(outcome.packed, fillingQuery(query), Math.ceil(outcome.ttl), fetched.plugin);
    if (!trail.dryRun) this.#admitted = { fetched, served };
    return served;
  }

  #held(key: string, query: Query, trail: Trail, now: number): Reply | undefined {
    const entry = this.#policy.find(key, now);
    if (!entry) return undefined;
    return now < entry.expiresAt
      ? this.#fresh(entry, query, trail, now)
      : this.#stale(entry, query, trail, now);
  }

  #fresh(entry: CacheItem, query: Query, trail: Trail, now: number): Reply {
    const { keepTtl } = this.#options;
    const left = entry.secondsLeft(now);
    trail.explain?.(
      'cache',
      `answers with the upstream's ${entry.kind}, which has ${left} s left of ${entry.ttl}`,
    );
    const note = entry.kind === 'failure' ? CACHED_ERROR : undefined;
    const reply = unpack(entry.packed, query, keepTtl ? Math.ceil(entry.ttl) : left, 'cache', note);
    if (!trail.dryRun) this.#policy.noteHit(entry);
    entry.copied = true;
    trail.dependOn(entry.key);
    trail.expireAt(entry.expiresAt, keepTtl ? undefined : reply);
    trail.observe(this.#hitObserver(entry, trail.route));
    return reply;
  }

  #stale(entry: CacheItem, query: Query, trail: Trail, now: number): Reply {
    trail.explain?.(
      'cache',
      `answers with the upstream's ${entry.kind}, which expired ${-entry.secondsLeft(now)} s ago`,
    );
    const { countHit, servedStale } = this.#countersOf(trail.route);
    if (!trail.dryRun) this.#policy.noteHit(entry);
    trail.doNotStore();
    trail.observe(countHit[partitionOf(entry.kind)]);
    trail.observe(incrementing(servedStale));
    const { stale, success } = this.#options;
    const ttl = stale?.isDefault ? Math.min(stale.replyTtl, success.maxTtl) : (stale?.replyTtl ?? 0);
    const reply = unpack(entry.packed, query, ttl, 'cache');
    return {
      ...reply,
      options: [...reply.options, reply.rcode === Rcode.NXDOMAIN ? STALE_NXDOMAIN : STALE_ANSWER],
    };
  }

  /** Runs for every hit that the answer table serves, so it allocates nothing. */
  #hitObserver(entry: CacheItem, route: Route): Observer {
    const counters = this.#countersOf(route);
    const { prefetch } = this.#options;
    const count = counters.countHit[partitionOf(entry.kind)];
    if (!prefetch || entry.kind === 'failure') return count;
    const dueAt = entry.expiresAt - Math.ceil((entry.ttl * prefetch.percent) / 100) * 1000;
    return (exchange) => {
      count(exchange);
      const now = exchange.finishedAt;
      entry.hits = now - entry.lastHitAt > prefetch.maxGap ? 1 : Math.min(entry.hits + 1, prefetch.hits);
      entry.lastHitAt = now;
      if (now >= dueAt && entry.hits >= prefetch.hits) this.#refresher.refresh(entry, now, route, counters);
    };
  }
}
