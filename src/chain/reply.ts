import { joinBytes, uint16Bytes, utf8Bytes } from '../base/bytes.ts';
import { Flag, OptionCode, Rcode } from '../wire/constants.ts';
import type { EdnsOption, ResourceRecord, Sections } from '../wire/message.ts';
import { type Origin, traitsOf } from './order.ts';
import type { Query } from './query.ts';

/** What to say. The ID, the question, the OPT record and truncation are added when it is sent. */
export interface Reply extends Sections {
  /** The directive that wrote it, for metrics and `explain`. Empty for the server itself. */
  readonly plugin: string;
  readonly origin: Origin;
  readonly rcode: number;
  readonly authoritative: boolean;
  readonly recursionAvailable: boolean;
  readonly authenticData: boolean;
  /** The records are incomplete however large the client's buffer is. */
  readonly truncated: boolean;
  /** Overrides the RD bit, which is otherwise copied from the query. */
  readonly recursionDesired: boolean | undefined;
  /** Sent only to clients that use EDNS. */
  readonly options: readonly EdnsOption[];
  /** What went wrong, for the `errors` directive. A reply with an error is never stored. */
  readonly error: string | undefined;
  /** Send nothing at all. */
  readonly dropped: boolean;
  /** A zone transfer: these records go out in as many TCP messages as they need, in place of `answer`. */
  readonly transfer: Iterable<ResourceRecord> | undefined;
}

const NONE: readonly never[] = [];
/** Keeps an explained failure well inside the smallest UDP reply. */
const MAX_REASON_LENGTH = 160;

/** Every reply has the same fields in the same order, which keeps the code that reads them fast. */
export function makeReply(plugin: string, parts: Partial<Omit<Reply, 'plugin'>>): Reply {
  return {
    plugin,
    origin: parts.origin ?? (plugin === '' ? 'server' : (traitsOf(plugin).origin ?? 'directive')),
    rcode: parts.rcode ?? Rcode.NOERROR,
    authoritative: parts.authoritative ?? false,
    recursionAvailable: parts.recursionAvailable ?? false,
    authenticData: parts.authenticData ?? false,
    truncated: parts.truncated ?? false,
    recursionDesired: parts.recursionDesired,
    answer: parts.answer ?? NONE,
    authority: parts.authority ?? NONE,
    additional: parts.additional ?? NONE,
    options: parts.options ?? NONE,
    error: parts.error,
    dropped: parts.dropped ?? false,
    transfer: parts.transfer,
  };
}

/** An Extended DNS Error (RFC 8914). */
export function extendedError(code: number, reason = ''): EdnsOption {
  const text = utf8Bytes(reason.slice(0, MAX_REASON_LENGTH));
  return { code: OptionCode.EXTENDED_ERROR, data: joinBytes(uint16Bytes(code), text) };
}

/** A failure of our own making. The client and the `errors` directive both learn the reason. */
export function failure(plugin: string, rcode: number, extendedCode: number, reason: string): Reply {
  return makeReply(plugin, { rcode, options: [extendedError(extendedCode, reason)], error: reason });
}

/** The flags and the low bits of the rcode, as the reply's header has them. */
export function headerWord(query: Query, reply: Reply): number {
  return (
    Flag.QR |
    (reply.authoritative ? Flag.AA : 0) |
    (reply.truncated ? Flag.TC : 0) |
    ((reply.recursionDesired ?? query.recursionDesired) ? Flag.RD : 0) |
    (reply.recursionAvailable ? Flag.RA : 0) |
    (reply.authenticData ? Flag.AD : 0) |
    (query.checkingDisabled ? Flag.CD : 0) |
    (reply.rcode & 0xf)
  );
}
