import { utf8Bytes } from '../../base/bytes.ts';
import type { Random } from '../../base/random.ts';
import type { Query } from '../../chain/query.ts';
import { RecordType } from '../../wire/constants.ts';
import type { EdnsOption, Message } from '../../wire/message.ts';
import { type LowerName, parseLowerName, ROOT } from '../../wire/name.ts';
import { ownQuery } from '../exchange/messages.ts';

const PREFIX = 'truename-probe-';
const TOKEN_LENGTH = 14;
/** In the range for local use (RFC 6891 §9). */
const MARK_OPTION = 65_453;

/** 64 random bits, as letters and digits. */
export function randomToken(random: Random): string {
  const half = (): string =>
    random
      .below(2 ** 32)
      .toString(36)
      .padStart(TOKEN_LENGTH / 2, '0');
  return half() + half();
}

/**
 * `HINFO truename-probe-<sender><nonce>.<nonce>.<zone>`. The first label says it all, so it survives
 * a rewritten suffix; the second is there because stub resolvers do not forward single labels.
 * Undefined if the zone leaves no room for them.
 */
export function probeQuery(sender: string, nonce: string, zone: LowerName): Query | undefined {
  const name = parseLowerName(`${PREFIX}${sender}${nonce}.${nonce}.${zone === ROOT ? '' : zone}`);
  return name && ownQuery(name, RecordType.HINFO, true);
}

function isProbe(query: Query): boolean {
  return query.type === RecordType.HINFO && query.name.startsWith(PREFIX);
}

/** Undefined unless the query is a probe from `sender`. */
export function nonceOf(query: Query, sender: string): string | undefined {
  if (!isProbe(query) || !query.name.startsWith(sender, PREFIX.length)) return undefined;
  const start = PREFIX.length + sender.length;
  return query.name.slice(start, start + TOKEN_LENGTH);
}

/** An EDNS option by which a query is known again, if the resolvers on its way pass options on. */
export function newLoopMark(random: Random): EdnsOption {
  return { code: MARK_OPTION, data: utf8Bytes(randomToken(random)) };
}

const isMark = ({ code }: EdnsOption): boolean => code === MARK_OPTION;

export function hasLoopMark({ edns }: Message): boolean {
  return edns?.options.some(isMark) === true;
}

export function loopMarksIn({ edns }: Message): string[] {
  return edns?.options.filter(isMark).map(({ data }) => data) ?? [];
}
