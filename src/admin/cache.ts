import type { Query } from '../chain/query.ts';
import { CLUSTER_VIEW } from '../cluster/view.ts';
import { CACHE_INSPECTION, type CacheInspection } from '../plugins/cache/inspection.ts';
import { RecordClass } from '../wire/constants.ts';
import { classNames, typeNames } from '../wire/mnemonics.ts';
import { isWithin } from '../wire/name.ts';
import { formatRecord } from '../wire/presentation/format.ts';
import { formatOutcome, outcomeOfReply } from './outcome.ts';
import type { InputOf, ItemOf } from './protocol.ts';
import type { CacheEntry } from './reports.ts';
import { type AdminContext, readName } from './request.ts';

function cachesOf({ server }: AdminContext): readonly CacheInspection[] {
  const caches = server.provided(CACHE_INSPECTION);
  if (caches.length === 0) throw new Error('the Corefile of this server has no "cache" directive');
  return caches;
}

function variantOf(query: Query): string[] {
  return [
    query.class !== RecordClass.IN && classNames.format(query.class),
    query.dnssecOk && 'DO',
    query.checkingDisabled && 'CD',
    !query.recursionDesired && 'no-RD',
    ...query.upstreamOptions.map(({ code }) => `EDNS-${code}`),
  ].filter((word) => word !== false);
}

export function* cacheDump(
  subject: AdminContext,
  input: InputOf<'cacheDump'>,
): Generator<CacheEntry | undefined> {
  const within = readName(input.name);
  for (const cache of cachesOf(subject)) {
    for (const { query, reply, ttl, secondsLeft } of cache.entries()) {
      if (!isWithin(query.name, within)) {
        yield;
        continue;
      }
      yield {
        name: query.name,
        type: typeNames.format(query.type),
        variant: variantOf(query),
        zones: cache.zones,
        outcome: formatOutcome(outcomeOfReply(reply)),
        ttl,
        secondsLeft,
        answer: reply.answer.map(formatRecord),
        authority: reply.authority.map(formatRecord),
      };
    }
  }
}

export async function* cacheFlush(
  subject: AdminContext,
  input: InputOf<'cacheFlush'>,
): AsyncGenerator<ItemOf<'cacheFlush'>> {
  const name = readName(input.name);
  let flushed = 0;
  for (const cache of cachesOf(subject)) flushed += await cache.flush(name, input.subtree === true);
  if (flushed > 0) {
    subject.runtime.log.info(
      `an operator flushed ${name}${input.subtree ? ' and all below it' : ''} from the cache`,
    );
  }
  const isClusterName = subject.server
    .provided(CLUSTER_VIEW)
    .some(({ primaryZone }) => isWithin(name, primaryZone));
  yield { name, flushed, isClusterName };
}
