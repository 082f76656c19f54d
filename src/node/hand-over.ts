import { messageOf } from '../base/errors.ts';
import type { Cell, Family } from '../base/metrics.ts';
import type { Runtime } from '../base/runtime.ts';
import { incrementing } from '../chain/exchange.ts';
import { andThen } from '../chain/maybe-async.ts';
import type { Host } from '../chain/plugin.ts';
import type { Query } from '../chain/query.ts';
import { failure, type Reply } from '../chain/reply.ts';
import type { Trail } from '../chain/trail.ts';
import { CLUSTER_VIEW, UNTRACKED } from '../cluster/view.ts';
import type { ServerBlock } from '../corefile/corefile.ts';
import type { RelayProvider } from '../relay/provider.ts';
import { formatProxiedQuery, parseProxiedReply } from '../relay/proxied-query.ts';
import type { Configuration } from '../server/configuration.ts';
import { Panics } from '../server/panics.ts';
import { ExtendedError, Rcode, RecordClass } from '../wire/constants.ts';
import { closestZone } from '../wire/name.ts';
import type { CutOff } from './cut-off.ts';
import { CENTRAL, type EffectiveCorefile } from './effective-corefile.ts';
import { type Gap, RELAYED } from './relayed-blocks.ts';

const PLUGIN = 'node';
/** Each takes a connection to the relay while it lasts. */
const MAX_PROXIED = 64;

type Cause = 'no_corefile' | 'not_reproducible' | 'unsynced';

/**
 * Thrown by a gap, so that it passes every directive on the way out. Whatever they have done with the query,
 * or would do with a reply, the central servers do again from the start.
 */
class LeftToCentral extends Error {}

function gapStep(host: Host, { file, line, before, reason, takes }: Gap): void {
  const signal = new LeftToCentral(`${file}:${line} does not run on a node, since ${reason}`);
  host.use(
    (next) => (query, trail) => {
      if (takes(query)) throw signal;
      return next(query, trail);
    },
    before,
  );
}

/** Answers the names that a node's template sends to the central servers, as those would. */
export class HandOver {
  readonly #corefile: EffectiveCorefile;
  readonly #routers: Configuration['innerRouters'];
  readonly #relay: RelayProvider | undefined;
  readonly #cutOff: CutOff;
  readonly #asked: Family<Cell>;
  readonly #panics: Panics;
  /** A directive of the central Corefile that runs here goes by the client's address. */
  readonly #judgesAddress: boolean;
  #proxied = 0;

  constructor(
    corefile: EffectiveCorefile,
    configuration: Configuration,
    relay: RelayProvider | undefined,
    cutOff: CutOff,
    runtime: Runtime,
  ) {
    this.#cutOff = cutOff;
    this.#corefile = corefile;
    this.#routers = configuration.innerRouters;
    this.#relay = relay;
    this.#panics = new Panics(runtime);
    this.#judgesAddress = configuration.plan.blocks.some(
      ({ source, clientUses }) => source.inner === RELAYED && clientUses.includes('judged'),
    );
    this.#asked = runtime.metrics.counter({
      name: 'truename_node_central_queries_total',
      help: 'Queries that the node passed to the central servers in place of answering them, by the reason.',
      labels: ['reason'],
    });
    for (const cause of ['no_corefile', 'not_reproducible', 'unsynced'] satisfies Cause[])
      this.#asked.with(cause);
  }

  /** Adds to a block the steps that it needs. */
  extend(host: Host, block: ServerBlock): void {
    for (const gap of this.#corefile.gaps.get(block) ?? []) gapStep(host, gap);
    const takes = this.#corefile.handOvers.get(block);
    // Ahead of the template's cache, which stands just before `forward`.
    if (takes)
      host.use(
        (next) => (query, trail) => (takes(query.name) ? this.#answer(query, trail) : next(query, trail)),
        'loop',
      );
    else if (!block.inner && block.directives.some(({ name }) => name === 'kubernetes'))
      this.#coverUntilSynced(host);
  }

  #coverUntilSynced(host: Host): void {
    host.use((next) => {
      const [view] = host.provided(CLUSTER_VIEW);
      return (query, trail) =>
        view &&
        (!view.isSynced(UNTRACKED) || (!this.#corefile.hasPolicy && this.#cutOff.prefersCentral(trail))) &&
        closestZone(query.name, view.zones) &&
        this.#routers.has(CENTRAL)
          ? this.#askCentral(query, trail, 'unsynced', 'this node has not read the cluster yet')
          : next(query, trail);
    }, 'kubernetes');
  }

  #answer(query: Query, trail: Trail): Reply | Promise<Reply> {
    const router = this.#routers.get(RELAYED);
    if (!router) return this.#askCentral(query, trail, 'no_corefile', this.#corefile.absence ?? '');
    if (!this.#corefile.judgesClient && this.#cutOff.prefersCentral(trail))
      return this.#askCentral(query, trail, 'unsynced', 'this node has only saved objects');
    // The `forward` that lets other classes in may have stayed behind.
    if (query.class !== RecordClass.IN && !router.allowsAnyClass)
      return this.#leave(query, trail, 'the class is not IN');
    if (this.#judgesAddress && this.#routers.has(CENTRAL) && trail.classify(this.#corefile.isOnHost)) {
      const reason = "they judge a client on the host's network by the node's address";
      return this.#askCentral(query, trail, 'not_reproducible', reason);
    }
    trail.explain?.(PLUGIN, 'the name is answered as the central Corefile says');
    const inner = trail.enter(router);
    const recover = (error: unknown): Reply | Promise<Reply> => {
      if (!(error instanceof LeftToCentral)) throw error;
      return this.#leave(query, trail, error.message);
    };
    let reply: Reply | Promise<Reply>;
    try {
      reply = router.dispatch(query, inner);
    } catch (error) {
      reply = recover(error);
    }
    return andThen(reply instanceof Promise ? reply.catch(recover) : reply, (final) => {
      // The central Corefile's `log` and `errors` see what they would on the central servers.
      if (!final.dropped && !inner.isLookup) router.report(query, final, inner, this.#panics);
      return final;
    });
  }

  /** For what a node cannot reproduce. Only a relay can ask in the client's name. */
  #leave(query: Query, trail: Trail, reason: string): Reply | Promise<Reply> {
    const { judgesClient, isOnHost } = this.#corefile;
    if (this.#routers.has(CENTRAL) && (!judgesClient || trail.classify(isOnHost)))
      return this.#askCentral(query, trail, 'not_reproducible', reason);
    this.#count(trail, 'not_reproducible');
    trail.explain?.(PLUGIN, `a relay is asked in the client's name: ${reason}`);
    return this.#askRelay(query, trail);
  }

  #count(trail: Trail, cause: Cause): void {
    trail.doNotStore();
    trail.observe(incrementing(this.#asked.with(cause)));
  }

  #askCentral(query: Query, trail: Trail, cause: Cause, reason: string): Reply | Promise<Reply> {
    const router = this.#routers.get(CENTRAL);
    this.#count(trail, cause);
    if (this.#corefile.hasPolicy && !trail.classify(this.#corefile.isOnHost)) {
      trail.explain?.(PLUGIN, `a relay is asked in the client's name: ${reason}`);
      return this.#askRelay(query, trail);
    }
    trail.explain?.(PLUGIN, `the central servers are asked: ${reason}`);
    if (router) return router.dispatch(query, trail.enter(router));
    const problem = 'the only known way to the central servers leads back to this node';
    return failure(PLUGIN, Rcode.SERVFAIL, ExtendedError.NO_REACHABLE_AUTHORITY, problem);
  }

  async #askRelay(query: Query, trail: Trail): Promise<Reply> {
    if (this.#proxied >= MAX_PROXIED)
      return failure(PLUGIN, Rcode.REFUSED, ExtendedError.OTHER, `${MAX_PROXIED} queries wait for the relay`);
    this.#proxied++;
    try {
      const relay = this.#relay as RelayProvider;
      return parseProxiedReply(await relay.proxy(formatProxiedQuery(query, trail.client())), trail);
    } catch (error) {
      const problem = `no relay answered in the client's name: ${messageOf(error)}`;
      return failure(PLUGIN, Rcode.SERVFAIL, ExtendedError.NETWORK_ERROR, problem);
    } finally {
      this.#proxied--;
    }
  }
}
