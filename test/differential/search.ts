import { nodeSearchDomains } from '../../src/cluster/names/pod-search-path.ts';
import { isReply, type StubResult } from '../../src/tools/common/stub-resolver.ts';
import { Flag, Rcode, RecordType } from '../../src/wire/constants.ts';
import type { Message } from '../../src/wire/message.ts';
import { targetOf } from '../../src/wire/records.ts';
import { SEARCH_DOMAIN } from '../generators/names.ts';
import type { GeneratedQuery } from '../generators/queries.ts';

const hasRcode = (heard: StubResult, rcode: number): heard is Message =>
  isReply(heard) && heard.rcode === rcode;

/**
 * CoreDNS's `autopath` breaks the promise that the same name wins as in the client's own search. So CoreDNS
 * runs without it, and where truename seems to have completed a search, this does the client's search there.
 * It gives the last query and both replies to it, or nothing if truename's is no completion.
 */
export async function searchAlone(
  query: GeneratedQuery,
  [theirs, ours]: readonly [StubResult, StubResult],
  askCoreDns: (query: GeneratedQuery) => Promise<StubResult>,
): Promise<[GeneratedQuery, StubResult, StubResult] | undefined> {
  const [, stem] = /^(.+\.)[^.]+\.svc\.cluster\.local$/.exec(query.name.toLowerCase()) ?? [];
  if (!stem || !hasRcode(theirs, Rcode.NXDOMAIN) || !hasRcode(ours, Rcode.NOERROR)) return undefined;
  for (const domain of ['svc.cluster.local', 'cluster.local', ...nodeSearchDomains(), SEARCH_DOMAIN, '']) {
    const later = { ...query, name: stem + domain.replace(/([^.])$/, '$1.') };
    const heard = await askCoreDns(later);
    if (hasRcode(heard, Rcode.NXDOMAIN)) continue;
    const [alias, ...answer] = ours.answer;
    const leadsThere = alias?.type === RecordType.CNAME && targetOf(alias)?.toLowerCase() === later.name;
    if (alias && !leadsThere) return undefined;
    return [later, isReply(heard) ? { ...heard, flags: heard.flags & ~Flag.AD } : heard, { ...ours, answer }];
  }
  return undefined;
}
