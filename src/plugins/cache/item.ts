import type { ByteString } from '../../base/bytes.ts';
import type { ResponseKind } from './lifetime.ts';

/** The heap that an entry takes beside its two strings, as measured: half for itself, half for the observer that `prefetch` gives it. */
const OVERHEAD_BYTES = 464;
/** An upstream that is itself a cache hands out ever shorter TTLs, which must not make us ask without pause. */
export const MIN_REFRESH_GAP = 1000;

/** One reply of an upstream. Times are on the monotonic clock. */
export class CacheItem {
  readonly key: string;
  readonly kind: ResponseKind;
  /** Emptied on removal, since a dead row of the answer table may hold on to the entry for a while. */
  packed: ByteString;
  /** Seconds, at the time it was stored. */
  readonly ttl: number;
  readonly expiresAt: number;
  /** For how many milliseconds more it may be served stale. */
  readonly staleFor: number;

  /** No refresh starts before this. */
  quietUntil: number;
  refreshing = false;
  /** Until then, a failure to refresh it is taken to last. */
  failingUntil = 0;
  /** Hits in a row without a long gap. Counted only for `prefetch`. */
  hits = 0;
  lastHitAt = 0;

  /** Hit since eviction last passed it over. */
  used = false;
  /** The answer table may hold a copy. */
  copied = false;
  older: CacheItem | undefined = undefined;
  newer: CacheItem | undefined = undefined;

  constructor(
    key: string,
    kind: ResponseKind,
    packed: ByteString,
    ttl: number,
    staleFor: number,
    now: number,
  ) {
    // With whole milliseconds, rounding can never make the TTL that is left exceed `ttl`.
    const storedAt = Math.floor(now);
    this.key = key;
    this.kind = kind;
    this.packed = packed;
    this.ttl = ttl;
    this.expiresAt = storedAt + Math.round(ttl * 1000);
    this.staleFor = staleFor;
    this.quietUntil = storedAt + MIN_REFRESH_GAP;
  }

  get bytes(): number {
    return OVERHEAD_BYTES + this.key.length + this.packed.length;
  }

  /** Whether it is fresh or may be served stale. */
  isUsable(now: number): boolean {
    return now < this.expiresAt + this.staleFor;
  }

  /** Zero or less once it has expired. */
  secondsLeft(now: number): number {
    return Math.ceil((this.expiresAt - now) / 1000);
  }
}
