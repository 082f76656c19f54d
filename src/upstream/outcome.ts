import type { Query } from '../chain/query.ts';
import { failure, makeReply, type Reply } from '../chain/reply.ts';
import { Flag, OptionCode, Rcode } from '../wire/constants.ts';
import type { EdnsOption, Message, Sections } from '../wire/message.ts';
import { rcodeNames } from '../wire/mnemonics.ts';
import type { Fault } from './channel.ts';
import type { UpstreamAttempt } from './flight.ts';
import { scrub } from './scrub.ts';
import type { Upstream } from './upstream.ts';

/** Bounds what an upstream can add to a reply that must fit in 512 octets. */
const MAX_EXTENDED_ERROR_BYTES = 192;

function countRecords({ answer, authority, additional }: Sections): number {
  return answer.length + authority.length + additional.length;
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

/** What an upstream said, made fit to pass on. AD is still as the upstream set it. */
export function replyFrom(upstream: Upstream, query: Query, message: Message): Reply {
  const kept = scrub(query, message);
  upstream.metrics.scrubbed.value += countRecords(message) - countRecords(kept);
  return makeReply('forward', {
    rcode: message.rcode,
    authoritative: (message.flags & Flag.AA) !== 0,
    recursionAvailable: (message.flags & Flag.RA) !== 0,
    authenticData: (message.flags & Flag.AD) !== 0,
    truncated: (message.flags & Flag.TC) !== 0,
    answer: kept.answer,
    authority: kept.authority,
    additional: kept.additional,
    options: extendedErrorsOf(message),
  });
}

/** Only a client that set AD or DO is told that the data was validated (RFC 6840 §5.8). */
export function maskedFor(query: Query, reply: Reply): Reply {
  if (!reply.authenticData || query.authenticData || query.dnssecOk) return reply;
  return { ...reply, authenticData: false };
}

/** Names each upstream with its last fault. */
export function failureFrom(faults: ReadonlyMap<Upstream, Fault>): Reply {
  const reasons = [...faults].map(([{ address }, { reason }]) => `upstream ${address}: ${reason}`);
  const [first] = faults.values();
  return failure('forward', Rcode.SERVFAIL, first?.extendedCode ?? 0, reasons.join('; '));
}

/** For `explain`. */
export function describeAttempt({ peer, transport, message, fault }: UpstreamAttempt, won: boolean): string {
  const asked = `asked ${peer.address} over ${peer.encrypted ? 'TLS' : transport.toUpperCase()}`;
  if (!message) return `${asked}: ${fault?.reason ?? 'no reply yet when another upstream answered'}`;
  return `${asked}: ${rcodeNames.format(message.rcode)}, ${won ? 'which is the answer' : 'which was not used'}`;
}
