import type { Query } from '../chain/query.ts';
import { RecordClass, RecordType } from '../wire/constants.ts';
import { type ResourceRecord, type Sections, WireError } from '../wire/message.ts';
import { isWithin, type LowerName, lowerCase, type Name, ROOT } from '../wire/name.ts';
import { isAddressType, readDataName, targetOf, typeCovered, withTtl } from '../wire/records.ts';

/** A TTL with its top bit set means zero (RFC 2181 §8). */
const MAX_TTL = 0x7fffffff;
/** Resolvers give up on far shorter chains. It bounds the work that one reply can cause. */
const MAX_ALIASES = 32;
/** Where the name starts in the data of these types. */
const SIGNER_OFFSET = 18;
const SERVICE_TARGET_OFFSET = 2;

const ownerOf = (record: ResourceRecord): LowerName => lowerCase(record.name);

/** A signature stays or goes with what it signs. */
function subjectOf(record: ResourceRecord): number {
  return record.type === RecordType.RRSIG ? typeCovered(record) : record.type;
}

/** For data that the decoder has not checked. */
function nameAt(record: ResourceRecord, offset: number): Name | undefined {
  try {
    return readDataName(record.data, offset).name;
  } catch (error) {
    if (error instanceof WireError) return undefined;
    throw error;
  }
}

/** The name that was asked, and each name that its CNAMEs lead to. */
function chainOf(query: Query, answer: readonly ResourceRecord[]): LowerName[] {
  const chain = [query.name];
  while (query.type !== RecordType.CNAME && chain.length <= MAX_ALIASES) {
    const alias = answer.find(
      (record) => record.type === RecordType.CNAME && ownerOf(record) === chain.at(-1),
    );
    const target = alias && lowerCase(targetOf(alias) as Name);
    if (target === undefined || chain.includes(target)) break;
    chain.push(target);
  }
  return chain;
}

function encloses(zone: LowerName, chain: readonly LowerName[]): boolean {
  return chain.some((name) => isWithin(name, zone));
}

function isAnswer(record: ResourceRecord, query: Query, chain: readonly LowerName[]): boolean {
  const subject = subjectOf(record);
  if (subject === RecordType.DNAME && encloses(ownerOf(record), chain)) return true;
  const wanted = query.type === RecordType.ANY || record.type === query.type || subject === query.type;
  return (wanted || subject === RecordType.CNAME) && chain.includes(ownerOf(record));
}

/** The zones above the chain that signed something here. Only their proofs can be about it. */
function signersOf(authority: readonly ResourceRecord[], chain: readonly LowerName[]): LowerName[] {
  const signers = new Set<LowerName>();
  for (const record of authority) {
    const signer = record.type === RecordType.RRSIG ? nameAt(record, SIGNER_OFFSET) : undefined;
    if (signer) signers.add(lowerCase(signer));
    else if (record.type === RecordType.SOA) signers.add(ownerOf(record));
  }
  return [...signers].filter((signer) => encloses(signer, chain));
}

function keptAuthority(authority: readonly ResourceRecord[], chain: readonly LowerName[]): ResourceRecord[] {
  let signers: LowerName[] | undefined;
  return authority.filter((record) => {
    const subject = subjectOf(record);
    if (subject === RecordType.NSEC || subject === RecordType.NSEC3) {
      signers ??= signersOf(authority, chain);
      return signers.some((signer) => isWithin(ownerOf(record), signer));
    }
    const describesZone =
      subject === RecordType.SOA || subject === RecordType.NS || subject === RecordType.DS;
    return describesZone && encloses(ownerOf(record), chain);
  });
}

function hostNamedBy(record: ResourceRecord): LowerName {
  const isService = record.type === RecordType.SVCB || record.type === RecordType.HTTPS;
  const host = isService ? nameAt(record, SERVICE_TARGET_OFFSET) : targetOf(record);
  return host ? lowerCase(host) : ROOT;
}

function isUsable(record: ResourceRecord, query: Query): boolean {
  return record.class === query.class && record.ttl <= MAX_TTL;
}

function usable(records: readonly ResourceRecord[], query: Query): readonly ResourceRecord[] {
  if (records.every((record) => isUsable(record, query))) return records;
  return records
    .filter((record) => record.class === query.class || query.class === RecordClass.ANY)
    .map((record) => (record.ttl > MAX_TTL ? withTtl(record, 0) : record));
}

/** The commonest replies, data for the very name or a denial with one SOA, pass without a copy. */
function isPlain(query: Query, { answer, authority, additional }: Sections): boolean {
  for (const record of answer) {
    if (record.name !== query.name || record.type !== query.type || !isUsable(record, query)) return false;
  }
  for (const record of authority) {
    const isOwnSoa = record.type === RecordType.SOA && isWithin(query.name, ownerOf(record));
    if (!isOwnSoa || !isUsable(record, query)) return false;
  }
  return additional.length === 0;
}

/**
 * Keeps only what bears on the question (RFC 5452 §6): the chain of aliases and its data, the zones
 * above it with their proofs, and the addresses of hosts that those records name.
 */
export function scrub(query: Query, reply: Sections): Sections {
  if (isPlain(query, reply)) return reply;
  const chain = chainOf(query, reply.answer);
  const answer = usable(reply.answer, query).filter((record) => isAnswer(record, query, chain));
  const authority = keptAuthority(usable(reply.authority, query), chain);
  if (reply.additional.length === 0) return { answer, authority, additional: reply.additional };
  const hosts = new Set([...chain, ...answer.map(hostNamedBy), ...authority.map(hostNamedBy)]);
  const additional = usable(reply.additional, query).filter(
    (record) => isAddressType(subjectOf(record)) && hosts.has(ownerOf(record)),
  );
  return { answer, authority, additional };
}
