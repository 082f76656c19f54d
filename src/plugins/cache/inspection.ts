import type { Clock } from '../../base/clock.ts';
import type { Capability } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import { forEachInSlices } from '../../platform/slices.ts';
import { isWithin, type LowerName } from '../../wire/name.ts';
import { nameOf, queryOf } from './key.ts';
import type { ResponseKind } from './lifetime.ts';
import { unpack } from './normal-form.ts';
import type { CacheStore } from './store.ts';

export interface CachedReply {
  /** As it was sent upstream. */
  readonly query: Query;
  readonly kind: ResponseKind;
  /** Its records carry the TTL that is left. */
  readonly reply: Reply;
  /** Seconds, at the time it was stored. */
  readonly ttl: number;
  /** Zero or less for an entry that can only be served stale. */
  readonly secondsLeft: number;
}

/** One server block's cache, for an operator. */
export interface CacheInspection {
  readonly zones: readonly LowerName[];
  /** What could answer a query now. Each is unpacked as it is read, and the reader may pause between two. */
  entries(): Iterable<CachedReply>;
  /** Forgets every question about the name, or with `subtree` about all names within it. Returns how many. */
  flush(name: LowerName, subtree?: boolean): Promise<number>;
}

export const CACHE_INSPECTION: Capability<CacheInspection> = { name: 'cache inspection' };

export function inspect(zones: readonly LowerName[], store: CacheStore, clock: Clock): CacheInspection {
  return {
    zones,
    *entries(): Generator<CachedReply> {
      for (const entry of store.entries()) {
        const now = clock.now();
        if (!entry.isUsable(now)) continue;
        const query = queryOf(entry.key);
        const secondsLeft = entry.secondsLeft(now);
        const reply = unpack(entry.packed, query, Math.max(secondsLeft, 0), 'cache');
        yield { query, kind: entry.kind, reply, ttl: entry.ttl, secondsLeft };
      }
    },
    async flush(name: LowerName, subtree = false): Promise<number> {
      let count = 0;
      await forEachInSlices(store.entries(), (entry) => {
        const asked = nameOf(entry.key);
        if (subtree ? !isWithin(asked, name) : asked !== name) return;
        if (entry.isUsable(clock.now())) count++;
        store.remove(entry);
      });
      await store.listener?.flushed();
      return count;
    },
  };
}
