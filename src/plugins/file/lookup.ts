import type { Query } from '../../chain/query.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord, Sections } from '../../wire/message.ts';
import { isWithin, type LowerName, labelsOf, lowerCase, type Name, nameFromLabels } from '../../wire/name.ts';
import { makeRecord, nameData, targetOf } from '../../wire/records.ts';
import { type Location, locate } from './locate.ts';
import { hasType, type Node, recordSet, type Zone } from './zone.ts';

const MAX_ALIASES = 16;
const TYPES_WITH_HOSTS: readonly number[] = [RecordType.NS, RecordType.MX, RecordType.SRV];
/** Asked for by type, these are answered at a name that has a CNAME, which is not followed. */
const TYPES_AT_ALIAS: readonly number[] = [
  RecordType.CNAME,
  RecordType.ANY,
  RecordType.RRSIG,
  RecordType.NSEC,
];

export interface Outcome extends Sections {
  readonly rcode: number;
  /** Completes "the zone …", for an operator. */
  readonly finding: string;
  readonly isReferral?: boolean;
  /** The answer ends in an alias for this name, which the zone has no data for. */
  readonly unresolved?: LowerName;
}

type Found = Extract<Location, { node: Node }>;

const lowerTarget = (record: ResourceRecord): LowerName => lowerCase(targetOf(record) as Name);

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

  at(name: LowerName, location: Location): Outcome {
    switch (location.kind) {
      case 'missing':
        this.#toProve.push(name, location.owner);
        return this.#denial(Rcode.NXDOMAIN, 'has neither the name nor a wildcard for it');
      case 'delegation':
        return this.#referral(location);
      case 'redirection':
        return this.#redirect(name, location);
      default:
        return this.#fromNode(name, location);
    }
  }

  #fromNode(name: LowerName, { kind, owner, node }: Found): Outcome {
    const isAlias = hasType(node, RecordType.CNAME) && !TYPES_AT_ALIAS.includes(this.#type);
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
      return this.#denial(Rcode.NOERROR, `has ${owner} but no record of this type there`);
    }
    this.#answer = this.#answer.concat(
      kind === 'wildcard' ? found.map((record) => ({ ...record, name })) : found,
    );
    if (isAlias) return this.#follow(lowerTarget(first));
    const authority =
      type === RecordType.NS && name === this.#zone.apex ? [] : this.#zone.nameServers(this.#signed);
    return {
      ...this.#outcome(Rcode.NOERROR, `answers from the records of ${owner}`, authority),
      additional: this.#addresses(found),
    };
  }

  #redirect(name: LowerName, { owner, node }: Found): Outcome {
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

  #follow(target: LowerName): Outcome {
    if (++this.#aliases > MAX_ALIASES) {
      return {
        rcode: Rcode.SERVFAIL,
        finding: `has aliases that loop or run over ${MAX_ALIASES} links`,
        answer: [],
        authority: [],
        additional: [],
      };
    }
    const location = isWithin(target, this.#zone.apex) ? locate(this.#zone, target, this.#type) : undefined;
    if (location && location.kind !== 'missing' && location.kind !== 'delegation')
      return this.at(target, location);
    // Even a name below our apex may be served by another zone or directive.
    const finding = `has an alias for ${target} which is looked up through the whole server`;
    return {
      ...this.#outcome(Rcode.NOERROR, finding, this.#zone.nameServers(this.#signed)),
      unresolved: target,
    };
  }

  #referral({ owner, node }: Found): Outcome {
    const servers = recordSet(node, RecordType.NS, false);
    const signers = this.#signed ? recordSet(node, RecordType.DS, true) : [];
    if (signers.length === 0) this.#toProve.push(owner);
    const outcome = this.#outcome(
      Rcode.NOERROR,
      `delegates ${owner} to other servers`,
      servers.concat(signers),
    );
    return { ...outcome, additional: this.#addresses(servers), isReferral: true };
  }

  #denial(rcode: number, finding: string): Outcome {
    return this.#outcome(rcode, finding, this.#zone.negativeSoa(this.#signed));
  }

  #outcome(rcode: number, finding: string, records: ResourceRecord[]): Outcome {
    const authority = this.#signed ? records.concat(this.#zone.proofs(...this.#toProve)) : records;
    return { rcode, finding, answer: this.#answer, authority, additional: [] };
  }

  /** Glue included, so this looks below zone cuts. */
  #addresses(records: readonly ResourceRecord[]): ResourceRecord[] {
    const hosts = new Set(records.filter(({ type }) => TYPES_WITH_HOSTS.includes(type)).map(lowerTarget));
    return [...hosts].flatMap((host) =>
      [RecordType.A, RecordType.AAAA].flatMap((type) => recordSet(this.#zone.node(host), type, this.#signed)),
    );
  }
}

/** ANY gets one RRset (RFC 8482 §4.1). */
function representativeType(node: Node): number {
  return (
    node.find(({ type }) => type !== RecordType.RRSIG && type !== RecordType.NSEC)?.type ?? RecordType.ANY
  );
}

/** The query's name must lie in the zone. */
export function lookUpInZone(zone: Zone, query: Query): Outcome {
  return new Lookup(zone, query).at(query.name, locate(zone, query.name, query.type));
}
