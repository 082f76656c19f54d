import { Rcode, RecordType } from '../wire/constants.ts';
import { type LowerName, parseLowerName, ROOT } from '../wire/name.ts';
import { makeRecord, nameData } from '../wire/records.ts';
import { andThen } from './maybe-async.ts';
import { askInstead, type Query } from './query.ts';
import type { Reply } from './reply.ts';
import type { Handler, Trail } from './trail.ts';

/** Kubernetes allows a pod this many. */
const MAX_SEARCH_DOMAINS = 32;

export interface SearchWalk {
  /** For `explain`. */
  readonly plugin: string;
  /** The client's search domains, in its order. */
  readonly domains: readonly LowerName[];
  readonly resolve: Handler;
  /** Whether a name that exists without the type is an answer. If not, the walk is left to the client. */
  readonly acceptsNoData: boolean;
}

/** The valid ones among search domains as resolv.conf or a pod gives them, each once. */
export function searchDomainsOf(texts: readonly string[]): LowerName[] {
  const domains = new Set(texts.flatMap((text) => parseLowerName(text) ?? []));
  domains.delete(ROOT);
  return [...domains].slice(0, MAX_SEARCH_DOMAINS);
}

/** What a client would ask next: the same stem in each later domain, and then alone. */
function remainingNames(name: LowerName, [first, ...later]: readonly LowerName[]): LowerName[] {
  if (first === undefined || !name.endsWith(`.${first}`)) return [];
  const stem = name.slice(0, -first.length);
  return [...later, ''].flatMap((domain) => parseLowerName(stem + domain) ?? []);
}

/**
 * Goes on with the search of a client whose first try, `query`, got NXDOMAIN. The result answers
 * `query` through a CNAME. It is undefined if the client should get its NXDOMAIN and go on alone:
 * the name is not in the first domain, no name exists, or a lookup failed.
 */
export function completeSearch(
  walk: SearchWalk,
  query: Query,
  trail: Trail,
): Reply | undefined | Promise<Reply | undefined> {
  const names = remainingNames(query.name, walk.domains);

  function tryFrom(index: number): Reply | undefined | Promise<Reply | undefined> {
    const name = names[index];
    if (name === undefined) return undefined;
    trail.explain?.(walk.plugin, `the search path leads on to ${name}`);
    return andThen(walk.resolve(askInstead(query, name), trail), (reply) => {
      if (reply.rcode === Rcode.NXDOMAIN) return tryFrom(index + 1);
      const failed = reply.rcode !== Rcode.NOERROR || reply.dropped || reply.truncated;
      if (!failed && (walk.acceptsNoData || reply.answer.some(({ type }) => type === query.type)))
        return asAlias(query, name, reply);
      if (failed) trail.doNotStore();
      trail.explain?.(walk.plugin, `${name} gave no clear answer, so the client is left to search by itself`);
      return undefined;
    });
  }
  return tryFrom(0);
}

/** Nobody signed the alias, so the reply is not authentic. As in CoreDNS, an empty answer stays empty. */
function asAlias(query: Query, target: LowerName, reply: Reply): Reply {
  const [first] = reply.answer;
  const answer = first
    ? [makeRecord(query.name, RecordType.CNAME, first.ttl, nameData(target)), ...reply.answer]
    : [];
  return { ...reply, authenticData: false, answer };
}
