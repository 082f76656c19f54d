import { RecordType } from '../wire/constants.ts';
import type { ResourceRecord } from '../wire/message.ts';
import { isWithin, type LowerName, labelsOf } from '../wire/name.ts';
import { readSoa, typeCovered, withTtl } from '../wire/records.ts';

/** The records of one name. An empty non-terminal has none. */
export type ZoneNode = readonly ResourceRecord[];

export interface NsecOwner {
  readonly key: string;
  readonly node: ZoneNode;
}

/** Keys compare as their names do in the canonical order of RFC 4034 §6.1. */
export function canonicalKey(name: LowerName): string {
  return labelsOf(name)
    .reverse()
    .map((label) => `${label.replaceAll('\0', '\0\x01')}\0\0`)
    .join('');
}

export function hasType(node: ZoneNode, type: number): boolean {
  return node.some((record) => record.type === type);
}

/** One RRset, followed by its signatures if they are wanted. */
export function recordSet(node: ZoneNode | undefined, type: number, signed: boolean): ResourceRecord[] {
  const records = node?.filter((record) => record.type === type) ?? [];
  if (!signed || !node || records.length === 0 || type === RecordType.RRSIG) return records;
  return records.concat(
    node.filter((record) => record.type === RecordType.RRSIG && typeCovered(record) === type),
  );
}

/** One version of a zone. It never changes, so a transfer under way is not disturbed by a reload. */
export class Zone {
  readonly apex: LowerName;
  readonly soa: ResourceRecord;
  readonly serial: number;
  readonly isSigned: boolean;
  readonly #negativeTtl: number;
  readonly #nodes: ReadonlyMap<LowerName, ZoneNode>;
  readonly #nsecOwners: readonly NsecOwner[];

  /**
   * `nodes` holds every name between the apex and each owner, and may hold names outside the zone for
   * aliases to lead to. `nsecOwners` is sorted.
   */
  constructor(
    soa: ResourceRecord,
    nodes: ReadonlyMap<LowerName, ZoneNode>,
    nsecOwners: readonly NsecOwner[],
  ) {
    const { serial, minimum } = readSoa(soa.data);
    this.apex = soa.name as LowerName;
    this.soa = soa;
    this.serial = serial;
    this.isSigned = nsecOwners.length > 0;
    this.#negativeTtl = Math.min(soa.ttl, minimum);
    this.#nodes = nodes;
    this.#nsecOwners = nsecOwners;
  }

  node(name: LowerName): ZoneNode | undefined {
    return this.#nodes.get(name);
  }

  nameServers(signed: boolean): ResourceRecord[] {
    return recordSet(this.node(this.apex), RecordType.NS, signed);
  }

  /** The SOA as a denial carries it (RFC 2308 §3). */
  negativeSoa(signed: boolean): ResourceRecord[] {
    return recordSet(this.node(this.apex), RecordType.SOA, signed).map((record) =>
      withTtl(record, this.#negativeTtl),
    );
  }

  /** The signed NSEC records that match or cover `names`, each once. None in an unsigned zone. */
  proofs(...names: LowerName[]): ResourceRecord[] {
    if (!this.isSigned) return [];
    const nodes = new Set(names.map((name) => this.#nsecOwnerAtOrBefore(canonicalKey(name))));
    return [...nodes].flatMap((node) => recordSet(node, RecordType.NSEC, true));
  }

  *recordsButSoa(): Generator<ResourceRecord> {
    for (const [name, node] of this.#nodes) {
      if (isWithin(name, this.apex)) yield* node.filter((record) => record.type !== RecordType.SOA);
    }
  }

  #nsecOwnerAtOrBefore(key: string): ZoneNode | undefined {
    let [low, high] = [0, this.#nsecOwners.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#nsecOwners[middle] as NsecOwner).key <= key) low = middle + 1;
      else high = middle;
    }
    return this.#nsecOwners[low - 1]?.node;
  }
}
