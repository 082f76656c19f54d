import { messageOf } from '../base/errors.ts';
import { extendedError } from '../chain/reply.ts';
import { MAX_QUERY_SIZE } from '../transport/channel.ts';
import { ExtendedError, Flag, HEADER_SIZE, MIN_UDP_SIZE, Opcode, Rcode } from '../wire/constants.ts';
import { decodeMessage } from '../wire/decode.ts';
import type { Message } from '../wire/message.ts';

export type Screening =
  | { readonly verdict: 'query'; readonly message: Message }
  | { readonly verdict: 'refuse'; readonly reply: Message; readonly reason: string }
  | { readonly verdict: 'drop' };

/** Decides what becomes of a message that is not a plain query. A response is never answered, or two servers could echo for ever. */
export function screen(bytes: Buffer, start: number, end: number): Screening {
  if (end - start < HEADER_SIZE) return { verdict: 'drop' };
  const word = bytes.readUInt16BE(start + 2);
  if (word & Flag.QR) return { verdict: 'drop' };
  const opcode = (word >>> 11) & 0xf;

  function refuse(rcode: number, reason: string, query?: Message): Screening {
    const code = rcode === Rcode.FORMERR ? ExtendedError.OTHER : ExtendedError.NOT_SUPPORTED;
    const edns = query?.edns && {
      version: 0,
      udpSize: Math.max(query.edns.udpSize, MIN_UDP_SIZE),
      dnssecOk: query.edns.dnssecOk,
      options: [extendedError(code, reason)],
    };
    const id = bytes.readUInt16BE(start);
    const flags = Flag.QR | (word & (Flag.RD | Flag.CD));
    const questions = query?.questions.length === 1 ? query.questions : [];
    const reply = { id, flags, opcode, rcode, questions, answer: [], authority: [], additional: [], edns };
    return { verdict: 'refuse', reply, reason };
  }

  if (end - start > MAX_QUERY_SIZE) return refuse(Rcode.FORMERR, `longer than ${MAX_QUERY_SIZE} octets`);
  let message: Message;
  try {
    message = decodeMessage(bytes, start, end);
  } catch (error) {
    return refuse(opcode === Opcode.QUERY ? Rcode.FORMERR : Rcode.NOTIMP, messageOf(error));
  }
  if (opcode !== Opcode.QUERY) return refuse(Rcode.NOTIMP, 'only queries are served', message);
  if (message.questions.length !== 1) return refuse(Rcode.FORMERR, 'not exactly one question', message);
  // An IXFR query carries an SOA, and a signed one its signature.
  if (message.answer.length > 1 || message.authority.length > 1 || message.additional.length > 1) {
    return refuse(Rcode.FORMERR, 'too many records for a query', message);
  }
  if (message.edns && message.edns.version !== 0)
    return refuse(Rcode.BADVERS, 'only EDNS version 0', message);
  return { verdict: 'query', message };
}
