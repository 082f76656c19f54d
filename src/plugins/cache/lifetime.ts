import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { readSoa, signatureExpiry } from '../../wire/records.ts';
import { type CacheOptions, MAX_TTL, type ShelfName } from './options.ts';

/** A `referral` only points elsewhere: a delegation, or an alias that the upstream did not follow. */
export type Kind = 'answer' | 'referral' | 'denial' | 'failure';

const isSoa = (record: ResourceRecord): boolean => record.type === RecordType.SOA;
const isNs = (record: ResourceRecord): boolean => record.type === RecordType.NS;

export function shelfOf(kind: Kind): ShelfName {
  return kind === 'answer' || kind === 'referral' ? 'success' : 'denial';
}

/** Undefined for a reply that says nothing about the name, such as REFUSED or a part of an answer. */
export function kindOf(query: Query, reply: Reply): Kind | undefined {
  if (reply.truncated) return undefined;
  if (reply.rcode === Rcode.SERVFAIL) return 'failure';
  if (reply.rcode === Rcode.NXDOMAIN) return 'denial';
  if (reply.rcode !== Rcode.NOERROR) return undefined;
  if (reply.answer.some(({ type }) => type === query.type || query.type === RecordType.ANY)) return 'answer';
  if (reply.authority.some(isSoa)) return 'denial';
  return reply.answer.length > 0 || reply.authority.some(isNs) ? 'referral' : 'denial';
}

/**
 * The one TTL, in seconds, that all records of the reply get. Undefined for a denial without an SOA,
 * which does not say how long it holds (RFC 2308 §5).
 */
export function ttlOf(reply: Reply, kind: Kind, options: CacheOptions, wallTime: number): number | undefined {
  if (kind === 'failure') return options.failureLifetime / 1000;
  let lowest = MAX_TTL;
  if (kind === 'denial') {
    const soa = reply.authority.find(isSoa);
    if (!soa) return undefined;
    lowest = Math.min(lowest, readSoa(soa.data).minimum);
  }
  let signedFor = MAX_TTL;
  for (const section of [reply.answer, reply.authority, reply.additional]) {
    for (const record of section) {
      lowest = Math.min(lowest, record.ttl > MAX_TTL ? 0 : record.ttl);
      if (record.type === RecordType.RRSIG) {
        // The subtraction wraps, as signature times do (RFC 4034 §3.1.5).
        signedFor = Math.min(signedFor, Math.max((signatureExpiry(record) - wallTime / 1000) | 0, 0));
      }
    }
  }
  const { minTtl, maxTtl } = options[shelfOf(kind)];
  return Math.min(Math.max(lowest, minTtl), maxTtl, signedFor);
}
