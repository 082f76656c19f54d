import { andThen } from '../../chain/maybe-async.ts';
import { askInstead } from '../../chain/query.ts';
import { extendedError, failure, makeReply, type Reply } from '../../chain/reply.ts';
import { ExpressionError, type Value } from '../../lang/expression/values.ts';
import { ExtendedError, Rcode, RecordType } from '../../wire/constants.ts';
import type { ResourceRecord, Sections } from '../../wire/message.ts';
import { lowerCase } from '../../wire/name.ts';
import { parseRecord } from '../../wire/presentation/parse.ts';
import { PresentationError } from '../../wire/presentation/words.ts';
import { isAddressType, targetOf } from '../../wire/records.ts';
import { type Counters, count } from './counters.ts';
import { templateData } from './fields.ts';
import type { Match } from './match.ts';
import type { RecordTemplate, Template } from './options.ts';

/** A SERVFAIL that the Corefile asks for. It is no error, so it is not logged and may be stored. */
export function intendedFailure(reason: string): Reply {
  return makeReply('template', {
    rcode: Rcode.SERVFAIL,
    options: [extendedError(ExtendedError.OTHER, reason)],
  });
}

export function answer(template: Template, match: Match, counters: Counters): Reply | Promise<Reply> {
  const { rcode, options } = template;
  count(counters.matches, match);
  if (rcode === Rcode.SERVFAIL) {
    return options.length > 0
      ? makeReply('template', { rcode, options })
      : intendedFailure('a template says so');
  }
  const data = templateData(match);
  const sections: Record<keyof Sections, ResourceRecord[]> = { answer: [], authority: [], additional: [] };
  for (const recordTemplate of template.records) {
    const { section, source } = recordTemplate;
    try {
      const record = makeRecordFrom(recordTemplate, data);
      if (record) sections[section].push(record);
    } catch (error) {
      if (!(error instanceof ExpressionError || error instanceof PresentationError)) throw error;
      const family = error instanceof ExpressionError ? counters.templateFailures : counters.recordFailures;
      count(family, match, section, source);
      match.trail.doNotStore();
      const reason = `a template gives no valid ${section} record: ${error.message}`;
      return failure('template', Rcode.SERVFAIL, ExtendedError.OTHER, reason);
    }
  }
  const reply = makeReply('template', { rcode, options, authoritative: true, ...sections });
  return isAddressType(match.query.type) ? followAliases(reply, match) : reply;
}

/** A template that writes nothing gives no record, and one that writes several gives the first. */
function makeRecordFrom({ render }: RecordTemplate, data: Value): ResourceRecord | undefined {
  const text = render(data);
  return text.trim() === '' ? undefined : parseRecord(text, {}, 'ignored');
}

/** Adds what the whole server says about each CNAME's target, unless the template itself says it. */
function followAliases(reply: Reply, { query, trail }: Match): Reply | Promise<Reply> {
  let result: Reply | Promise<Reply> = reply;
  for (const record of reply.answer) {
    const target = record.type === RecordType.CNAME ? targetOf(record) : undefined;
    if (!target || reply.answer.some(({ name }) => lowerCase(name) === lowerCase(target))) continue;
    trail.explain?.('template', `follows the CNAME to ${target}`);
    result = andThen(result, (before: Reply) =>
      andThen(trail.lookUp(askInstead(query, lowerCase(target))), (found) => {
        if (found.error !== undefined) trail.doNotStore();
        const truncated = before.truncated || found.truncated;
        return { ...before, truncated, answer: [...before.answer, ...found.answer] };
      }),
    );
  }
  return result;
}
