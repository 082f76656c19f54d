import type { Address } from '../../base/address.ts';
import type { Configure } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import { makeReply, type Reply } from '../../chain/reply.ts';
import { allAsOne, ignoreOptions, leadingArgs, onlyArg, readChoice } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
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

export const configure: Configure = (directives) => {
  const directive = allAsOne(directives);
  leadingArgs(directive, 0, 0, 'local');
  const isKnown = ({ name }: Directive): boolean => name === 'localhost_prefix';
  ignoreOptions({ ...directive, options: directive.options.filter((line) => !isKnown(line)) });
  const answersPrefix =
    directive.options
      .filter(isKnown)
      .map((line) => readChoice(line, onlyArg(line, 'localhost_prefix on|off'), ['on', 'off']))
      .at(-1) !== 'off';
  return (host) => {
    const searched = host.metrics
      .counter({ name: 'coredns_local_localhost_requests_total', help: 'Queries for localhost.<domain>.' })
      .with();
    const countSearched = (): void => void searched.value++;
    host.use((next) => (query, trail) => {
      const reply = answerLocally(query, answersPrefix);
      if (!reply) return next(query, trail);
      trail.dependOnConfiguration();
      trail.explain?.('local', 'the name belongs to the asker itself, so nothing else is consulted');
      if (isSearchedLocalhost(query.name) || query.name.endsWith('.localhost.')) trail.observe(countSearched);
      return reply;
    });
  };
};
