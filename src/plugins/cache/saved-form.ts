import { fromByteString, toByteString } from '../../base/bytes.ts';
import type { Clock } from '../../base/clock.ts';
import { OptionCode } from '../../wire/constants.ts';
import { CacheItem } from './item.ts';
import { queryOf } from './key.ts';
import { kindOf, staleWindowOf } from './lifetime.ts';
import { unpack } from './normal-form.ts';
import type { CacheOptions } from './options.ts';

/** Version 1 of the stored format. Its key is a hash of the block's identity, a space and the entry's key. */
export interface SavedAnswer {
  /** In milliseconds since the Unix epoch. */
  readonly expiresAt: number;
  /** Seconds, at the time it was fetched. */
  readonly ttl: number;
  /** A DNS message, in base 64. */
  readonly reply: string;
}

/** An option that `rewrite` adds may hold a secret by which the upstream knows its customer. */
export function maySave({ kind, key }: CacheItem): boolean {
  return (
    kind !== 'failure' &&
    queryOf(key).upstreamOptions.every(
      ({ code }) => code === OptionCode.CLIENT_SUBNET || code === OptionCode.NSID,
    )
  );
}

export function toSavedForm({ expiresAt, ttl, packed }: CacheItem, clock: Clock): SavedAnswer {
  return {
    expiresAt: Math.floor(clock.wallTime() + expiresAt - clock.now()),
    ttl,
    reply: fromByteString(packed).toString('base64'),
  };
}

/** @throws Error if it holds no reply that a cache keeps. */
export function fromSavedForm(
  savedKey: string,
  { expiresAt, ttl, reply: text }: SavedAnswer,
  options: CacheOptions,
  clock: Clock,
): CacheItem {
  // A slice would keep the whole of the string that it was cut from.
  const key = Buffer.from(savedKey).toString();
  const query = queryOf(key);
  const packed = toByteString(Buffer.from(text, 'base64'));
  const reply = unpack(packed, query, ttl, 'cache');
  const kind = kindOf(query, reply);
  if (!kind || !Number.isFinite(expiresAt) || !(ttl > 0))
    throw new Error(`that for ${query.name} is malformed`);
  const wallTime = clock.wallTime();
  // With more left than it ever had, the clock was put back, and its age is not known.
  const left = expiresAt - wallTime > ttl * 1000 ? 0 : expiresAt - wallTime;
  const staleFor = staleWindowOf(reply, kind, options, wallTime + left);
  return new CacheItem(key, kind, packed, ttl, staleFor, clock.now() + left - ttl * 1000);
}
