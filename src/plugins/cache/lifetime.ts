import { uint16At } from '../../base/bytes.ts';
import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import { ExtendedError, OptionCode, Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { type LowerName, lowerCase, type Name } from '../../wire/name.ts';
import { readSoa, signatureExpiry, targetOf } from '../../wire/records.ts';
import { type CacheOptions, MAX_TTL, type PartitionName } from './options.ts';

/** A `referral` only points elsewhere: a delegation, or an alias that the upstream did not follow. */
export type ResponseKind = 'answer' | 'referral' | 'denial' | 'failure';

const isSoa = (record: ResourceRecord): boolean => record.type === RecordType.SOA;
const isNs = (record: ResourceRecord): boolean => record.type === RecordType.NS;

export function partitionOf(kind: ResponseKind): PartitionName {
  return kind === 'answer' || kind === 'referral' ? 'success' : 'denial';
}

/** Whether it holds data of the type: at the end of the name's aliases or, if there are none, under any name. */
function hasData({ name, type }: Query, answer: readonly ResourceRecord[]): boolean {
  if (type === RecordType.ANY) return answer.length > 0;
  const targets = new Map<LowerName, LowerName>();
  for (const record of answer) {
    if (record.type === RecordType.CNAME)
      targets.set(lowerCase(record.name), lowerCase(targetOf(record) as Name));
  }
  let end = name;
  for (let next = targets.get(end); next && targets.delete(end); next = targets.get(end)) end = next;
  const anyOwner = end === name || type === RecordType.CNAME;
  return answer.some((record) => record.type === type && (anyOwner || lowerCase(record.name) === end));
}

/** Undefined for a reply that says nothing about the name, such as REFUSED or a part of an answer. */
export function kindOf(query: Query, reply: Reply): ResponseKind | undefined {
  if (reply.truncated) return undefined;
  if (reply.rcode === Rcode.SERVFAIL) return 'failure';
  if (reply.rcode === Rcode.NXDOMAIN) return 'denial';
  if (reply.rcode !== Rcode.NOERROR) return undefined;
  if (hasData(query, reply.answer)) return 'answer';
  if (reply.authority.some(isSoa)) return 'denial';
  return reply.answer.length > 0 || reply.authority.some(isNs) ? 'referral' : 'denial';
}

/** Why a reply does not tell how long it holds, if it does not (RFC 2308 §5). */
export function lackOf(reply: Reply, kind: ResponseKind): string | undefined {
  if (kind === 'denial' && !reply.authority.some(isSoa)) return 'the denial has no SOA';
  if (kind === 'referral' && reply.answer.length > 0) return 'the answer ends with neither data nor an SOA';
  return undefined;
}

function hasExtendedError({ options }: Reply, ...codes: number[]): boolean {
  return options.some(
    ({ code, data }) => code === OptionCode.EXTENDED_ERROR && codes.includes(uint16At(data, 0)),
  );
}

/** Whether an upstream works, though its reply says nothing of the name: the rest is to be had over TCP, or is withheld. */
export function isDeliberate(reply: Reply): boolean {
  return reply.truncated || hasExtendedError(reply, ExtendedError.BLOCKED, ExtendedError.FILTERED);
}

/** The seconds until the first of its signatures ends. */
function signedFor(reply: Reply, wallTime: number): number {
  let least = MAX_TTL;
  for (const section of [reply.answer, reply.authority, reply.additional]) {
    for (const record of section) {
      // The subtraction wraps, as signature times do (RFC 4034 §3.1.5).
      if (record.type === RecordType.RRSIG)
        least = Math.min(least, Math.max((signatureExpiry(record) - wallTime / 1000) | 0, 0));
    }
  }
  return least;
}

/** The one TTL, in seconds, that all records of the reply get. */
export function ttlOf(reply: Reply, kind: ResponseKind, options: CacheOptions, wallTime: number): number {
  if (kind === 'failure') return options.failureLifetime / 1000;
  const soa = kind === 'denial' ? reply.authority.find(isSoa) : undefined;
  let lowest = soa ? Math.min(MAX_TTL, readSoa(soa.data).minimum) : MAX_TTL;
  for (const section of [reply.answer, reply.authority, reply.additional]) {
    for (const record of section) lowest = Math.min(lowest, record.ttl > MAX_TTL ? 0 : record.ttl);
  }
  const { minTtl, maxTtl } = options[partitionOf(kind)];
  return Math.min(Math.max(lowest, minTtl), maxTtl, signedFor(reply, wallTime));
}

/** For how many milliseconds a reply may be served stale, once it has expired at the wall time `expiry`. */
export function staleWindowOf(
  reply: Reply,
  kind: ResponseKind,
  { stale }: CacheOptions,
  expiry: number,
): number {
  if (!stale || kind === 'failure') return 0;
  if (!stale.isDefault) return stale.window;
  // In a row or a ring of caches, each would add its hour to an answer that is stale already.
  if (kind !== 'answer' || hasExtendedError(reply, ExtendedError.STALE_ANSWER)) return 0;
  // The client's copy, too, must end before the signatures do.
  return Math.max(Math.min(stale.window, (signedFor(reply, expiry) - stale.replyTtl) * 1000), 0);
}
