import { ZONE_SOURCE } from '../chain/capabilities.ts';
import { andThen } from '../chain/maybe-async.ts';
import type { Host } from '../chain/plugin.ts';
import { askInstead, type Query } from '../chain/query.ts';
import { extendedError, failure, makeReply, type Reply } from '../chain/reply.ts';
import type { Trail } from '../chain/trail.ts';
import { ExtendedError, Rcode, RecordType } from '../wire/constants.ts';
import { closestZone, type LowerName, parentOf, ROOT } from '../wire/name.ts';
import { isProof } from '../wire/records.ts';
import { locate } from './locate.ts';
import { addressesFor, lookUpInZone, type ZoneAnswer } from './lookup.ts';
import type { ZoneOptions } from './options.ts';
import { ZONES_VERSION, type ZoneLoader } from './zone-loader.ts';

export interface ServedZone {
  readonly loader: ZoneLoader;
  readonly options: ZoneOptions;
}

const NOT_OUR_ZONE = makeReply('', {
  rcode: Rcode.REFUSED,
  options: [extendedError(ExtendedError.NOT_AUTHORITATIVE, 'no zone holds this name')],
});

type ServedZones = ReadonlyMap<LowerName, ServedZone>;

function closest(catalog: ServedZones, name: LowerName): ServedZone | undefined {
  for (let apex = name; ; apex = parentOf(apex)) {
    const served = catalog.get(apex);
    if (served || apex === ROOT) return served;
  }
}

/** A zone's DS record is its parent's to give, if we serve the parent too. */
function zoneFor(catalog: ServedZones, { name, type }: Query): ServedZone | undefined {
  const parent = type === RecordType.DS && catalog.has(name) ? closest(catalog, parentOf(name)) : undefined;
  const zone = parent?.loader.zone;
  return zone && locate(zone, name, type).kind === 'exact' ? parent : closest(catalog, name);
}

/** An authoritative server refuses a name of no zone of its own, where another block would fail. */
function refuseUnanswered(reply: Reply): Reply {
  return reply.origin === 'server' && reply.rcode === Rcode.SERVFAIL ? NOT_OUR_ZONE : reply;
}

/** Answers queries and transfers from `catalog`. Whoever changes it bumps `ZONES_VERSION`. */
export function serveZones(
  host: Host,
  plugin: string,
  catalog: ServedZones,
  directives: readonly ZoneOptions[],
): void {
  const scope = directives.flatMap(({ zones }) => zones);
  const inScope = (name: LowerName): boolean => closestZone(name, scope) !== undefined;
  const endsBlock = directives.every((options) => options.endsBlock);
  host.use((next) => (query, trail) => {
    const isOurs = inScope(query.name);
    if (isOurs) trail.dependOn(ZONES_VERSION);
    const served = isOurs ? zoneFor(catalog, query) : undefined;
    if (!served) {
      const refuses = endsBlock && (isOurs || plugin === 'file');
      return refuses ? andThen(next(query, trail), refuseUnanswered) : next(query, trail);
    }
    return (
      answerFromZone(plugin, served.loader, served.options.fallthrough, query, trail) ?? next(query, trail)
    );
  });
  host.provide(ZONE_SOURCE, {
    apexes: () => catalog.keys(),
    read(apex) {
      const zone = inScope(apex) ? catalog.get(apex)?.loader.zone : undefined;
      return zone && { soa: zone.soa, records: zone.recordsButSoa() };
    },
  });
}

/** Undefined passes the query on. */
export function answerFromZone(
  plugin: string,
  { apex, path, zone }: ZoneLoader,
  fallthrough: readonly LowerName[],
  query: Query,
  trail: Trail,
): Reply | Promise<Reply> | undefined {
  if (!zone) {
    trail.explain?.(plugin, `the zone ${apex} could not be loaded from ${path} yet`);
    return failure(plugin, Rcode.SERVFAIL, ExtendedError.NOT_READY, `the zone ${apex} is not loaded`);
  }
  if (query.type === RecordType.AXFR || query.type === RecordType.IXFR) {
    trail.explain?.(plugin, `no "transfer" directive offers ${query.name}`);
    const options = [extendedError(ExtendedError.PROHIBITED, 'this name is not offered for transfer')];
    return makeReply(plugin, { rcode: Rcode.REFUSED, options });
  }
  const outcome = lookUpInZone(zone, query);
  const { rcode, answer, authority, additional, unresolved, wildcard } = outcome;
  if (wildcard) trail.setLabel('zone/wildcard', () => wildcard);
  trail.explain?.(plugin, `the zone ${apex} (${path}, serial ${zone.serial}) ${outcome.finding}`);
  if (rcode === Rcode.SERVFAIL)
    return failure(plugin, rcode, ExtendedError.INVALID_DATA, `the zone ${apex} ${outcome.finding}`);
  if (outcome.isUnlisted && closestZone(query.name, fallthrough) !== undefined) {
    trail.explain?.(plugin, 'the query falls through');
    return undefined;
  }
  if (unresolved !== undefined) {
    return andThen(trail.lookUp(askInstead(query, unresolved)), (rest) => {
      if (rest.error !== undefined) trail.doNotStore();
      return joinAlias(
        plugin,
        { ...outcome, additional: addressesFor(zone, rest.answer, query.dnssecOk) },
        rest,
      );
    });
  }
  return makeReply(plugin, { rcode, authoritative: !outcome.isReferral, answer, authority, additional });
}

/**
 * The last name of the chain decides the rcode (RFC 6604 §3). If this server does not answer for that
 * name at all, the client gets the alias alone and follows it itself.
 */
function joinAlias(plugin: string, alias: ZoneAnswer, rest: Reply): Reply {
  const isReferral = rest.answer.length === 0 && rest.authority.some(({ type }) => type === RecordType.NS);
  const isDenial =
    rest.rcode === Rcode.NXDOMAIN || rest.authority.some(({ type }) => type === RecordType.SOA);
  const failed = rest.rcode === Rcode.SERVFAIL;
  const ours = isDenial || isReferral ? alias.authority.filter(isProof) : alias.authority;
  const theirs = isDenial || isReferral ? rest.authority : rest.authority.filter(isProof);
  return makeReply(plugin, {
    rcode: failed || rest.rcode === Rcode.NXDOMAIN ? rest.rcode : Rcode.NOERROR,
    authoritative: true,
    truncated: rest.truncated,
    answer: alias.answer.concat(rest.answer),
    authority: [...new Set([...ours, ...theirs])],
    additional: isReferral ? rest.additional : alias.additional,
    options: failed ? rest.options : [],
    error: failed ? rest.error : undefined,
  });
}
