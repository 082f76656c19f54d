import type { Cell, Family, Metrics } from '../../base/metrics.ts';
import { CLIENT_USE } from '../../chain/capabilities.ts';
import { incrementing, type Observer } from '../../chain/exchange.ts';
import type { Configure } from '../../chain/plugin.ts';
import { extendedError, makeReply, type Reply } from '../../chain/reply.ts';
import type { Handler, Route, Trail } from '../../chain/trail.ts';
import { readEach } from '../../corefile/arguments.ts';
import { wordsOf } from '../../corefile/directive.ts';
import { ExtendedError, Rcode } from '../../wire/constants.ts';
import { type AccessList, type AclAction, readAccessList } from './options.ts';
import { type AclRule, firstRuleFor, rulesByQuestion } from './rules.ts';

type Denial = Exclude<AclAction, 'allow'>;

const REPLIES: Readonly<Record<Denial, Reply>> = {
  block: makeReply('acl', { rcode: Rcode.REFUSED, options: [extendedError(ExtendedError.BLOCKED)] }),
  filter: makeReply('acl', { options: [extendedError(ExtendedError.FILTERED)] }),
  drop: makeReply('acl', { dropped: true }),
};

export const configure: Configure = (directives, block) => {
  const lists = readEach(directives, (line) => readAccessList(line, line === directives.at(-1), block));
  const namesSources = directives.flatMap(wordsOf).some((word) => word.toLowerCase() === 'net');
  block.publish(CLIENT_USE, namesSources ? 'judged' : 'read');
  return (host) => host.use((next) => enforce(lists, host.metrics, next));
};

function enforce(lists: readonly AccessList[], metrics: Metrics, next: Handler): Handler {
  const denied: Record<Denial, Family<Cell>> = {
    block: counter(metrics, 'blocked', ['server', 'zone', 'view']),
    filter: counter(metrics, 'filtered', ['server', 'zone', 'view']),
    drop: counter(metrics, 'dropped', ['server', 'zone', 'view']),
  };
  const countAllowed = observerPerRoute(counter(metrics, 'allowed', ['server', 'view']));
  const rulesFor = rulesByQuestion(lists);

  return (query, trail) => {
    const { route } = trail;
    const { rules, deny } = rulesFor(query);
    const denial = rules[typeof deny === 'number' ? deny : trail.classify(deny)];
    if (trail.explain) explain(rules, trail);
    if (denial) {
      const action = denial.action as Denial;
      trail.observe(incrementing(denied[action].with(route.server, denial.zone, route.view)));
      trail.dependOnConfiguration();
      return REPLIES[action];
    }
    trail.observe(countAllowed(route));
    return next(query, trail);
  };
}

function explain(rules: readonly AclRule[], trail: Trail): void {
  const rule = rules[firstRuleFor(rules, trail.client().address)];
  if (!rule) return;
  trail.explain?.(
    'acl',
    `the rule at ${rule.place.file}:${rule.place.line} says to ${rule.action} this query`,
  );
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
