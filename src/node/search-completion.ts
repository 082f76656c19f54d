import type { Address } from '../base/address.ts';
import { waitAtMost } from '../base/clock.ts';
import type { Runtime } from '../base/runtime.ts';
import { andThen } from '../chain/and-then.ts';
import type { Middleware } from '../chain/plugin.ts';
import { askInstead, type Query } from '../chain/query.ts';
import type { Reply } from '../chain/reply.ts';
import { completeSearch } from '../chain/search-path.ts';
import type { Trail } from '../chain/trail.ts';
import type { Pod } from '../cluster/objects.ts';
import type { ClusterView } from '../cluster/view.ts';
import { partsOf } from '../plugins/kubernetes/name-parts.ts';
import { Rcode, RecordType } from '../wire/constants.ts';
import { isWithin, type LowerName, lowerCase } from '../wire/name.ts';
import { searchPathOf } from './pod-search-path.ts';

export interface SearchSources {
  readonly view: ClusterView;
  /** The search domains of the node's resolv.conf, which kubelet gives every pod. */
  readonly nodeDomains: readonly string[];
  podAt(address: Address): Pod | undefined;
}

const PLUGIN = 'node';
/** A client gives one question 2.5 s or more, and must hear its NXDOMAIN in time to go on by itself. */
const WALK_LIMIT = 1000;

const isMissing = ({ rcode, answer }: Reply): boolean => rcode === Rcode.NXDOMAIN && answer.length === 0;
const hasAddress = ({ answer }: Reply, type: number): boolean =>
  answer.some((record) => record.type === type);

/** The search domains of a pod whose query is the first step in its search for an outside name. */
function pathFor(query: Query, trail: Trail, sources: SearchSources): readonly LowerName[] | undefined {
  const { view, nodeDomains } = sources;
  if (!isWithin(query.name, view.primaryZone)) return undefined;
  // Reading the client keeps the reply out of the answer table, so the name is judged first. One label,
  // or a name under a Service, is far more likely a missing cluster name than a search.
  const { kind, namespace, object, prefix } = partsOf(query.name, view.primaryZone);
  if (kind !== 'svc' || prefix === '' || !view.hasNamespace(namespace, trail)) return undefined;
  if (view.service({ namespace, name: object }, trail)) return undefined;

  const { address, request } = trail.client();
  // Our own lookups, and other plugins', pass here too.
  if (!request.questions.some(({ name }) => lowerCase(name) === query.name)) return undefined;
  const pod = sources.podAt(address);
  const path = pod && searchPathOf(pod, view.primaryZone, nodeDomains);
  // With ndots dots or more, a name is tried alone first, and musl does not search at all.
  const isFirstStep =
    path?.domains[0] === `${namespace}.svc.${view.primaryZone}` && prefix.split('.').length < path.ndots;
  if (isFirstStep) return path.domains;
  trail.explain?.(
    PLUGIN,
    'this is not known to be the first step in a search by one of the pods on this node',
  );
  return undefined;
}

async function walk(query: Query, trail: Trail, domains: readonly LowerName[]): Promise<Reply | undefined> {
  const bare = query.name.slice(0, -(domains[0] as LowerName).length) as LowerName;
  let bareReply: Reply | undefined;
  const resolve = (next: Query): Reply | Promise<Reply> =>
    andThen(trail.lookUp(next, 'quiet'), (reply) => {
      if (next.name === bare) bareReply = reply;
      return reply;
    });
  const completed = await completeSearch(
    { plugin: PLUGIN, domains, resolve, acceptsNoData: false },
    query,
    trail,
  );
  if (completed || bareReply?.rcode !== Rcode.NOERROR || bareReply.truncated || bareReply.dropped)
    return completed;

  // The last name has won with its other type of address. NXDOMAIN for this type would contradict that
  // (RFC 4074 §4.2) and make musl walk the whole path again.
  const otherType = query.type === RecordType.A ? RecordType.AAAA : RecordType.A;
  const other = await trail.lookUp(askInstead(query, bare, otherType), 'quiet');
  return hasAddress(other, otherType) ? { ...bareReply, answer: [], authenticData: false } : undefined;
}

/** Answers the first query of a pod's search with what the pod would have found at its end. */
export function searchCompletion({ clock, metrics }: Runtime, sources: SearchSources): Middleware {
  const searches = metrics.counter({
    name: 'truename_node_searches_total',
    help: "Walks along a pod's search path, by whether they were completed or left to the pod.",
    labels: ['outcome'],
  });

  async function complete(
    query: Query,
    trail: Trail,
    domains: readonly LowerName[],
    asAsked: Reply,
  ): Promise<Reply> {
    const walking = walk(query, trail, domains);
    const completed = (await waitAtMost(clock, WALK_LIMIT, walking)) ? await walking : undefined;
    if (!trail.explain) searches.with(completed ? 'completed' : 'left').value++;
    return completed ?? asAsked;
  }

  return (next) => (query, trail) => {
    if (query.type !== RecordType.A && query.type !== RecordType.AAAA) return next(query, trail);
    return andThen(next(query, trail), (asAsked) => {
      const domains = isMissing(asAsked) ? pathFor(query, trail, sources) : undefined;
      return domains ? complete(query, trail, domains, asAsked) : asAsked;
    });
  };
}
