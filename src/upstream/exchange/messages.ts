import type { Query } from '../../chain/query.ts';
import { Flag, HEADER_SIZE, Opcode, Rcode, RecordClass } from '../../wire/constants.ts';
import { decodeHead, decodeMessage } from '../../wire/decode.ts';
import { type EdnsOption, type Message, WireError } from '../../wire/message.ts';
import { type LowerName, lowerCase } from '../../wire/name.ts';
import { MessageWriter } from '../../wire/writer.ts';

/** Fits the smallest IPv6 packet, so a reply is never split into fragments that could be forged. */
export const UDP_SIZE = 1232;

/** What clients commonly offer. Asked for only of an upstream that has no TCP. */
export const LARGE_UDP_SIZE = 4096;

/** Stands for a reply that ends in mid-record. */
export const TRUNCATED: Message = {
  id: 0,
  flags: Flag.QR | Flag.TC | Flag.RA,
  opcode: Opcode.QUERY,
  rcode: Rcode.NOERROR,
  questions: [],
  answer: [],
  authority: [],
  additional: [],
  edns: undefined,
};

/** Such a reply says something about the name. */
export function isAnswer(rcode: number): boolean {
  return rcode === Rcode.NOERROR || rcode === Rcode.NXDOMAIN;
}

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

/**
 * AD is always set, so that one reply serves every asker (RFC 6840 §5.7). A `udpSize` of zero leaves EDNS
 * out. The bytes last until the next call.
 */
export function encodeQuery(query: Query, id: number, udpSize: number, extra?: EdnsOption): Uint8Array {
  const flags = Flag.AD | (query.recursionDesired ? Flag.RD : 0) | (query.checkingDisabled ? Flag.CD : 0);
  const options = extra ? [...query.upstreamOptions, extra] : query.upstreamOptions;
  writer.begin();
  writer.header(id, flags, 1, 0, 0, udpSize > 0 ? 1 : 0);
  writer.question(query);
  if (udpSize > 0) writer.opt({ version: 0, udpSize, dnssecOk: query.dnssecOk, options }, 0);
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

/** Some servers turn a query down, or truncate its reply, without repeating it. That says nothing of the name. */
function isBare({ flags, rcode, questions, answer, authority, additional }: Message): boolean {
  return (
    (flags & Flag.QR) !== 0 &&
    (!isAnswer(rcode) || (flags & Flag.TC) !== 0) &&
    questions.length + answer.length + authority.length + additional.length === 0
  );
}

/** A header alone often keeps the counts of the query that it was made from. */
function decodeReply(bytes: Uint8Array, start: number, end: number): Message {
  if (end - start > HEADER_SIZE) return decodeMessage(bytes, start, end);
  return decodeMessage(Uint8Array.from(bytes.subarray(start, end)).fill(0, 4));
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
  const message = orUndefined(decodeReply, bytes, start, end);
  if (message) {
    const matches = message.opcode === Opcode.QUERY && (answers(message, query) || isBare(message));
    return matches ? message : 'foreign';
  }
  const head = orUndefined(decodeHead, bytes, start, end);
  return head && answers(head, query) ? 'broken' : 'foreign';
}
