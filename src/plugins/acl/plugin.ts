import { inPrefix } from '../../base/address.ts';
import type { Cell, Family, Metrics } from '../../base/metrics.ts';
import { incrementing } from '../../chain/counting.ts';
import type { Observer } from '../../chain/exchange.ts';
import type { Configure } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import { extendedError, makeReply, type Reply } from '../../chain/reply.ts';
import type { Handler, Route, Trail } from '../../chain/trail.ts';
import { readEach } from '../../corefile/arguments.ts';
import { ExtendedError, Rcode } from '../../wire/constants.ts';
import { closestZone } from '../../wire/name.ts';
import { type AccessList, type Action, type Policy, readAccessList } from './options.ts';

type Denial = Exclude<Action, 'allow'>;

const REPLIES: Readonly<Record<Denial, Reply>> = {
  block: makeReply('acl', { rcode: Rcode.REFUSED, options: [extendedError(ExtendedError.BLOCKED)] }),
  filter: makeReply('acl', { options: [extendedError(ExtendedError.FILTERED)] }),
  drop: makeReply('acl', { dropped: true }),
};

export const configure: Configure = (directives, block) => {
  const lists = readEach(directives, (directive) => readAccessList(directive, block));
  return (host) => host.use((next) => enforce(lists, host.metrics, next));
};

function enforce(lists: readonly AccessList[], metrics: Metrics, next: Handler): Handler {
  const denied: Record<Denial, Family<Cell>> = {
    block: counter(metrics, 'blocked', ['server', 'zone', 'view']),
    filter: counter(metrics, 'filtered', ['server', 'zone', 'view']),
    drop: counter(metrics, 'dropped', ['server', 'zone', 'view']),
  };
  const countAllowed = observerPerRoute(counter(metrics, 'allowed', ['server', 'view']));

  return (query, trail) => {
    const { route } = trail;
    for (const { zones, policies } of lists) {
      const zone = closestZone(query.name, zones);
      const policy = zone && policies.find((candidate) => applies(candidate, query, trail));
      if (!policy) continue;
      const { action, place } = policy;
      trail.explain?.('acl', `the rule at ${place.file}:${place.line} says to ${action} this query`);
      if (action === 'allow') break;
      trail.observe(incrementing(denied[action].with(route.server, zone, route.view)));
      trail.dependOnConfiguration();
      return REPLIES[action];
    }
    trail.observe(countAllowed(route));
    return next(query, trail);
  };
}

/** The client is read last, so that queries which no `net` concerns stay in the answer table. */
function applies({ types, sources }: Policy, query: Query, trail: Trail): boolean {
  if (types && !types.has(query.type)) return false;
  if (!sources) return true;
  const { address } = trail.client();
  return sources.some((source) => inPrefix(address, source));
}

function counter(metrics: Metrics, outcome: string, labels: string[]): Family<Cell> {
  const help = `Counter of DNS requests being ${outcome}.`;
  return metrics.counter({ name: `coredns_acl_${outcome}_requests_total`, help, labels });
}

function observerPerRoute(family: Family<Cell>): (route: Route) => Observer {
  const observers = new Map<Route, Observer>();
  return (route) => {
    const observer = observers.get(route) ?? incrementing(family.with(route.server, route.view));
    observers.set(route, observer);
    return observer;
  };
}
