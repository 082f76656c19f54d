import { editRecords } from '../../chain/edit-records.ts';
import { andThen } from '../../chain/maybe-async.ts';
import { isOwnData } from '../../chain/order.ts';
import type { Middleware } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { withTtl } from '../../wire/records.ts';
import { kindOf, partitionOf } from './lifetime.ts';
import type { CacheOptions } from './options.ts';
import { isInScope } from './scope.ts';

/**
 * Local data is never kept, since it is at hand and may change. But clients rely on `cache 30` to turn
 * the hour that `hosts` gives into 30 seconds.
 */
export function capLocalTtls(options: CacheOptions): Middleware {
  function cap(query: Query, reply: Reply, trail: Trail): Reply {
    if (!isOwnData(reply.origin) || !isInScope(options.zones, query, trail)) return reply;
    const { maxTtl } = options[partitionOf(kindOf(query, reply) ?? 'denial')];
    const tooLong = (record: ResourceRecord): boolean => record.ttl > maxTtl;
    if (!reply.answer.some(tooLong) && !reply.authority.some(tooLong) && !reply.additional.some(tooLong))
      return reply;
    trail.explain?.('cache', `lowers the TTL to ${maxTtl} s; what ${reply.plugin} says is not kept`);
    return editRecords(reply, trail, (record) => (tooLong(record) ? withTtl(record, maxTtl) : record));
  }
  return (next) => (query, trail) => andThen(next(query, trail), (reply) => cap(query, reply, trail));
}
