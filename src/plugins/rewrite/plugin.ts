import { CLIENT_USE } from '../../chain/capabilities.ts';
import { andThen } from '../../chain/maybe-async.ts';
import type { Block, Configure } from '../../chain/plugin.ts';
import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Handler, Trail } from '../../chain/trail.ts';
import { readChoice, readEach } from '../../corefile/arguments.ts';
import { CorefileError, type Directive, wordsOf } from '../../corefile/directive.ts';
import { classNames, typeNames } from '../../wire/mnemonics.ts';
import { readCnameRule } from './cname-rule.ts';
import { readEdnsRule } from './edns-rule.ts';
import { readNameRule } from './name-rule.ts';
import type { ReplyStep, RewriteRule } from './rule.ts';
import { questionRuleReader, readRcodeRule, readTtlRule } from './simple-rules.ts';

const READERS = {
  name: readNameRule,
  type: questionRuleReader('type', typeNames, 'A or ANY'),
  class: questionRuleReader('class', classNames, 'IN or CH'),
  ttl: readTtlRule,
  rcode: readRcodeRule,
  cname: readCnameRule,
  edns0: readEdnsRule,
};
const FIELDS = Object.keys(READERS) as (keyof typeof READERS)[];

interface RuleLine {
  readonly rule: RewriteRule;
  readonly stops: boolean;
}

export const configure: Configure = (directives, block) => {
  const entries = readEach(directives, (line) => readEntry(line, line === directives.at(-1), block));
  block.publish(
    CLIENT_USE,
    directives.flatMap(wordsOf).some((word) => /^edns0$/i.test(word)) ? 'read' : 'ignored',
  );
  return (host) => host.use((next) => rewrite(entries, next));
};

/** Braces only spread one rule over several lines. */
function wordsIn(line: Directive): string[] {
  return [...line.args, ...line.options.flatMap((option) => [option.name, ...wordsIn(option)])];
}

function readEntry(line: Directive, isLast: boolean, block: Block): RuleLine {
  const words = wordsIn(line);
  const mode = /^(?:stop|continue)$/i.test(words[0] ?? '') ? words.shift()?.toLowerCase() : 'stop';
  const [fieldWord = '', ...rest] = words;
  if (fieldWord === 'answer') {
    throw new CorefileError(line, '"answer" is not a rule by itself', 'put it after a "name" rule');
  }
  const field = readChoice(line, fieldWord.toLowerCase(), FIELDS);
  const rule = READERS[field](line, rest, (problem, remedy) => block.warn(line, problem, remedy));
  const stops = mode === 'stop';
  if (stops && !isLast && (field === 'cname' || (field === 'edns0' && rest[1] !== 'replace'))) {
    block.warn(line, 'this rule matches every query, so later rules never run', 'write "rewrite continue"');
  }
  return { rule, stops };
}

function rewrite(entries: readonly RuleLine[], next: Handler): Handler {
  return (original, trail) => {
    let query = original;
    let steps: readonly ReplyStep[] | undefined;
    for (const { rule, stops } of entries) {
      const outcome = rule(query, trail);
      if (!outcome) continue;
      if ('rcode' in outcome) return outcome;
      query = outcome.query;
      steps = steps ? [...steps, ...outcome.replySteps] : outcome.replySteps;
      if (stops) break;
    }
    const reply = next(query, trail);
    return steps ? unwind(steps, reply, query, trail) : reply;
  };
}

function unwind(
  steps: readonly ReplyStep[],
  reply: Reply | Promise<Reply>,
  asked: Query,
  trail: Trail,
): Reply | Promise<Reply> {
  return steps.reduceRight((pending, step) => andThen(pending, (ready) => step(ready, asked, trail)), reply);
}
