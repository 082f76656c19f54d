import { utf8Bytes } from '../../base/bytes.ts';
import { andThen } from '../../chain/maybe-async.ts';
import type { Query } from '../../chain/query.ts';
import { failure, makeReply, type Reply } from '../../chain/reply.ts';
import type { Handler, Trail } from '../../chain/trail.ts';
import { Authority } from '../../cluster/names/authority.ts';
import { inZone } from '../../cluster/names/name-parts.ts';
import { ExtendedError, Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { closestZone, isWithin, type LowerName } from '../../wire/name.ts';
import { addressRecord, isAddressType, makeRecord, nameData, textData } from '../../wire/records.ts';
import type { Aliases, Resolved } from './aliases.ts';
import { type GatewayOptions, PLUGIN } from './options.ts';
import type { Ownership, Records } from './ownership.ts';

/** Those of the original plugin, whatever `ttl` says. */
const ZONE_TTL = 60;
const SERIAL = { serial: 12_345 };
const MAX_ALIASES = 16;

const NO_TRANSFER = failure(
  PLUGIN,
  Rcode.REFUSED,
  ExtendedError.PROHIBITED,
  'this zone cannot be transferred',
);

const positive = (answer: readonly ResourceRecord[], additional?: readonly ResourceRecord[]): Reply =>
  makeReply(PLUGIN, { authoritative: true, answer, ...(additional && { additional }) });

/** Turns what objects claim into replies. */
export class GatewayZones {
  readonly #ownership: Ownership;
  readonly #aliases: Aliases;
  readonly #options: GatewayOptions;
  readonly #reserved: readonly LowerName[];
  readonly #authorities: ReadonlyMap<LowerName, Authority>;

  /** No name in a `reserved` zone is ever answered here. */
  constructor(
    ownership: Ownership,
    aliases: Aliases,
    options: GatewayOptions,
    reserved: readonly LowerName[],
  ) {
    const { apex, zones } = options;
    const identity = { plugin: PLUGIN, primary: apex, mailbox: `hostmaster.${apex}` };
    this.#ownership = ownership;
    this.#aliases = aliases;
    this.#options = options;
    this.#reserved = reserved;
    this.#authorities = new Map(zones.map((zone) => [zone, new Authority(zone, ZONE_TTL, SERIAL, identity)]));
  }

  answer(query: Query, trail: Trail, next: Handler): Reply | Promise<Reply> {
    const { name, type } = query;
    const zone = closestZone(name, this.#options.zones);
    if (zone === undefined || closestZone(name, this.#reserved) !== undefined) return next(query, trail);
    const records = this.#ownership.recordsOf(name, zone, trail);
    const hasAddresses = records !== undefined && records.addresses.length + records.aliases.length > 0;
    if (hasAddresses && isAddressType(type)) return this.#addresses(records, zone, query, trail, next);
    if (type === RecordType.TXT && records?.texts.length) {
      const { ttl } = this.#options;
      return positive(records.texts.map((text) => makeRecord(name, type, ttl, textData([utf8Bytes(text)]))));
    }
    const awaited = records ? [] : this.#ownership.awaited(trail);
    if (awaited.length > 0) trail.explain?.(PLUGIN, `${awaited.join(', ')} have not been read yet`);
    if (closestZone(name, this.#options.fallthrough) === undefined)
      return this.#rest(records !== undefined, awaited, zone, query, trail);
    if (!records) {
      trail.explain?.(PLUGIN, 'no object has the name, so it falls through');
      return next(query, trail);
    }
    trail.explain?.(PLUGIN, 'this type is not overridden, so it falls through');
    return andThen(next(query, trail), (reply) =>
      // A resolver would take the outside's NXDOMAIN to deny the addresses too (RFC 8020).
      reply.rcode === Rcode.NXDOMAIN && reply.answer.length === 0 ? this.#deny(true, zone, trail) : reply,
    );
  }

  /** For a name without records of the type, which does not fall through. */
  #rest(isClaimed: boolean, awaited: readonly string[], zone: LowerName, query: Query, trail: Trail): Reply {
    const { name, type } = query;
    const { apex, secondary } = this.#options;
    const servers = [apex, ...(secondary ? [secondary] : [])].map((labels) => inZone(labels, zone));
    if (type === RecordType.AXFR || type === RecordType.IXFR) return NO_TRANSFER;
    if (name === zone && type === RecordType.SOA)
      return positive([(this.#authorities.get(zone) as Authority).soa()]);
    if (name === zone && type === RecordType.NS) {
      const glue = servers.flatMap((server) =>
        (this.#ownership.recordsOf(server, zone, trail)?.addresses ?? []).map((address) =>
          addressRecord(server, ZONE_TTL, address),
        ),
      );
      return positive(
        servers.map((server) => makeRecord(zone, type, ZONE_TTL, nameData(server))),
        glue,
      );
    }
    if (awaited.length > 0)
      return failure(
        PLUGIN,
        Rcode.SERVFAIL,
        ExtendedError.NOT_READY,
        `${awaited.join(', ')} have not been read yet`,
      );
    const exists =
      isClaimed ||
      servers.some((server) => isWithin(server, name)) ||
      this.#ownership.hasBelow(name, zone, trail);
    if (!exists) trail.viewer?.mightHide();
    if (!exists) trail.explain?.(PLUGIN, 'no object has the name');
    return this.#deny(exists, zone, trail);
  }

  #deny(nameExists: boolean, zone: LowerName, trail: Trail): Reply {
    return (this.#authorities.get(zone) as Authority).denial(nameExists, trail);
  }

  /** An alias gives its addresses and no CNAME, which would hide the name's other records. */
  #addresses(
    { addresses, aliases }: Records,
    zone: LowerName,
    query: Query,
    trail: Trail,
    next: Handler,
  ): Reply | Promise<Reply> {
    const reply = (parts: readonly Resolved[]): Reply => {
      const found = parts.filter((part) => part !== undefined);
      const size = query.type === RecordType.A ? 4 : 16;
      const all = new Set([...addresses, ...found.flatMap((part) => part.addresses)]);
      const ttl = Math.min(this.#options.ttl, ...found.map((part) => part.ttl));
      const answer = [...all]
        .filter(({ length }) => length === size)
        .sort()
        .map((address) => addressRecord(query.name, ttl, address));
      if (found.length < parts.length) trail.doNotStore();
      if (answer.length > 0) return positive(answer);
      if (found.length === parts.length) return this.#deny(true, zone, trail);
      const reason = `cannot resolve ${aliases[parts.indexOf(undefined)]}`;
      return failure(PLUGIN, Rcode.SERVFAIL, ExtendedError.NO_REACHABLE_AUTHORITY, reason);
    };
    const parts = aliases.slice(0, MAX_ALIASES).map((alias) => {
      const part = this.#aliases.resolve(alias, query, trail, next);
      // If a later lookup throws, nobody waits for this one.
      if (part instanceof Promise) part.catch(() => {});
      return part;
    });
    return parts.some((part) => part instanceof Promise)
      ? Promise.all(parts).then(reply)
      : reply(parts as Resolved[]);
  }
}
