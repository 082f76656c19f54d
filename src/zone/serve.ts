import { ZONE_SOURCE } from '../chain/capabilities.ts';
import { andThen } from '../chain/maybe-async.ts';
import type { Host } from '../chain/plugin.ts';
import type { Query } from '../chain/query.ts';
import { extendedError, makeReply, type Reply } from '../chain/reply.ts';
import { ExtendedError, Rcode, RecordType } from '../wire/constants.ts';
import { closestZone, type LowerName, parentOf, ROOT } from '../wire/name.ts';
import { answerFromZone } from './answer.ts';
import { locate } from './locate.ts';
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
