import type { Address } from '../../base/address.ts';
import { NONE } from '../../base/json-fields.ts';
import { MAX_NAME_SIZE, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import { makeRecord } from '../../wire/records.ts';
import { RECORD_FIELDS_SIZE } from '../../wire/writer.ts';
import type { EndpointSelection } from '../store/selection.ts';
import type { DependencyTracker, UnconfirmedName } from '../view.ts';

export const PLUGIN = 'kubernetes';

/** One question to the cluster's records. */
export interface Search {
  readonly name: LowerName;
  readonly type: number;
  readonly zone: LowerName;
  readonly reader: DependencyTracker;
  /** Records beyond this many octets need not be made. */
  readonly room: number;
}

export interface LookupResult {
  readonly exists: boolean;
  readonly answer: readonly ResourceRecord[];
  readonly additional: readonly ResourceRecord[];
  /** There are more records than there is room for. */
  readonly truncated: boolean;
  readonly unconfirmed: PendingDenial | undefined;
}

interface PendingDenial extends UnconfirmedName {
  answerWith(members: EndpointSelection): LookupResult;
}

/** A record's size without its data, if its name is compressed. */
export const RECORD_HEAD_SIZE: number = 2 + RECORD_FIELDS_SIZE;

export function found(
  answer: readonly ResourceRecord[],
  additional: readonly ResourceRecord[] = NONE,
  truncated = false,
): LookupResult {
  return { exists: true, answer, additional, truncated, unconfirmed: undefined };
}

export function missing(unconfirmed?: PendingDenial): LookupResult {
  return { exists: false, answer: NONE, additional: NONE, truncated: false, unconfirmed };
}

export const NO_DATA: LookupResult = found(NONE);
export const MISSING: LookupResult = missing();

/** Zero for a type that holds no address. */
export function addressSizeOf(type: number): number {
  return type === RecordType.A ? 4 : type === RecordType.AAAA ? 16 : 0;
}

/** The A or AAAA records, whichever was asked for, each once. For any other type the name merely exists. */
export function foundAddresses(
  { name, type, room }: Search,
  addresses: Iterable<Address>,
  ttl: number,
): LookupResult {
  const size = addressSizeOf(type);
  const seen = new Set<Address>();
  const answer: ResourceRecord[] = [];
  for (const address of addresses) {
    if (address.length !== size || seen.add(address).size === answer.length) continue;
    if (answer.length * (RECORD_HEAD_SIZE + size) > room) return found(answer, NONE, true);
    answer.push(makeRecord(name, type, ttl, address));
  }
  return found(answer);
}

/** A set of records has one TTL, so one endpoint in grace shortens it for all. */
export function ttlOf(members: Pick<EndpointSelection, 'some'>, ttl: number): number {
  return members.some(({ listing }) => listing.inGrace) ? Math.min(ttl, 1) : ttl;
}

/** Three labels of 63 under a long cluster domain can be too much. */
export function fitsOnWire(name: LowerName): boolean {
  return name.length < MAX_NAME_SIZE;
}
