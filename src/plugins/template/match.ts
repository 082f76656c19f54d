import { QUERY_FUNCTIONS, type QueryContext } from '../../chain/query-functions.ts';
import type { Callable } from '../../lang/expression/term.ts';
import { asString, type Value } from '../../lang/expression/values.ts';
import type { Pattern } from '../../lang/pattern.ts';
import type { LowerName } from '../../wire/name.ts';

/** A query whose name one template's pattern matched. */
export interface Match extends QueryContext {
  readonly zone: LowerName;
  /** Undefined without `match`. */
  readonly pattern: Pattern | undefined;
  readonly groups: readonly string[];
  /** Where the query says ANY, these are the template's own. */
  readonly class: number;
  readonly type: number;
  /** The values of the `var` lines, in order. */
  readonly variables: Map<string, Value>;
}

/**
 * A name escapes whatever is special in a zone file, but a group can begin or end in the middle of an
 * escape. This escapes what was laid bare, so a query can never add a word, a quote or a comment.
 */
export function sealGroup(group: string): string {
  return group.replace(/\\(?:\d{3}|\D)|[\\ ;()"]/g, (found) => (found.length > 1 ? found : `\\${found}`));
}

function groupOf({ pattern, groups }: Match, key: Value | undefined): string {
  const number = typeof key === 'bigint' ? key : (pattern?.groupNumbers.get(asString(key)) ?? key);
  return (number !== '' && groups[Number(number)]) || '';
}

export const MATCH_FUNCTIONS: ReadonlyMap<string, Callable<Match>> = new Map<string, Callable<Match>>([
  ...QUERY_FUNCTIONS,
  ['group', { takes: ['any'], gives: 'string', call: ([key], { context }) => groupOf(context, key) }],
]);
