import type { Query } from '../../chain/query.ts';
import type { Reply } from '../../chain/reply.ts';
import type { Trail } from '../../chain/trail.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

/** A change to the reply on its way back. `asked` is the query as the last rule left it. */
export type ReplyStep = (reply: Reply, asked: Query, trail: Trail) => Reply | Promise<Reply>;

export interface Rewritten {
  readonly query: Query;
  /** The last one runs first. */
  readonly replySteps: readonly ReplyStep[];
}

/** Undefined if the rule does not match. A reply ends the query there. */
export type RewriteRule = (query: Query, trail: Trail) => Rewritten | Reply | undefined;

export type Warn = (problem: string, remedy: string) => void;

/** `words` are those after the field's name. */
export type RuleReader = (line: Directive, words: readonly string[], warn: Warn) => RewriteRule;

export function misshapen(line: Directive, usage: string): CorefileError {
  return new CorefileError(line, 'the rule has the wrong number of words', `write it as "rewrite ${usage}"`);
}
