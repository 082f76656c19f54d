import type { Query } from '../chain/query.ts';
import { Rcode, RecordType } from '../wire/constants.ts';
import type { ResourceRecord, Sections } from '../wire/message.ts';
import { isWithin, type LowerName, labelsOf, lowerCase, type Name, nameFromLabels } from '../wire/name.ts';
import { makeRecord, nameData, readDataName, targetOf } from '../wire/records.ts';
import { type Location, locate } from './locate.ts';
import { hasType, recordSet, type Zone, type ZoneNode } from './zone.ts';

const MAX_ALIASES = 16;
const TYPES_WITH_HOSTS: readonly number[] = [RecordType.NS, RecordType.MX, RecordType.SRV];
const SERVICE_BINDINGS: readonly number[] = [RecordType.SVCB, RecordType.HTTPS];
const PRIORITY_SIZE = 2;
/** Every zone has these at its apex, and a CNAME there does not hide them. */
const APEX_TYPES: readonly number[] = [RecordType.SOA, RecordType.NS];
/** Asked for by type, these are answered at a name that has a CNAME, which is not followed. */
const TYPES_AT_ALIAS: readonly number[] = [
  RecordType.CNAME,
  RecordType.ANY,
  RecordType.RRSIG,
  RecordType.NSEC,
];

export interface ZoneAnswer extends Sections {
  readonly rcode: number;
  /** Completes "the zone …", for an operator. */
  readonly finding: string;
  readonly isReferral?: boolean;
  /** The file says nothing about the name itself, though it may be the apex or have names below it. */
  readonly isUnlisted?: boolean;
  /** The owner of the wildcard that covers the name as asked. */
  readonly wildcard?: LowerName;
  /** The answer ends in an alias for this name, which the zone has no data for. */
  readonly unresolved?: LowerName;
}

type Found = Extract<Location, { node: ZoneNode }>;

const lowerTarget = (record: ResourceRecord): LowerName => lowerCase(targetOf(record) as Name);

const isListed = (zone: Zone, owner: LowerName, node: ZoneNode): boolean =>
  owner === zone.apex ? node.some(({ type }) => !APEX_TYPES.includes(type)) : node.length > 0;

function hostsOf(record: ResourceRecord): LowerName[] {
  if (TYPES_WITH_HOSTS.includes(record.type)) return [lowerTarget(record)];
  if (!SERVICE_BINDINGS.includes(record.type)) return [];
  try {
    return [lowerCase(readDataName(record.data, PRIORITY_SIZE).name)];
  } catch {
    // The codec passes these types on unchecked.
    return [];
  }
}

/** What the zone has for the hosts that `records` name. Glue included, so this looks below zone cuts. */
export function addressesFor(
  zone: Zone,
  records: readonly ResourceRecord[],
  signed: boolean,
): ResourceRecord[] {
  const hosts = new Set(records.flatMap(hostsOf));
  return [...hosts]
    .filter((host) => isWithin(host, zone.apex))
    .flatMap((host) =>
      [RecordType.A, RecordType.AAAA].flatMap((type) => recordSet(zone.node(host), type, signed)),
    );
}

/** One query's way through one zone, along any aliases in it. */
class Lookup {
  readonly #zone: Zone;
  readonly #type: number;
  readonly #signed: boolean;
  #answer: ResourceRecord[] = [];
  /** Names whose existence or types a validator needs proof of (RFC 4035 §3.1.3). */
  readonly #toProve: LowerName[] = [];
  #aliases = 0;

  constructor(zone: Zone, query: Query) {
    this.#zone = zone;
    this.#type = query.type;
    this.#signed = query.dnssecOk;
  }

  at(name: LowerName, location: Location): ZoneAnswer {
    switch (location.kind) {
      case 'missing':
        this.#toProve.push(name, location.owner);
        return {
          ...this.#denial(Rcode.NXDOMAIN, 'has neither the name nor a wildcard for it'),
          isUnlisted: true,
        };
      case 'delegation':
        return this.#referral(location);
      case 'redirection':
        return this.#redirect(name, location);
      default:
        return this.#fromNode(name, location);
    }
  }

  #fromNode(name: LowerName, { kind, owner, node }: Found): ZoneAnswer {
    const asksForApex = owner === this.#zone.apex && APEX_TYPES.includes(this.#type);
    const isAlias = hasType(node, RecordType.CNAME) && !TYPES_AT_ALIAS.includes(this.#type) && !asksForApex;
    const type = isAlias
      ? RecordType.CNAME
      : this.#type === RecordType.ANY
        ? representativeType(node)
        : this.#type;
    const found = recordSet(node, type, this.#signed);
    const [first] = found;
    if (kind === 'wildcard') this.#toProve.push(name);
    if (!first) {
      this.#toProve.push(owner);
      return {
        ...this.#denial(Rcode.NOERROR, `has ${owner} but no record of this type there`),
        isUnlisted: kind === 'exact' && !asksForApex && !isListed(this.#zone, owner, node),
      };
    }
    this.#answer = this.#answer.concat(
      kind === 'wildcard' ? found.map((record) => ({ ...record, name })) : found,
    );
    if (isAlias) return this.#follow(lowerTarget(first));
    const authority = asksForApex && type === RecordType.NS ? [] : this.#zone.nameServers(this.#signed);
    return {
      ...this.#outcome(Rcode.NOERROR, `answers from the records of ${owner}`, authority),
      additional: addressesFor(this.#zone, found, this.#signed),
    };
  }

  #redirect(name: LowerName, { owner, node }: Found): ZoneAnswer {
    const records = recordSet(node, RecordType.DNAME, this.#signed);
    const dname = records[0] as ResourceRecord;
    if (!this.#answer.includes(dname)) this.#answer = this.#answer.concat(records);
    const labels = labelsOf(name);
    const target = nameFromLabels([
      ...labels.slice(0, labels.length - labelsOf(owner).length),
      ...labelsOf(lowerTarget(dname)),
    ]);
    if (target === undefined)
      return this.#outcome(Rcode.YXDOMAIN, `has a DNAME at ${owner} that makes the name too long`, []);
    this.#answer.push(makeRecord(name, RecordType.CNAME, dname.ttl, nameData(target)));
    if (this.#type !== RecordType.CNAME) return this.#follow(target as LowerName);
    return this.#outcome(Rcode.NOERROR, `has a DNAME at ${owner}`, this.#zone.nameServers(this.#signed));
  }

  #follow(target: LowerName): ZoneAnswer {
    if (++this.#aliases > MAX_ALIASES) {
      return {
        rcode: Rcode.SERVFAIL,
        finding: `has aliases that loop or run over ${MAX_ALIASES} links`,
        answer: [],
        authority: [],
        additional: [],
      };
    }
    const zone = this.#zone;
    const node = zone.node(target);
    const isOurs = !isWithin(target, zone.apex) || locate(zone, target, this.#type).kind === 'exact';
    // The target's NS records may be those of a zone that another directive serves.
    if (node && isOurs && this.#type !== RecordType.NS && isListed(zone, target, node))
      return this.#fromNode(target, { kind: 'exact', owner: target, node });
    // Even a name that a wildcard of ours covers may be served by another zone or directive.
    const finding = `has an alias for ${target} which is looked up through the whole server`;
    return {
      ...this.#outcome(Rcode.NOERROR, finding, this.#zone.nameServers(this.#signed)),
      unresolved: target,
    };
  }

  #referral({ owner, node }: Found): ZoneAnswer {
    const servers = recordSet(node, RecordType.NS, false);
    const signers = this.#signed ? recordSet(node, RecordType.DS, true) : [];
    if (signers.length === 0) this.#toProve.push(owner);
    const outcome = this.#outcome(
      Rcode.NOERROR,
      `delegates ${owner} to other servers`,
      servers.concat(signers),
    );
    return { ...outcome, additional: addressesFor(this.#zone, servers, this.#signed), isReferral: true };
  }

  #denial(rcode: number, finding: string): ZoneAnswer {
    return this.#outcome(rcode, finding, this.#zone.negativeSoa(this.#signed));
  }

  #outcome(rcode: number, finding: string, records: ResourceRecord[]): ZoneAnswer {
    const authority = this.#signed ? records.concat(this.#zone.proofs(...this.#toProve)) : records;
    return { rcode, finding, answer: this.#answer, authority, additional: [] };
  }
}

/** ANY gets one RRset (RFC 8482 §4.1). */
function representativeType(node: ZoneNode): number {
  return (
    node.find(({ type }) => type !== RecordType.RRSIG && type !== RecordType.NSEC)?.type ?? RecordType.ANY
  );
}

/** The query's name must lie in the zone. */
export function lookUpInZone(zone: Zone, query: Query): ZoneAnswer {
  const location = locate(zone, query.name, query.type);
  const outcome = new Lookup(zone, query).at(query.name, location);
  return location.kind === 'wildcard' ? { ...outcome, wildcard: location.owner } : outcome;
}
