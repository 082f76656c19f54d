import { formatAddress } from '../../base/address.ts';
import { asString, type Value } from '../../lang/expression/values.ts';
import { Struct, type StructMember, structOf } from '../../lang/template/data.ts';
import { Flag } from '../../wire/constants.ts';
import type { Edns, ResourceRecord } from '../../wire/message.ts';
import { classNames, typeNames } from '../../wire/mnemonics.ts';
import type { Match } from './match.ts';

const FIELDS: ReadonlyMap<string, (match: Match) => Value> = new Map(
  Object.entries<(match: Match) => Value>({
    Name: ({ query }) => query.name,
    Zone: ({ zone }) => zone,
    Class: (match) => classNames.format(match.class),
    Type: (match) => typeNames.format(match.type),
    Regex: ({ pattern }) => pattern?.source ?? '.*',
    Match: ({ groups }) => groups,
    Var: ({ variables }) => variables,
    Remote: ({ trail }) => formatAddress(trail.client().address),
    Question: question,
    Message: message,
  }),
);

/** What `.` is in a record's template. */
export function templateData(match: Match): Struct {
  let groups: Value | undefined;
  return new Struct((name) => {
    if (name === 'Group') return () => (groups ??= groupsByName(match));
    if (name === 'Meta') return (label) => match.trail.label(asString(label)) ?? '';
    const read = FIELDS.get(name);
    return read && (() => read(match));
  });
}

function groupsByName({ pattern, groups }: Match): Value {
  const byName = new Map<string, Value>();
  for (const [number, group] of groups.entries()) byName.set(String(number), group);
  for (const [name, number] of pattern?.groupNumbers ?? []) byName.set(name, groups[number] ?? '');
  return byName;
}

function question({ query }: Match): Struct {
  return structOf({
    Name: () => query.name,
    Qtype: () => BigInt(query.type),
    Qclass: () => BigInt(query.class),
  });
}

function record({ name, type, class: recordClass, ttl }: ResourceRecord): Struct {
  const header = (): Struct =>
    structOf({
      Name: () => name,
      Rrtype: () => BigInt(type),
      Class: () => BigInt(recordClass),
      Ttl: () => BigInt(ttl),
    });
  return structOf({ Hdr: header, Header: header });
}

function optRecord({ udpSize, dnssecOk, version, options }: Edns): Struct {
  return structOf({
    UDPSize: () => BigInt(udpSize),
    Do: () => dnssecOk,
    Version: () => BigInt(version),
    Option: () => options.map(({ code }) => structOf({ Option: () => BigInt(code) })),
  });
}

/** The header's fields carry the names that Go's DNS library gives them. */
function message(match: Match): Struct {
  const { query, trail } = match;
  const flag =
    (bit: number): StructMember =>
    () =>
      (trail.client().request.flags & bit) !== 0;
  const header = {
    Id: () => BigInt(trail.client().request.id),
    Opcode: () => BigInt(trail.client().request.opcode),
    Rcode: () => BigInt(trail.client().request.rcode),
    Response: flag(Flag.QR),
    Authoritative: flag(Flag.AA),
    Truncated: flag(Flag.TC),
    RecursionAvailable: flag(Flag.RA),
    RecursionDesired: () => query.recursionDesired,
    AuthenticatedData: () => query.authenticData,
    CheckingDisabled: () => query.checkingDisabled,
  } satisfies Record<string, StructMember>;
  return structOf({
    ...header,
    MsgHdr: () => structOf(header),
    Question: () => [question(match)],
    Len: () => BigInt(trail.client().requestSize),
    Answer: () => trail.client().request.answer.map(record),
    Ns: () => trail.client().request.authority.map(record),
    Extra: () => {
      const { additional, edns } = trail.client().request;
      return [...additional.map(record), ...(edns ? [optRecord(edns)] : [])];
    },
    IsEdns0: () => {
      const { edns } = trail.client().request;
      return edns ? optRecord(edns) : null;
    },
  });
}
