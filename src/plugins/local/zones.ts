import type { Address } from '../../base/address.ts';
import type { Query } from '../../chain/query.ts';
import { makeReply, type Reply } from '../../chain/reply.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { closestZone, isWithin, type LowerName, toName } from '../../wire/name.ts';
import { addressRecord, makeRecord, nameData, soaData } from '../../wire/records.ts';

const TTL = 604_800;
const LOCALHOST = toName('localhost');
const LOOPBACK_POINTER = toName('1.0.0.127.in-addr.arpa');
const ZONES = [LOCALHOST, ...['0', '127', '255'].map((octet) => toName(`${octet}.in-addr.arpa`))];
const LOOPBACK_ADDRESSES = ['\x7f\0\0\x01', '\x01'.padStart(16, '\0')] as Address[];
const SOA_DATA = soaData({
  primary: LOCALHOST,
  mailbox: toName('root.localhost'),
  serial: 1,
  refresh: 0,
  retry: 0,
  expire: 0,
  minimum: TTL,
});

const soaOf = (zone: LowerName): ResourceRecord => makeRecord(zone, RecordType.SOA, TTL, SOA_DATA);
const loopbackRecords = (name: LowerName): ResourceRecord[] =>
  LOOPBACK_ADDRESSES.map((address) => addressRecord(name, TTL, address));

/** What a search path makes of `localhost`. */
export function isSearchedLocalhost(name: LowerName): boolean {
  return name !== LOCALHOST && name.startsWith(LOCALHOST);
}

/** Undefined if the name does not exist. */
function recordsAt(name: LowerName, zone: LowerName): ResourceRecord[] | undefined {
  const records = zone === LOCALHOST ? loopbackRecords(name) : [];
  if (name === zone) records.push(soaOf(zone), makeRecord(zone, RecordType.NS, TTL, nameData(LOCALHOST)));
  if (name === LOOPBACK_POINTER) records.push(makeRecord(name, RecordType.PTR, TTL, nameData(LOCALHOST)));
  return records.length > 0 || isWithin(LOOPBACK_POINTER, name) ? records : undefined;
}

/** Undefined for a name that is not local. */
export function answerLocally({ name, type }: Query, answersPrefix: boolean): Reply | undefined {
  const searched = answersPrefix && isSearchedLocalhost(name);
  const zone = searched ? name : closestZone(name, ZONES);
  if (zone === undefined) return undefined;
  const records = searched ? loopbackRecords(name) : recordsAt(name, zone);
  const answer = records?.filter((record) => record.type === type) ?? [];
  if (answer.length > 0) return makeReply('local', { authoritative: true, answer });
  // Without AA or RA, glibc and Go would take a denial for a lame server's and report a failure.
  const rcode = records ? Rcode.NOERROR : Rcode.NXDOMAIN;
  return makeReply('local', {
    rcode,
    authoritative: true,
    authority: [soaOf(zone === LOCALHOST ? name : zone)],
  });
}
