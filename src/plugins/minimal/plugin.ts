import { andThen } from '../../chain/maybe-async.ts';
import type { Configure } from '../../chain/plugin.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { firstOne, readOptions, switchOn } from '../../corefile/arguments.ts';
import { Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { isProof } from '../../wire/records.ts';

/** Denials need their SOA, also at the end of an alias, and delegations their NS records and glue. */
function minimise(reply: Reply, trail: Trail): Reply {
  const { rcode, answer, authority, additional } = reply;
  if (rcode !== Rcode.NOERROR || authority.length + additional.length === 0) return reply;
  const isNeeded = ({ type }: ResourceRecord): boolean =>
    type === RecordType.SOA || (type === RecordType.NS && answer.length === 0);
  if (authority.some(isNeeded)) return reply;
  trail.explain?.('minimal', 'leaves out the authority and additional records');
  return { ...reply, authority: authority.filter(isProof), additional: [] };
}

export const configure: Configure = (directives) => {
  const directive = firstOne(directives);
  switchOn(directive);
  readOptions(directive, {});
  return (host) =>
    host.use((next) => (query, trail) => andThen(next(query, trail), (reply) => minimise(reply, trail)));
};
