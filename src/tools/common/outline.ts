import { uint16At } from '../../base/bytes.ts';
import { ExtendedError, Flag, OptionCode, Rcode, RecordType } from '../../wire/constants.ts';
import type { Message, ResourceRecord } from '../../wire/message.ts';
import { rcodeNames, typeNames } from '../../wire/mnemonics.ts';
import { lowerCase } from '../../wire/name.ts';
import { formatData } from '../../wire/presentation/format.ts';
import { isReply, type StubQuery, type StubResult } from './stub-resolver.ts';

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

/** Every section and flag, also those in which two resolvers on the way to the same data may differ. */
export interface FullOutline extends Outline {
  /** Of each line of the three sections. */
  readonly ttls: ReadonlyMap<string, number>;
  /** `OPT`, `DO` and the options but for Extended DNS Errors, which only explain the rcode. */
  readonly edns: readonly string[];
  /** The answer's owners, first to last. A stub resolver follows aliases in that order. */
  readonly order: readonly string[];
  /** It says that its answer has expired. */
  readonly isStale?: boolean | undefined;
}

const FIELDS = ['rcode', 'answer', 'authority', 'additional', 'flags'] as const;
export type ComparedField = (typeof FIELDS)[number] | 'ttl';
export type FullField = ComparedField | 'edns' | 'order';

const TELLING_FLAGS: readonly string[] = ['AA', 'RA', 'AD'];
const FLAGS = ['AA', 'TC', 'RD', 'RA', 'AD', 'CD'] as const;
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

function ednsOf({ edns }: Message): string[] {
  if (!edns) return [];
  const options = edns.options
    .filter(({ code }) => code !== OptionCode.EXTENDED_ERROR)
    .map(({ code, data }) => `${code}:${Buffer.from(data, 'latin1').toString('hex')}`);
  return ['OPT', ...(edns.dnssecOk ? ['DO'] : []), ...options.sort()];
}

export function fullOutlineOf(heard: StubResult): FullOutline {
  if (!isReply(heard)) {
    const nothing = { flags: [], answer: [], authority: [], additional: [], edns: [], order: [] };
    return { rcode: NO_REPLY, reason: heard.silence, ...nothing, ttls: new Map() };
  }
  const { rcode, answer, authority, additional } = heard;
  const telling = answer.length > 0 ? answer : authority;
  // No client reads the flags of a failure.
  const isFailure = rcode !== Rcode.NOERROR && rcode !== Rcode.NXDOMAIN;
  return {
    rcode: rcodeNames.format(rcode),
    flags: isFailure ? [] : FLAGS.filter((name) => heard.flags & Flag[name]),
    answer: linesOf(answer),
    authority: linesOf(authority),
    additional: linesOf(additional),
    ...(telling.length > 0 && { ttl: Math.min(...telling.map(({ ttl }) => ttl)) }),
    ttls: new Map([...additional, ...authority, ...answer].map((record) => [lineOf(record), record.ttl])),
    edns: ednsOf(heard),
    isStale: heard.edns?.options.some(
      ({ code, data }) =>
        code === OptionCode.EXTENDED_ERROR && uint16At(data, 0) === ExtendedError.STALE_ANSWER,
    ),
    order: [...new Set(answer.filter(({ type }) => type !== DNAME).map(({ name }) => lowerCase(name)))],
  };
}

export function outlineOf(full: FullOutline, { type }: StubQuery): Outline {
  const { rcode, reason, flags, answer, authority, additional, ttl } = full;
  return {
    rcode,
    reason,
    flags: flags.filter((flag) => TELLING_FLAGS.includes(flag)),
    answer,
    authority: answer.length > 0 ? [] : authority,
    additional: type === SRV ? additional.filter((line) => /^\S+ (?:A|AAAA) /.test(line)) : [],
    ttl,
  };
}

/** The weightiest first. With another rcode, nothing else is worth comparing. */
export function differingFields(old: Outline, fresh: Outline): ComparedField[] {
  if (old.rcode !== fresh.rcode) return ['rcode'];
  return FIELDS.filter((field) => JSON.stringify(old[field]) !== JSON.stringify(fresh[field]));
}

/** What the outlines of two like replies leave out, so that the summary can say so. */
export function triviaOf(old: StubResult, fresh: StubResult): string[] {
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
