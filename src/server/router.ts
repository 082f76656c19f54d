import type { Versions } from '../base/versions.ts';
import type { Reporter, View } from '../chain/plugin.ts';
import type { Query } from '../chain/query.ts';
import { extendedError, makeReply, type Reply } from '../chain/reply.ts';
import type { Handler, Route, Trail, TrailOrigin } from '../chain/trail.ts';
import { ExtendedError, Rcode, RecordClass, RecordType } from '../wire/constants.ts';
import { isWithin, type LowerName, type Name, ROOT } from '../wire/name.ts';
import { reportLookup } from './lookup-report.ts';
import type { Panics } from './panics.ts';

/** What a server block does with a query, once its plugins have started. */
export interface BlockChain {
  handler: Handler;
  readonly reporters: Reporter[];
}

export interface ChainRoute extends Route {
  readonly chain: BlockChain;
  readonly filter: View | undefined;
}

export function refusal(code: number, finding: string): Handler {
  const reply = makeReply('', { rcode: Rcode.REFUSED, options: [extendedError(code, finding)] });
  return (_query, trail) => {
    trail.explain?.('server', finding);
    trail.dependOnConfiguration();
    return reply;
  };
}

const refuseZone = refusal(ExtendedError.NOT_AUTHORITATIVE, 'no server block takes this name');
const refuseClass = refusal(ExtendedError.NOT_SUPPORTED, 'only class IN is served');

let scopes = 0;

/** Picks the server block for each query of one listener in one configuration. */
export class Router implements TrailOrigin {
  readonly versions: Versions;
  readonly port: number;
  /** Tells this router's entries in the answer table from all others. */
  readonly scope: number = ++scopes;
  /** Queries that wait for their answer. */
  pending = 0;
  /** Longest zone first, and in written order within a zone. */
  readonly #routes: readonly ChainRoute[];
  /** A DS record belongs to the parent's side, so the shortest zone is first, but the root last. */
  readonly #delegationRoutes: readonly ChainRoute[];
  readonly #unrouted: ChainRoute;
  readonly allowsAnyClass: boolean;

  constructor(
    versions: Versions,
    listener: { readonly server: string; readonly port: number; readonly allowsAnyClass: boolean },
    routes: readonly ChainRoute[],
    unroutedReporters: Reporter[],
  ) {
    const depth = ({ zone }: Route): number => (zone === ROOT ? Number.MAX_SAFE_INTEGER : zone.length);
    this.versions = versions;
    this.port = listener.port;
    this.allowsAnyClass = listener.allowsAnyClass;
    this.#routes = routes.toSorted((one, other) => other.zone.length - one.zone.length);
    this.#delegationRoutes = routes.toSorted((one, other) => depth(one) - depth(other));
    this.#unrouted = {
      server: listener.server,
      zone: 'dropped' as LowerName,
      view: '',
      chain: { handler: refuseZone, reporters: unroutedReporters },
      filter: undefined,
    };
  }

  dispatch(query: Query, trail: Trail): Reply | Promise<Reply> {
    if (query.class !== RecordClass.IN && !this.allowsAnyClass) {
      trail.route = this.#unrouted;
      return refuseClass(query, trail);
    }
    for (const route of query.type === RecordType.DS ? this.#delegationRoutes : this.#routes) {
      if (!isWithin(query.name, route.zone)) continue;
      trail.route = route;
      if (route.filter && !route.filter.matches(query, trail)) continue;
      trail.explain?.('server', `${query.name} goes to the block ${route.zone} on ${route.server}`);
      return route.chain.handler(query, trail);
    }
    trail.route = this.#unrouted;
    return refuseZone(query, trail);
  }

  reportLookup(query: Query, reply: Reply, trail: Trail, clientsName: Name): void {
    reportLookup(this.reportersOf(trail), query, reply, trail, clientsName);
  }

  /** Shows the final reply to the block's reporters. If one fails, the client still gets its answer. */
  report(query: Query, reply: Reply, trail: Trail, panics: Panics): void {
    for (const report of this.reportersOf(trail)) {
      try {
        const observer = report(query, reply, trail);
        if (observer) trail.observe(observer);
      } catch (error) {
        trail.doNotStore();
        panics.record(error);
      }
    }
  }

  /** Of the block that `dispatch` chose for this trail. */
  reportersOf(trail: Trail): readonly Reporter[] {
    return (trail.route as ChainRoute).chain.reporters;
  }
}
