import { utf8Bytes } from '../../base/bytes.ts';
import type { Configure, Middleware } from '../../chain/plugin.ts';
import { makeReply } from '../../chain/reply.ts';
import { firstOne, ignoreOptions, leadingArgs } from '../../corefile/arguments.ts';
import { RecordType } from '../../wire/constants.ts';
import { makeRecord, textData } from '../../wire/records.ts';

/** CoreDNS's values, which clients may have come to match. */
const TTL = 8482;
const NOTICE = textData([utf8Bytes('ANY obsoleted'), utf8Bytes('See RFC 8482')]);

const declineAny: Middleware = (next) => (query, trail) => {
  if (query.type !== RecordType.ANY) return next(query, trail);
  trail.dependOnConfiguration();
  trail.explain?.('any', 'answers every ANY query with one HINFO record (RFC 8482)');
  return makeReply('any', { answer: [makeRecord(query.name, RecordType.HINFO, TTL, NOTICE)] });
};

export const configure: Configure = (directives) => {
  const directive = firstOne(directives);
  leadingArgs(directive, 0, 0, 'any');
  ignoreOptions(directive);
  return (host) => host.use(declineAny);
};
