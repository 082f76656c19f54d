import type { Query } from '../../chain/query.ts';
import { failure, makeReply, type Reply } from '../../chain/reply.ts';
import { Flag, OptionCode, Rcode, RecordType } from '../../wire/constants.ts';
import type { EdnsOption, Message, ResourceRecord } from '../../wire/message.ts';
import { rcodeNames } from '../../wire/mnemonics.ts';
import { withTtl } from '../../wire/records.ts';
import type { Fault } from '../exchange/fault.ts';
import type { UpstreamAttempt } from './flight.ts';
import type { Upstream } from './upstream.ts';

/** Bounds what an upstream can add to a reply that must fit in 512 octets. */
const MAX_EXTENDED_ERROR_BYTES = 192;
const MAX_TTL = 0x7fffffff;

const isOverlong = ({ ttl }: ResourceRecord): boolean => ttl > MAX_TTL;
/** It signs the upstream's message, and would not fit ours. */
const isTsig = ({ type }: ResourceRecord): boolean => type === RecordType.TSIG;

/** A TTL with its top bit set means zero (RFC 2181 §8). */
function withSaneTtls(records: readonly ResourceRecord[]): readonly ResourceRecord[] {
  if (!records.some(isOverlong)) return records;
  return records.map((record) => (isOverlong(record) ? withTtl(record, 0) : record));
}

/** Every other option is about the hop between us and the upstream (RFC 6891 §6.1.1). */
function extendedErrorsOf({ edns }: Message): EdnsOption[] | undefined {
  if (!edns?.options.length) return undefined;
  let room = MAX_EXTENDED_ERROR_BYTES;
  return edns.options.filter(({ code, data }) => {
    if (code !== OptionCode.EXTENDED_ERROR || data.length < 2) return false;
    room -= 4 + data.length;
    return room >= 0;
  });
}

/**
 * What an upstream said, with every record, whoever owns it: some clients use an address under any name.
 * That is safe since a reply is only ever kept whole, for its own question. AD is as the upstream set it.
 */
export function replyFrom(upstream: Upstream, message: Message): Reply {
  let { additional } = message;
  if (additional.some(isTsig)) additional = additional.filter((record) => !isTsig(record));
  upstream.metrics.scrubbed.value += message.additional.length - additional.length;
  return makeReply('forward', {
    rcode: message.rcode,
    authoritative: (message.flags & Flag.AA) !== 0,
    recursionAvailable: (message.flags & Flag.RA) !== 0,
    authenticData: (message.flags & Flag.AD) !== 0,
    truncated: (message.flags & Flag.TC) !== 0,
    answer: withSaneTtls(message.answer),
    authority: withSaneTtls(message.authority),
    additional: withSaneTtls(additional),
    options: extendedErrorsOf(message),
  });
}

/** Only a client that set AD or DO is told that the data was validated (RFC 6840 §5.8). */
export function maskedFor(query: Query, reply: Reply): Reply {
  if (!reply.authenticData || query.authenticData || query.dnssecOk) return reply;
  return { ...reply, authenticData: false };
}

/** The client is told of each upstream's last fault. The log gets the last of all, as in CoreDNS. */
export function failureFrom(attempts: readonly UpstreamAttempt[]): Reply {
  const faults = new Map(attempts.map(({ peer, fault }) => [peer, fault as Fault]));
  const reasons = [...faults].map(([{ address }, { reason }]) => `upstream ${address}: ${reason}`);
  const [first] = faults.values();
  const reply = failure('forward', Rcode.SERVFAIL, first?.extendedCode ?? 0, reasons.join('; '));
  return { ...reply, error: attempts.at(-1)?.fault?.logged ?? reply.error };
}

/** For `explain`. */
export function describeAttempt(attempt: UpstreamAttempt, winner: UpstreamAttempt | undefined): string {
  const { peer, transport, message, fault } = attempt;
  const way = peer.target.httpPath ? 'HTTPS' : peer.encrypted ? 'TLS' : transport.toUpperCase();
  const asked = `asked ${peer.address} over ${way}`;
  if (message) {
    const use = attempt === winner ? 'which is the answer' : 'which was not used';
    return `${asked}: ${rcodeNames.format(message.rcode)}, ${use}${attempt.late ? ', after its timeout' : ''}`;
  }
  const other = winner?.peer === peer ? 'it answered an earlier attempt' : 'another upstream answered';
  return `${asked}: ${fault?.reason ?? `no reply yet when ${other}`}`;
}
