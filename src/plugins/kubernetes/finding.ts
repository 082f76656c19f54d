import type { Address } from '../../base/address.ts';
import type { Finder } from '../../cluster/confirmation.ts';
import type { ObjectName } from '../../cluster/objects.ts';
import type { Member } from '../../cluster/store/endpoint-index.ts';
import { NONE } from '../../cluster/untrusted.ts';
import type { Reader } from '../../cluster/view.ts';
import { MAX_NAME_SIZE, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import type { LowerName } from '../../wire/name.ts';
import { makeRecord } from '../../wire/records.ts';

export const PLUGIN = 'kubernetes';

/** One question to the cluster's records. */
export interface Search {
  readonly name: LowerName;
  readonly type: number;
  readonly zone: LowerName;
  readonly reader: Reader;
  /** Records beyond this many need not be made. */
  readonly limit: number;
}

/** A missing name that a pod could have taken since the store last heard. */
export interface Doubt {
  readonly service: ObjectName;
  readonly lookIn: Finder<Member>;
  answerWith(members: readonly Member[]): Finding;
}

export interface Finding {
  readonly exists: boolean;
  readonly answer: readonly ResourceRecord[];
  readonly additional: readonly ResourceRecord[];
  readonly doubt: Doubt | undefined;
}

export function found(
  answer: readonly ResourceRecord[],
  additional: readonly ResourceRecord[] = NONE,
): Finding {
  return { exists: true, answer, additional, doubt: undefined };
}

export function missing(doubt?: Doubt): Finding {
  return { exists: false, answer: NONE, additional: NONE, doubt };
}

export const NO_DATA: Finding = found(NONE);
export const MISSING: Finding = missing();

/** The A or AAAA records, whichever was asked for. For any other type the name merely exists. */
export function foundAddresses({ name, type }: Search, addresses: Iterable<Address>, ttl: number): Finding {
  const size = type === RecordType.A ? 4 : type === RecordType.AAAA ? 16 : 0;
  const answer: ResourceRecord[] = [];
  for (const address of addresses)
    if (address.length === size) answer.push(makeRecord(name, type, ttl, address));
  return found(answer);
}

/** A set of records has one TTL, so one endpoint in grace shortens it for all. */
export function ttlOf(members: readonly Member[], ttl: number): number {
  return members.some(({ listing }) => listing.inGrace) ? Math.min(ttl, 1) : ttl;
}

/** Three labels of 63 under a long cluster domain can be too much. */
export function fitsOnWire(name: LowerName): boolean {
  return name.length < MAX_NAME_SIZE;
}
