import { andThen } from '../../chain/and-then.ts';
import { askInstead, type Query } from '../../chain/query.ts';
import { failure, makeReply, type Reply } from '../../chain/reply.ts';
import type { Handler, Trail } from '../../chain/trail.ts';
import type { Confirmation } from '../../cluster/confirmation.ts';
import { ExtendedError, Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { closestZone, type LowerName, lowerCase, type Name, ROOT } from '../../wire/name.ts';
import { targetOf } from '../../wire/records.ts';
import { Authority } from './authority.ts';
import type { Catalog } from './catalog.ts';
import { describeSpan } from './explanations.ts';
import { type Doubt, type Finding, MISSING, missing, PLUGIN } from './finding.ts';
import { findRecords } from './records.ts';

/** More SRV records than 64 KiB can hold, so a reply that is cut here is truncated anyway. */
const MAX_SRV_RECORDS = 2400;
const MAX_ALIASES = 10;
/** A denial that the source could not be asked about in time. */
const UNCONFIRMED: Finding = missing();

/** Turns what the records say into replies: denials, falling through, and following an ExternalName. */
export class ZoneServer {
  readonly #catalog: Catalog;
  readonly #confirmation: Confirmation | undefined;
  readonly #authorities: ReadonlyMap<LowerName, Authority>;
  /** For unconfirmed denials, which are most of the replies to a flood. */
  readonly #briefAuthorities: ReadonlyMap<LowerName, Authority>;

  constructor(catalog: Catalog, confirmation: Confirmation | undefined) {
    const { store, options } = catalog;
    this.#catalog = catalog;
    this.#confirmation = confirmation;
    const authorities = (ttl: number): Map<LowerName, Authority> =>
      new Map(options.zones.map((zone) => [zone, new Authority(zone, ttl, store)]));
    this.#authorities = authorities(options.ttl);
    this.#briefAuthorities = authorities(Math.min(options.ttl, 1));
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
    const finding = this.#find(name, type, zone, trail);
    return finding instanceof Promise
      ? finding.then((settled) => this.#reply(settled, zone, query, trail, next))
      : this.#reply(finding, zone, query, trail, next);
  }

  #find(
    name: LowerName,
    type: number,
    zone: LowerName,
    trail: Trail,
  ): Finding | undefined | Promise<Finding> {
    const finding = findRecords(this.#catalog, { name, type, zone, reader: trail, limit: MAX_SRV_RECORDS });
    return finding?.doubt ? this.#confirm(finding.doubt, trail) : finding;
  }

  #confirm(doubt: Doubt, trail: Trail): Finding | Promise<Finding> {
    if (!this.#confirmation) return MISSING;
    trail.doNotStore();
    return andThen(
      this.#confirmation.confirm(doubt.service, doubt.lookIn, !trail.explain),
      ({ outcome, found }) => {
        const result = {
          found: 'has the name, which the watch had yet to deliver',
          absent: 'confirmed that the name does not exist',
          unconfirmed: 'could not be had in time, so the denial is unconfirmed and lasts 1 s',
        }[outcome];
        trail.explain?.(PLUGIN, `a fresh read of the Service's slices ${result}`);
        return outcome === 'found' ? doubt.answerWith(found) : outcome === 'absent' ? MISSING : UNCONFIRMED;
      },
    );
  }

  #fallsThrough(name: LowerName): boolean {
    return closestZone(name, this.#catalog.options.fallthrough) !== undefined;
  }

  #reply(
    finding: Finding | undefined,
    zone: LowerName,
    query: Query,
    trail: Trail,
    next: Handler,
  ): Reply | Promise<Reply> {
    if (!finding?.exists && this.#fallsThrough(query.name)) {
      trail.explain?.(
        PLUGIN,
        `${finding ? '' : 'the cluster has not been read yet, and '}the name falls through`,
      );
      return next(query, trail);
    }
    if (!finding) return this.#notSynced(trail);
    trail.dependOnConfiguration();
    const [first] = finding.answer;
    if (!first) {
      if (finding.exists) trail.explain?.(PLUGIN, 'the name exists, but has no records of this type');
      return this.#deny(finding, zone, trail);
    }
    if (first.type === RecordType.CNAME && query.type !== RecordType.CNAME)
      return this.#follow([first], zone, query, trail);
    return makeReply(PLUGIN, { authoritative: true, answer: finding.answer, additional: finding.additional });
  }

  #notSynced(trail: Trail): Reply {
    const reason = `the cluster has not been read yet; waiting for ${this.#catalog.store.awaited.join(', ')}`;
    trail.explain?.(PLUGIN, reason);
    return failure(PLUGIN, Rcode.SERVFAIL, ExtendedError.NOT_READY, reason);
  }

  #deny(finding: Finding, zone: LowerName, trail: Trail, nameExists: boolean = finding.exists): Reply {
    const authorities = finding === UNCONFIRMED ? this.#briefAuthorities : this.#authorities;
    return (authorities.get(zone) as Authority).denial(nameExists, trail);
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
      return this.#deny(MISSING, zone, trail, true);
    }
    trail.explain?.(PLUGIN, `following the alias to ${target}`);
    const isInZone = zone !== ROOT && closestZone(target, this.#catalog.options.zones) === zone;
    if (!isInZone) return this.#followOutside(aliases, target, query, trail);

    return andThen(this.#find(target, query.type, zone, trail), (finding = MISSING) => {
      if (!finding.exists) {
        return this.#fallsThrough(target)
          ? this.#followOutside(aliases, target, query, trail)
          : this.#deny(finding, zone, trail, true);
      }
      const answer = [...aliases, ...finding.answer];
      if (finding.answer[0]?.type === RecordType.CNAME) return this.#follow(answer, zone, query, trail);
      const authority = finding.answer.length > 0 ? [] : [this.authorityOf(zone).soa(trail)];
      return makeReply(PLUGIN, { authoritative: true, answer, authority });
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
