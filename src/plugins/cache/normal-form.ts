import { type ByteString, fromByteString, toByteString } from '../../base/bytes.ts';
import type { Query } from '../../chain/query.ts';
import { makeReply, type Reply } from '../../chain/reply.ts';
import { maskedFor } from '../../upstream/selection/outcome.ts';
import { Flag, MIN_UDP_SIZE, Opcode, RecordType } from '../../wire/constants.ts';
import { decodeMessage } from '../../wire/decode.ts';
import { encodeMessage } from '../../wire/encode.ts';
import { type EdnsOption, type ResourceRecord, WireError } from '../../wire/message.ts';
import { withTtl } from '../../wire/records.ts';

const isDnssec = ({ type }: ResourceRecord): boolean =>
  type === RecordType.RRSIG || type === RecordType.NSEC || type === RecordType.NSEC3;

/** RFC 4035 §3.2.1: without DO, signatures and proofs go only to one who asks for their type. */
function wanted(records: readonly ResourceRecord[], query: Query): readonly ResourceRecord[] {
  if (query.dnssecOk || !records.some(isDnssec)) return records;
  return records.filter((record) => !isDnssec(record) || record.type === query.type);
}

/**
 * An upstream's reply as the cache holds it: a compressed DNS message. Undefined in the rare case that
 * it fits a message only as the upstream compressed it.
 */
export function pack(query: Query, reply: Reply): ByteString | undefined {
  // Kept data is not authoritative. But glibc and Go take an empty reply with neither AA nor RA for a
  // lame server's, so RA stands in where the upstream set AA alone.
  const available = reply.recursionAvailable || reply.authoritative;
  const { rcode, options } = reply;
  try {
    return toByteString(
      encodeMessage({
        id: 0,
        flags:
          (available ? Flag.RA : 0) | (reply.authenticData ? Flag.AD : 0) | (reply.truncated ? Flag.TC : 0),
        opcode: Opcode.QUERY,
        rcode,
        questions: [query],
        answer: wanted(reply.answer, query),
        authority: wanted(reply.authority, query),
        additional: wanted(reply.additional, query),
        edns:
          options.length > 0 ? { version: 0, udpSize: MIN_UDP_SIZE, dnssecOk: false, options } : undefined,
      }),
    );
  } catch (error) {
    if (error instanceof WireError) return undefined;
    throw error;
  }
}

/**
 * The only way from a kept reply to a client. The query that filled the entry takes it too, so a miss
 * and a hit cannot differ. `note` is added to the upstream's own options.
 */
export function unpack(
  packed: ByteString,
  query: Query,
  ttl: number,
  plugin: string,
  note?: EdnsOption,
): Reply {
  const message = decodeMessage(fromByteString(packed));
  const aged = (record: ResourceRecord): ResourceRecord => withTtl(record, ttl);
  const options = message.edns?.options ?? [];
  const reply = makeReply(plugin, {
    rcode: message.rcode,
    recursionAvailable: (message.flags & Flag.RA) !== 0,
    authenticData: (message.flags & Flag.AD) !== 0,
    truncated: (message.flags & Flag.TC) !== 0,
    answer: message.answer.map(aged),
    authority: message.authority.map(aged),
    additional: message.additional.map(aged),
    options: note ? [...options, note] : options,
  });
  return maskedFor(query, reply);
}
