import { type ByteString, joinBytes, sliceBytes } from '../../base/bytes.ts';
import { editRecords } from '../../chain/edit-records.ts';
import { RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { lowerCase, type Name, parseName } from '../../wire/name.ts';
import { firstNameOffset, nameData, readDataName } from '../../wire/records.ts';
import type { Substitution } from './matching.ts';
import type { ReplyStep } from './rule.ts';

const { CNAME, DNAME, MX, NAPTR, NS, PTR, SOA, SRV } = RecordType;
const TYPES_WITH_VALUE: ReadonlySet<number> = new Set([CNAME, DNAME, MX, NAPTR, NS, PTR, SOA, SRV]);

export function eachRecord(change: (record: ResourceRecord) => ResourceRecord): ReplyStep {
  return (reply, _asked, trail) => editRecords(reply, trail, change);
}

export function renameOwners(substitute: Substitution): ReplyStep {
  return eachRecord((record) => {
    const name = renamed(record.name, substitute);
    return name ? { ...record, name } : record;
  });
}

/** Changes the name that a record points at; in an SOA, its primary server. */
export function renameValues(substitute: Substitution): ReplyStep {
  return eachRecord((record) => {
    const start = TYPES_WITH_VALUE.has(record.type) ? firstNameOffset(record) : undefined;
    if (start === undefined) return record;
    const { name, end } = readDataName(record.data, start);
    const value = renamed(name, substitute);
    return value ? { ...record, data: splice(record.data, start, end, nameData(value)) } : record;
  });
}

function splice(data: ByteString, start: number, end: number, middle: ByteString): ByteString {
  return joinBytes(sliceBytes(data, 0, start), middle, sliceBytes(data, end));
}

/** Undefined if the name stays, which it also does if the result could not be sent. */
export function renamed(name: Name, substitute: Substitution): Name | undefined {
  const lower = lowerCase(name);
  const text = substitute(lower);
  return text === undefined || text === lower ? undefined : parseName(text);
}
