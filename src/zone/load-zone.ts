import { messageOf } from '../base/errors.ts';
import { FileProblems } from '../base/problems.ts';
import { FileError } from '../base/text-file.ts';
import { forEachInSlices, loadInSlices } from '../platform/slices.ts';
import { RecordClass, RecordType } from '../wire/constants.ts';
import type { ResourceRecord } from '../wire/message.ts';
import { isWithin, type LowerName, lowerCase, parentOf } from '../wire/name.ts';
import {
  type PlacedRecord,
  type ReadIncludedFile,
  readZoneFile,
  ZoneFileError,
} from '../wire/presentation/zone-file.ts';
import { canonicalKey, hasType, type NsecOwner, Zone, type ZoneNode } from './zone.ts';

/** Empty non-terminals count, and one record can bring over a hundred of them. */
const MAX_NAMES = 1_000_000;
/** Each query reads all the records of its name. */
const MAX_RECORDS_PER_NAME = 10_000;

/** RFC 4035 §2.5. */
const ALLOWED_BESIDE_CNAME: readonly number[] = [RecordType.RRSIG, RecordType.NSEC, RecordType.KEY];

/** Flaws that CoreDNS serves a zone with are problems here, not errors, so that the same files load. */
class ZoneBuilder {
  readonly problems = new FileProblems();
  readonly #apex: LowerName;
  readonly #nodes = new Map<LowerName, ResourceRecord[]>();
  #soa: ResourceRecord | undefined;

  constructor(apex: LowerName) {
    this.#apex = apex;
    this.#nodes.set(apex, []);
  }

  add({ record, path, line }: PlacedRecord): void {
    const name = lowerCase(record.name);
    const note = (problem: string): void => this.problems.add(`${path}:${line}: ${problem}`);
    if (record.type === RecordType.NSEC3 || record.type === RecordType.NSEC3PARAM) {
      throw new ZoneFileError(
        `${path}:${line}: NSEC3 is not supported, so the zone must be signed with NSEC`,
      );
    }
    if (record.class !== RecordClass.IN) {
      note('the record is not of class IN, so it is skipped');
    } else if (record.type !== RecordType.SOA) {
      if (!isWithin(name, this.#apex))
        note(`${name} is outside the zone ${this.#apex} and is served only as the target of an alias`);
      this.#insert(name, record);
    } else if (!this.#soa) {
      if (name !== this.#apex)
        note(`the SOA record is for ${name} but the file is served as the zone ${this.#apex}`);
      this.#soa = { ...record, name: this.#apex };
      this.#insert(this.#apex, this.#soa);
    } else if (record.data !== this.#soa.data) {
      // A saved transfer ends with a copy of the SOA, which is no flaw.
      note('a second SOA record is skipped');
    }
    if (this.#nodes.size > MAX_NAMES || (this.#nodes.get(name)?.length ?? 0) > MAX_RECORDS_PER_NAME) {
      const limits = `${MAX_NAMES} names, and ${MAX_RECORDS_PER_NAME} records at one name`;
      throw new ZoneFileError(`${path}:${line}: a zone may hold ${limits}`);
    }
  }

  async finish(path: string): Promise<Zone> {
    if (!this.#soa) throw new ZoneFileError(`${path} has no SOA record for the zone ${this.#apex}`);
    const nsecOwners: NsecOwner[] = [];
    await forEachInSlices(this.#nodes, ([name, records]) => {
      const node = withoutDuplicates(records);
      this.#nodes.set(name, node);
      if (hasType(node, RecordType.NSEC)) nsecOwners.push({ key: canonicalKey(name), node });
      if (isCrowdedAlias(node))
        this.problems.add(`${path}: ${name} has a CNAME, which hides its other records`);
    });
    nsecOwners.sort((left, right) => (left.key < right.key ? -1 : 1));
    return new Zone(this.#soa, this.#nodes, nsecOwners);
  }

  #insert(name: LowerName, record: ResourceRecord): void {
    const owned = name === record.name ? record : { ...record, name };
    const node = this.#nodes.get(name);
    if (node) node.push(owned);
    else this.#nodes.set(name, [owned]);
    for (let above = name; above !== this.#apex && isWithin(above, this.#apex); ) {
      above = parentOf(above);
      if (this.#nodes.has(above)) return;
      this.#nodes.set(above, []);
    }
  }
}

function withoutDuplicates(records: ResourceRecord[]): ResourceRecord[] {
  if (records.length < 2) return records;
  return [...new Map(records.map((record) => [`${record.type} ${record.data}`, record])).values()];
}

function isCrowdedAlias(node: ZoneNode): boolean {
  return (
    hasType(node, RecordType.CNAME) &&
    node.filter(({ type }) => !ALLOWED_BESIDE_CNAME.includes(type)).length > 1
  );
}

/** @throws FileError if `path` cannot be read, or ZoneFileError. */
export async function loadZone(
  path: string,
  apex: LowerName,
  read: ReadIncludedFile,
): Promise<{ zone: Zone; problems: string[] }> {
  const builder = new ZoneBuilder(apex);
  try {
    await loadInSlices(
      readZoneFile(path, apex, read, (problem) => builder.problems.add(problem)),
      (placed) => builder.add(placed),
    );
  } catch (error) {
    throw error instanceof FileError || error instanceof ZoneFileError
      ? error
      : new FileError(path, messageOf(error));
  }
  const zone = await builder.finish(path);
  return { zone, problems: builder.problems.list(path) };
}
