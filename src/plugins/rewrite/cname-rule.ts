import { andThen } from '../../chain/maybe-async.ts';
import { askInstead } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import { RecordType } from '../../wire/constants.ts';
import type { ResourceRecord } from '../../wire/message.ts';
import { lowerCase } from '../../wire/name.ts';
import { targetOf, withTarget } from '../../wire/records.ts';
import { plainSubstitution, readMatchKind, readSubstitution, type Substitution } from './matching.ts';
import { renamed } from './record-steps.ts';
import { misshapen, type ReplyStep, type RuleReader } from './rule.ts';

export const readCnameRule: RuleReader = (line, words) => {
  const [kind, from, to, ...extra] = readMatchKind(line, words, 2);
  if (from === undefined || to === undefined || extra.length > 0) {
    throw misshapen(line, 'cname [exact|prefix|suffix|substring|regex] FROM TO');
  }
  // Unlike in the other rules, CoreDNS lets these two end inside a label.
  const substitute =
    kind === 'prefix' || kind === 'substring'
      ? plainSubstitution(kind, from.toLowerCase(), to.toLowerCase())
      : readSubstitution(line, kind, from, to, false);
  const replySteps = [redirect(substitute)];
  return (query) => ({ query, replySteps });
};

/** Keeps the chain up to the first CNAME that matches, and looks up the rest anew. */
function redirect(substitute: Substitution): ReplyStep {
  return (reply, asked, trail) => {
    const kept: ResourceRecord[] = [];
    for (const record of reply.answer) {
      const old = record.type === RecordType.CNAME ? targetOf(record) : undefined;
      if (!old) continue;
      const target = renamed(old, substitute);
      kept.push(target ? withTarget(record, target) : record);
      if (!target) continue;
      trail.explain?.('rewrite', `points the CNAME at ${target} in place of ${old}`);
      if (asked.type === RecordType.CNAME) return { ...reply, authenticData: false, answer: kept };
      return andThen(trail.lookUp(askInstead(asked, lowerCase(target))), (rest) => joined(reply, kept, rest));
    }
    return reply;
  };
}

/** The end of the chain decides the response code (RFC 6604 §3). */
function joined(first: Reply, aliases: readonly ResourceRecord[], rest: Reply): Reply {
  return {
    ...rest,
    plugin: first.plugin,
    origin: first.origin,
    authoritative: first.authoritative,
    recursionAvailable: first.recursionAvailable,
    authenticData: false,
    answer: [...aliases, ...rest.answer],
  };
}
