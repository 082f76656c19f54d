import { andThen } from '../../chain/maybe-async.ts';
import { extendedError, makeReply } from '../../chain/reply.ts';
import type { Handler } from '../../chain/trail.ts';
import { ExtendedError, Rcode } from '../../wire/constants.ts';
import { SYNC_KEY } from '../store/collection.ts';

const STALE = extendedError(ExtendedError.STALE_ANSWER);
const STALE_DENIAL = extendedError(ExtendedError.STALE_NXDOMAIN_ANSWER);

/** While saved objects answer, the replies of `plugin` say so (RFC 8914), and are stored no longer than that. */
export function markingStale(data: { readonly isStale: boolean }, plugin: string, answer: Handler): Handler {
  return (query, trail) => {
    if (!data.isStale) return answer(query, trail);
    trail.dependOn(SYNC_KEY);
    return andThen(answer(query, trail), (reply) => {
      if (reply.plugin !== plugin || reply.error !== undefined) return reply;
      trail.explain?.(plugin, 'the reply is from saved objects, since their source cannot be read');
      const mark = reply.rcode === Rcode.NXDOMAIN ? STALE_DENIAL : STALE;
      return makeReply(plugin, { ...reply, options: [...reply.options, mark] });
    });
  };
}
