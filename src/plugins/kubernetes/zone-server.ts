import { andThen } from '../../chain/maybe-async.ts';
import { askInstead, type Query } from '../../chain/query.ts';
import { failure, makeReply, type Reply } from '../../chain/reply.ts';
import type { Handler, Trail } from '../../chain/trail.ts';
import { Authority } from '../../cluster/names/authority.ts';
import { DOUBTFUL, deny, settle, withholdDenial } from '../../cluster/names/denials.ts';
import { type LookupResult, MISSING, PLUGIN } from '../../cluster/names/lookup-result.ts';
import { ExtendedError, MAX_MESSAGE_SIZE, Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { closestZone, type LowerName, lowerCase, type Name, ROOT } from '../../wire/name.ts';
import { targetOf } from '../../wire/records.ts';
import type { Catalog } from './catalog.ts';
import { describeSpan } from './explanations.ts';
import { findRecords } from './records.ts';

/** As in CoreDNS. */
const MAX_ALIASES = 11;

/** Turns what the records say into replies: denials, falling through, and following an ExternalName. */
export class ZoneServer {
  readonly #catalog: Catalog;
  readonly #authorities: ReadonlyMap<LowerName, Authority>;

  constructor(catalog: Catalog) {
    const { store, options } = catalog;
    this.#catalog = catalog;
    this.#authorities = new Map(options.zones.map((zone) => [zone, new Authority(zone, options.ttl, store)]));
  }

  authorityOf(zone: LowerName): Authority {
    return this.#authorities.get(zone) as Authority;
  }

  answer(query: Query, trail: Trail, next: Handler): Reply | Promise<Reply> {
    const { store, options } = this.#catalog;
    const { name, type } = query;
    const zone = closestZone(name, options.zones);
    if (zone === undefined) return next(query, trail);
    if (store.synced)
      trail.explain?.(PLUGIN, `the cluster's data was current ${describeSpan(store.age)} ago`);
    if (type === RecordType.SOA && name === zone) {
      trail.dependOnConfiguration();
      return makeReply(PLUGIN, { authoritative: true, answer: [this.authorityOf(zone).soa(trail)] });
    }
    if ((type === RecordType.AXFR || type === RecordType.IXFR) && store.synced) {
      const reason = 'zone transfers need the "transfer" directive';
      return failure(PLUGIN, Rcode.REFUSED, ExtendedError.PROHIBITED, reason);
    }
    const result = this.#find(name, type, zone, trail);
    return result instanceof Promise
      ? result.then((settled) => this.#reply(settled, zone, query, trail, next))
      : this.#reply(result, zone, query, trail, next);
  }

  #find(
    name: LowerName,
    type: number,
    zone: LowerName,
    trail: Trail,
  ): LookupResult | undefined | Promise<LookupResult> {
    const result = findRecords(this.#catalog, { name, type, zone, reader: trail, room: MAX_MESSAGE_SIZE });
    return result && settle(result, this.#catalog, trail, PLUGIN);
  }

  #fallsThrough(name: LowerName): boolean {
    return closestZone(name, this.#catalog.options.fallthrough) !== undefined;
  }

  #reply(
    result: LookupResult | undefined,
    zone: LowerName,
    query: Query,
    trail: Trail,
    next: Handler,
  ): Reply | Promise<Reply> {
    if (!result?.exists && this.#fallsThrough(query.name)) {
      trail.explain?.(
        PLUGIN,
        `${result ? '' : 'the cluster has not been read yet, and '}the name falls through`,
      );
      return result === DOUBTFUL ? withholdDenial(next(query, trail), PLUGIN) : next(query, trail);
    }
    if (!result) return this.#notSynced(trail);
    trail.dependOnConfiguration();
    const [first] = result.answer;
    if (!first) {
      if (result.exists) trail.explain?.(PLUGIN, 'the name exists, but has no records of this type');
      return deny(result, this.authorityOf(zone), trail);
    }
    if (first.type === RecordType.CNAME && query.type !== RecordType.CNAME)
      return this.#follow([first], zone, query, trail);
    return makeReply(PLUGIN, {
      authoritative: true,
      answer: result.answer,
      additional: result.additional,
      truncated: result.truncated,
    });
  }

  #notSynced(trail: Trail): Reply {
    const reason = `the cluster has not been read yet; waiting for ${this.#catalog.store.awaited.join(', ')}`;
    trail.explain?.(PLUGIN, reason);
    return failure(PLUGIN, Rcode.SERVFAIL, ExtendedError.NOT_READY, reason);
  }

  /** As in CoreDNS, a chain that loops or breaks within the zone gives NODATA. */
  #follow(
    aliases: readonly ResourceRecord[],
    zone: LowerName,
    query: Query,
    trail: Trail,
  ): Reply | Promise<Reply> {
    const target = lowerCase(targetOf(aliases.at(-1) as ResourceRecord) as Name);
    if (aliases.length > MAX_ALIASES || aliases.some(({ name }) => name === target)) {
      trail.explain?.(PLUGIN, `the ExternalNames form a loop, or a chain of more than ${MAX_ALIASES}`);
      return this.authorityOf(zone).denial(true, trail);
    }
    trail.explain?.(PLUGIN, `following the alias to ${target}`);
    const isInZone = zone !== ROOT && closestZone(target, this.#catalog.options.zones) === zone;
    if (!isInZone) return this.#followOutside(aliases, target, query, trail);

    return andThen(this.#find(target, query.type, zone, trail), (result = MISSING) => {
      if (!result.exists) {
        return this.#fallsThrough(target)
          ? this.#followOutside(aliases, target, query, trail)
          : deny(result, this.authorityOf(zone), trail, true);
      }
      const answer = [...aliases, ...result.answer];
      if (result.answer[0]?.type === RecordType.CNAME) return this.#follow(answer, zone, query, trail);
      const authority = result.answer.length > 0 ? [] : [this.authorityOf(zone).soa(trail)];
      return makeReply(PLUGIN, { authoritative: true, answer, authority, truncated: result.truncated });
    });
  }

  /** Whatever becomes of the target, the Service's own record is given. */
  #followOutside(
    aliases: readonly ResourceRecord[],
    target: LowerName,
    query: Query,
    trail: Trail,
  ): Reply | Promise<Reply> {
    return andThen(trail.lookUp(askInstead(query, target)), ({ rcode, answer, truncated, error }) => {
      if (error !== undefined || (rcode !== Rcode.NOERROR && rcode !== Rcode.NXDOMAIN)) trail.doNotStore();
      return makeReply(PLUGIN, { authoritative: true, answer: [...aliases, ...answer], truncated });
    });
  }
}
