import { andThen } from '../../chain/maybe-async.ts';
import type { Middleware } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import { failure, type Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { closestZoneExcept } from '../../corefile/zones.ts';
import type { Forwarder } from '../../upstream/forwarder.ts';
import { ExtendedError, Rcode, RecordType } from '../../wire/constants.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import type { ForwardOptions } from './options.ts';

/** One `forward` line, running. */
export interface ForwardRule {
  readonly options: ForwardOptions;
  readonly forwarder: Forwarder;
}

const NO_TRANSFERS = failure(
  'forward',
  Rcode.NOTIMP,
  ExtendedError.NOT_SUPPORTED,
  'zone transfers are not forwarded',
);

/** The zone under which the rule takes the name, if it does. */
function zoneFor(
  { from, except, line }: ForwardOptions,
  name: LowerName,
  trail: Trail,
): LowerName | undefined {
  const zone = closestZoneExcept(name, from, except);
  if (zone !== undefined) return trail.route.zone.length > zone.length ? trail.route.zone : zone;
  if (trail.explain && closestZone(name, from))
    trail.explain('forward', `the rule at ${line.file}:${line.line} leaves out ${closestZone(name, except)}`);
  return undefined;
}

function passesOn({ nextRcodes, nextOnNodata }: ForwardOptions, reply: Reply): boolean {
  if (reply.error !== undefined) return false;
  return (
    nextRcodes.includes(reply.rcode) ||
    (nextOnNodata && reply.rcode === Rcode.NOERROR && reply.answer.length === 0)
  );
}

/** Asks the first rule from `start` on that takes the name. Undefined if none does. */
function ask(
  rules: readonly ForwardRule[],
  start: number,
  query: Query,
  trail: Trail,
): Reply | Promise<Reply> | undefined {
  for (let index = start; index < rules.length; index++) {
    const { options, forwarder } = rules[index] as ForwardRule;
    const zone = zoneFor(options, query.name, trail);
    if (zone === undefined) continue;
    trail.doNotStore();
    if (query.type === RecordType.AXFR || query.type === RecordType.IXFR) return NO_TRANSFERS;
    trail.explain?.(
      'forward',
      `the rule at ${options.line.file}:${options.line.line} takes the zone ${zone}`,
    );
    const reply = forwarder.ask(query, zone, trail);
    if (options.nextRcodes.length === 0 && !options.nextOnNodata) return reply;
    return andThen(
      reply,
      (first) => (passesOn(options, first) && ask(rules, index + 1, query, trail)) || first,
    );
  }
  return undefined;
}

export function forwarding(rules: readonly ForwardRule[]): Middleware {
  return (next) => (query, trail) => ask(rules, 0, query, trail) ?? next(query, trail);
}

export function isCutOff(rules: readonly ForwardRule[], name: LowerName): boolean {
  const rule = rules.find(
    ({ options }) => closestZoneExcept(name, options.from, options.except) !== undefined,
  );
  return rule?.forwarder.upstreams.every(({ health }) => health.down) ?? false;
}
