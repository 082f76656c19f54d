import type { ZoneSource } from '../../chain/capabilities.ts';
import { andThen } from '../../chain/maybe-async.ts';
import { askInstead, type Query } from '../../chain/query.ts';
import { extendedError, failure, makeReply, type Reply } from '../../chain/reply.ts';
import type { Handler, Trail, Viewer } from '../../chain/trail.ts';
import { Authority } from '../../cluster/names/authority.ts';
import { DOUBTFUL, deny, settle, withholdDenial } from '../../cluster/names/denials.ts';
import type { LookupResult } from '../../cluster/names/lookup-result.ts';
import { type ClusterView, UNTRACKED, untrackedFor } from '../../cluster/view.ts';
import { ExtendedError, MAX_MESSAGE_SIZE, Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { closestZone, type LowerName, lowerCase, type Name } from '../../wire/name.ts';
import { targetOf } from '../../wire/records.ts';
import { type ExternalOptions, PLUGIN } from './options.ts';
import { ExternalRecords } from './records.ts';
import { walkZone } from './zone-walk.ts';

const NO_TRANSFER = makeReply(PLUGIN, {
  rcode: Rcode.REFUSED,
  options: [extendedError(ExtendedError.PROHIBITED, 'this name is not offered for transfer')],
});

/** Turns the records into replies: denials, falling through, and following a load balancer's host name. */
export class ExternalZones implements ZoneSource {
  readonly #view: ClusterView;
  readonly #options: ExternalOptions;
  readonly #records: ExternalRecords;
  readonly #authorities: ReadonlyMap<LowerName, Authority>;

  constructor(view: ClusterView, options: ExternalOptions) {
    const { apex, ttl, zones } = options;
    const identity = { plugin: PLUGIN, primary: `ns1.${apex}`, mailbox: `hostmaster.${apex}` };
    this.#view = view;
    this.#options = options;
    this.#records = new ExternalRecords(view, options);
    this.#authorities = new Map(zones.map((zone) => [zone, new Authority(zone, ttl, view, identity)]));
  }

  apexes(): Iterable<LowerName> {
    return this.#options.zones;
  }

  read(zone: LowerName, viewer?: Viewer): ReturnType<ZoneSource['read']> {
    const soa = this.#view.isSynced(UNTRACKED) ? this.#authorities.get(zone)?.soa() : undefined;
    return soa && { soa, records: walkZone(this.#view, this.#records, zone, untrackedFor(viewer)) };
  }

  answer(query: Query, trail: Trail, next: Handler): Reply | Promise<Reply> {
    const { name, type } = query;
    const zone = closestZone(name, this.#options.zones);
    if (zone === undefined) return next(query, trail);
    if (!this.#view.isSynced(trail)) return this.#reply(undefined, zone, query, trail, next);
    const result = this.#records.find({ name, type, zone, reader: trail, room: MAX_MESSAGE_SIZE });
    return andThen(settle(result, this.#view, trail, PLUGIN), (settled) =>
      this.#reply(settled, zone, query, trail, next),
    );
  }

  #reply(
    result: LookupResult | undefined,
    zone: LowerName,
    query: Query,
    trail: Trail,
    next: Handler,
  ): Reply | Promise<Reply> {
    const { name, type } = query;
    const authority = this.#authorities.get(zone) as Authority;
    if (!result?.exists && closestZone(name, this.#options.fallthrough) !== undefined) {
      trail.explain?.(PLUGIN, 'the name falls through');
      return result === DOUBTFUL ? withholdDenial(next(query, trail), PLUGIN) : next(query, trail);
    }
    if (!result)
      return failure(PLUGIN, Rcode.SERVFAIL, ExtendedError.NOT_READY, 'the cluster has not been read yet');
    trail.dependOnConfiguration();
    if (type === RecordType.AXFR || type === RecordType.IXFR) return NO_TRANSFER;
    const answer = type === RecordType.SOA && name === zone ? [authority.soa(trail)] : result.answer;
    const [first] = answer;
    if (!first) return deny(result, authority, trail);
    if (first.type === RecordType.CNAME && type !== RecordType.CNAME) return follow(first, query, trail);
    return makeReply(PLUGIN, {
      authoritative: true,
      answer,
      additional: result.additional,
      truncated: result.truncated,
    });
  }
}

/** Whatever becomes of the host name, the Service's own record is given. */
function follow(alias: ResourceRecord, query: Query, trail: Trail): Reply | Promise<Reply> {
  const target = lowerCase(targetOf(alias) as Name);
  return andThen(trail.lookUp(askInstead(query, target)), ({ rcode, answer, truncated }) => {
    if (rcode !== Rcode.NOERROR && rcode !== Rcode.NXDOMAIN) trail.doNotStore();
    return makeReply(PLUGIN, { authoritative: true, answer: [alias, ...answer], truncated });
  });
}
