import type { Clock } from '../../base/clock.ts';
import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { closestZone } from '../../wire/name.ts';
import { CacheItem, MIN_REFRESH_GAP } from './item.ts';
import {
  isDeliberate,
  kindOf,
  lackOf,
  partitionOf,
  type ResponseKind,
  staleWindowOf,
  ttlOf,
} from './lifetime.ts';
import { pack } from './normal-form.ts';
import type { CacheOptions } from './options.ts';
import type { CacheStore } from './store.ts';

/** In milliseconds (RFC 8767 §5). */
const FAILURE_LASTS = 30_000;

/** Decides which replies are kept, what they replace, and how long they may be used. */
export class CachePolicy {
  readonly #store: CacheStore;
  readonly #options: CacheOptions;
  readonly #clock: Clock;

  constructor(store: CacheStore, options: CacheOptions, clock: Clock) {
    this.#store = store;
    this.#options = options;
    this.#clock = clock;
  }

  /** The key's entry, if it is fresh or may be served stale. */
  find(key: string, now: number): CacheItem | undefined {
    const entry = this.#store.get(key);
    return entry?.isUsable(now) ? entry : undefined;
  }

  noteHit(entry: CacheItem): void {
    entry.used = true;
    this.#store.listener?.wanted(entry, true);
  }

  /** An expired entry could not be refreshed, or not in time. */
  noteFailure(entry: CacheItem, now: number): void {
    entry.quietUntil = now + (this.#options.stale?.recheck ?? 0);
    if (this.#options.stale?.isDefault) entry.failingUntil = Math.ceil(now) + FAILURE_LASTS;
  }

  /**
   * Takes in what came back for `key`. Returns the entry that the reply became, which is also how a reply
   * that is not to be kept gets its TTL; or `held` if what the cache holds is better; or undefined if
   * the reply can only be passed on. In a dry run it only says what it would do.
   */
  admit(
    key: string,
    query: Query,
    reply: Reply,
    now: number,
    { dryRun, explain }: Partial<Pick<Trail, 'dryRun' | 'explain'>> = {},
  ): CacheItem | 'held' | undefined {
    const fromUpstream = reply.origin === 'upstream' && reply.error === undefined && !reply.dropped;
    const kind = fromUpstream ? kindOf(query, reply) : undefined;
    const old = this.#store.get(key);
    const isExpired = old !== undefined && now >= old.expiresAt;
    const yields = isExpired && this.#options.stale?.isDefault && isDeliberate(reply);
    if (old?.isUsable(now) && !yields && this.#outranks(old, kind)) {
      if (!dryRun && isExpired) this.noteFailure(old, now);
      else if (!dryRun) old.quietUntil = Math.min(now + MIN_REFRESH_GAP, old.expiresAt);
      explain?.(
        'cache',
        `the upstream gave ${kind ? `a ${kind}` : 'no usable reply'}, so the kept ${old.kind} stands`,
      );
      return 'held';
    }
    if (old && !dryRun) this.#store.remove(old);

    // Even a part of an answer has its TTL capped.
    const passedAs = kind ?? (fromUpstream && reply.truncated ? 'answer' : undefined);
    const packed = passedAs && pack(query, reply);
    if (passedAs === undefined || packed === undefined) {
      explain?.('cache', 'not kept: it is not a whole reply from an upstream');
      return undefined;
    }
    const wallTime = this.#clock.wallTime();
    const ttl = ttlOf(reply, passedAs, this.#options, wallTime);
    const staleFor = staleWindowOf(reply, passedAs, this.#options, wallTime + ttl * 1000);
    const lack = kind ? lackOf(reply, kind) : 'the reply is truncated';
    const entry = new CacheItem(key, passedAs, packed, ttl, staleFor, now);
    const partition = partitionOf(passedAs);
    if (lack || ttl === 0) {
      explain?.('cache', `not kept: ${lack ?? `the ${kind} has no time to live`}`);
    } else if (closestZone(query.name, this.#options[partition].disabledZones) !== undefined) {
      explain?.('cache', `not kept: "disable ${partition}" covers this name`);
    } else if (dryRun) {
      explain?.('cache', `would keep the ${kind} for ${ttl} s if a client had asked`);
    } else {
      entry.hits = old?.hits ?? 0;
      entry.lastHitAt = old?.lastHitAt ?? 0;
      this.#store.add(entry);
      this.#store.listener?.wanted(entry, old !== undefined);
    }
    return entry;
  }

  /** Any word about the name replaces what was held, and a failure never does (RFC 8767 §4). */
  #outranks(old: CacheItem, kind: ResponseKind | undefined): boolean {
    if (old.kind === 'failure') return false;
    if (kind === undefined || kind === 'failure') return true;
    return this.#options.preferPositive && old.kind === 'answer' && kind !== 'answer';
  }
}
