import type { Address } from '../base/address.ts';
import { waitAtMost } from '../base/clock.ts';
import type { Runtime } from '../base/runtime.ts';
import type { Classifier } from '../chain/client-class.ts';
import { incrementing } from '../chain/exchange.ts';
import { andThen } from '../chain/maybe-async.ts';
import type { Middleware } from '../chain/plugin.ts';
import { askInstead, type Query } from '../chain/query.ts';
import type { Reply } from '../chain/reply.ts';
import { completeSearch } from '../chain/search-path.ts';
import type { Trail } from '../chain/trail.ts';
import { partsOf } from '../cluster/names/name-parts.ts';
import { type SearchPath, searchPathOf } from '../cluster/names/pod-search-path.ts';
import type { Pod } from '../cluster/objects.ts';
import type { ClusterView } from '../cluster/view.ts';
import { Rcode, RecordType } from '../wire/constants.ts';
import { isWithin, type LowerName, lowerCase, ROOT } from '../wire/name.ts';
import { OWN_PODS_KEY } from './own-pods.ts';

export interface SearchSources {
  readonly view: ClusterView;
  /** The search domains of the node's resolv.conf, which kubelet gives every pod. */
  readonly nodeDomains: readonly string[];
  /** A change bumps `OWN_PODS_KEY`. */
  podAt(address: Address): Pod | undefined;
}

const PLUGIN = 'node';
/** A client gives one question 2.5 s or more, and must hear its NXDOMAIN in time to go on by itself. */
const WALK_LIMIT = 1000;

const isMissing = ({ rcode, answer }: Reply): boolean => rcode === Rcode.NXDOMAIN && answer.length === 0;
const hasAddress = ({ answer }: Reply, type: number): boolean =>
  answer.some((record) => record.type === type);

/** A pod's `SearchPath` in JSON, or nothing where that is not known. */
function bySearchPath({ view, nodeDomains, podAt }: SearchSources): Classifier<string | undefined> {
  return ({ address }, reader) => {
    reader.dependOn(OWN_PODS_KEY);
    const pod = podAt(address);
    const path = pod && searchPathOf(pod, view.primaryZone, nodeDomains);
    return path && JSON.stringify(path);
  };
}

/** The search domains of a pod whose query is the first step in its search for an outside name. */
function pathFor(
  query: Query,
  trail: Trail,
  view: ClusterView,
  classifier: Classifier<string | undefined>,
): readonly LowerName[] | undefined {
  if (!isWithin(query.name, view.primaryZone)) return undefined;
  // One label, or a name under a Service, is far more likely a missing cluster name than a search.
  const { kind, namespace, object, prefix } = partsOf(query.name, view.primaryZone);
  if (kind !== 'svc' || prefix === '' || !view.hasNamespace(namespace, trail)) return undefined;
  if (view.service({ namespace, name: object }, trail)) return undefined;

  // Our own lookups, and other plugins', pass here too.
  if (lowerCase(trail.clientsName ?? ROOT) !== query.name) return undefined;
  const json = trail.classify(classifier);
  const path: SearchPath | undefined = json && JSON.parse(json);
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

  const classifier = bySearchPath(sources);

  async function complete(
    query: Query,
    trail: Trail,
    domains: readonly LowerName[],
    asAsked: Reply,
  ): Promise<Reply> {
    const walking = walk(query, trail, domains);
    const isInTime = await waitAtMost(clock, WALK_LIMIT, walking);
    const completed = isInTime ? await walking : undefined;
    if (!isInTime) trail.doNotStore();
    trail.observe(incrementing(searches.with(completed ? 'completed' : 'left')));
    return completed ?? asAsked;
  }

  return (next) => (query, trail) => {
    if (query.type !== RecordType.A && query.type !== RecordType.AAAA) return next(query, trail);
    return andThen(next(query, trail), (asAsked) => {
      const domains = isMissing(asAsked) ? pathFor(query, trail, sources.view, classifier) : undefined;
      return domains ? complete(query, trail, domains, asAsked) : asAsked;
    });
  };
}
