import type { Query } from '../chain/query.ts';
import { Flag, Opcode, Rcode, RecordClass } from '../wire/constants.ts';
import { decodeHead, decodeMessage } from '../wire/decode.ts';
import { type Edns, type Message, WireError } from '../wire/message.ts';
import { type LowerName, lowerCase } from '../wire/name.ts';
import { MessageWriter } from '../wire/writer.ts';

/** Fits the smallest IPv6 packet, so a reply is never split into fragments that could be forged. */
export const UDP_SIZE = 1232;

const writer = new MessageWriter();

/** A question that the server asks for itself. */
export function ownQuery(name: LowerName, type: number, recursionDesired: boolean): Query {
  return {
    name,
    type,
    class: RecordClass.IN,
    recursionDesired,
    checkingDisabled: false,
    authenticData: false,
    dnssecOk: false,
    wantsNsid: false,
    upstreamOptions: [],
  };
}

/** AD is always set, so that one reply serves every asker (RFC 6840 §5.7). The bytes last until the next call. */
export function encodeQuery(query: Query, id: number, withEdns: boolean): Uint8Array {
  const flags = Flag.AD | (query.recursionDesired ? Flag.RD : 0) | (query.checkingDisabled ? Flag.CD : 0);
  const edns: Edns = {
    version: 0,
    udpSize: UDP_SIZE,
    dnssecOk: query.dnssecOk,
    options: query.upstreamOptions,
  };
  writer.begin();
  writer.header(id, flags, 1, 0, 0, withEdns ? 1 : 0);
  writer.question(query);
  if (withEdns) writer.opt(edns, 0);
  return new Uint8Array(writer.bytes.buffer, writer.bytes.byteOffset, writer.length);
}

function answers({ flags, questions }: Pick<Message, 'flags' | 'questions'>, query: Query): boolean {
  const question = questions[0];
  return (
    (flags & Flag.QR) !== 0 &&
    questions.length === 1 &&
    question?.type === query.type &&
    question.class === query.class &&
    (question.name === query.name || lowerCase(question.name) === query.name)
  );
}

/** Some servers turn a query down without repeating it. No cache keeps such a reply. */
function isBareRejection({ flags, rcode, questions, answer, authority, additional }: Message): boolean {
  return (
    (flags & Flag.QR) !== 0 &&
    (rcode === Rcode.FORMERR || rcode === Rcode.NOTIMP || rcode === Rcode.REFUSED) &&
    questions.length + answer.length + authority.length + additional.length === 0
  );
}

function orUndefined<T>(
  decode: (bytes: Uint8Array, start: number, end: number) => T,
  bytes: Uint8Array,
  start: number,
  end: number,
): T | undefined {
  try {
    return decode(bytes, start, end);
  } catch (error) {
    if (error instanceof WireError) return undefined;
    throw error;
  }
}

/** `foreign` is no reply to this query (RFC 5452 §9.1). `broken` is one, but cut short or malformed. */
export function readReply(
  query: Query,
  bytes: Uint8Array,
  start: number,
  end: number,
): Message | 'foreign' | 'broken' {
  const message = orUndefined(decodeMessage, bytes, start, end);
  if (message) {
    const matches = message.opcode === Opcode.QUERY && (answers(message, query) || isBareRejection(message));
    return matches ? message : 'foreign';
  }
  const head = orUndefined(decodeHead, bytes, start, end);
  return head && answers(head, query) ? 'broken' : 'foreign';
}
