import { Flag, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { rcodeNames, typeNames } from '../../wire/mnemonics.ts';
import { lowerCase } from '../../wire/name.ts';
import { formatData } from '../../wire/presentation/format.ts';
import { isAddressType } from '../../wire/records.ts';
import { type Heard, type Inquiry, isReply } from '../outside/ask.ts';

export const NO_REPLY = 'no reply';

/** What a client acts on in a reply. Records read `name TYPE data`, sorted, with no TTL and no serial. */
export interface Outline {
  readonly rcode: string;
  /** Why there was no reply. */
  readonly reason?: string;
  readonly flags: readonly string[];
  readonly answer: readonly string[];
  /** Only of a reply without an answer, where it makes the denial or the referral. */
  readonly authority: readonly string[];
  /** Only the addresses that come with SRV records. */
  readonly additional: readonly string[];
  /** The lowest of the answer, or else of the authority. */
  readonly ttl?: number;
}

const FIELDS = ['rcode', 'answer', 'authority', 'additional', 'flags'] as const;
export type Field = (typeof FIELDS)[number] | 'ttl';

const FLAGS = ['AA', 'RA', 'AD'] as const;
const { CNAME, DNAME, MX, NS, PTR, RRSIG, SOA, SRV } = RecordType;
const CASELESS_TYPES: ReadonlySet<number> = new Set([CNAME, DNAME, MX, NS, PTR, SOA, SRV]);
const SERIAL_WORD = 2;
/** The covered type and the algorithm. The rest changes whenever the zone is signed again. */
const LASTING_SIGNATURE_WORDS = 2;

function lineOf(record: ResourceRecord): string {
  let data = formatData(record);
  if (CASELESS_TYPES.has(record.type)) data = data.toLowerCase();
  if (record.type === SOA) data = data.split(' ').with(SERIAL_WORD, 'SERIAL').join(' ');
  if (record.type === RRSIG) data = data.split(' ', LASTING_SIGNATURE_WORDS).join(' ');
  return `${lowerCase(record.name)} ${typeNames.format(record.type)} ${data}`;
}

const linesOf = (records: readonly ResourceRecord[]): string[] => records.map(lineOf).sort();

export function outlineOf(heard: Heard, { type }: Inquiry): Outline {
  if (!isReply(heard)) {
    return { rcode: NO_REPLY, reason: heard.silence, flags: [], answer: [], authority: [], additional: [] };
  }
  const { answer, authority, additional } = heard;
  const telling = answer.length > 0 ? answer : authority;
  return {
    rcode: rcodeNames.format(heard.rcode),
    flags: FLAGS.filter((name) => heard.flags & Flag[name]),
    answer: linesOf(answer),
    authority: answer.length > 0 ? [] : linesOf(authority),
    additional: type === SRV ? linesOf(additional.filter((record) => isAddressType(record.type))) : [],
    ...(telling.length > 0 && { ttl: Math.min(...telling.map(({ ttl }) => ttl)) }),
  };
}

/** The weightiest first. With another rcode, nothing else is worth comparing. */
export function differingFields(old: Outline, fresh: Outline): Field[] {
  if (old.rcode !== fresh.rcode) return ['rcode'];
  return FIELDS.filter((field) => JSON.stringify(old[field]) !== JSON.stringify(fresh[field]));
}

/** What the outlines of two like replies leave out, so that the summary can say so. */
export function triviaOf(old: Heard, fresh: Heard): string[] {
  if (!isReply(old) || !isReply(fresh)) return [];
  const differs = (describe: (record: ResourceRecord) => unknown, withAuthority: boolean): boolean => {
    const [left, right] = [old, fresh].map(({ answer, authority }) =>
      (withAuthority && answer.length === 0 ? authority : answer).map(describe).join('\n'),
    );
    return left !== right;
  };
  const isSameAnswer = linesOf(old.answer).join() === linesOf(fresh.answer).join();
  const serial = (record: ResourceRecord): string =>
    record.type === SOA ? (formatData(record).split(' ')[SERIAL_WORD] ?? '') : '';
  if (!isSameAnswer || old.rcode !== fresh.rcode) return [];
  return [
    ...(differs(lineOf, false) ? ['the order of records'] : []),
    ...(differs(serial, true) ? ['SOA serials'] : []),
  ];
}
