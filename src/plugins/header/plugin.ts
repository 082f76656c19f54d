import { andThen } from '../../chain/maybe-async.ts';
import type { Block, Configure } from '../../chain/plugin.ts';
import type { Reply } from '../../chain/reply.ts';
import { firstOne, leadingArgs, readChoice, readOptions } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';

const FIELDS = { aa: 'authoritative', ra: 'recursionAvailable', rd: 'recursionDesired' } as const;
const USAGE = '[query|response] set|clear FLAGS';

type HeaderFlags = Partial<Record<(typeof FIELDS)[keyof typeof FIELDS], boolean>>;

/** `words` are the action and its flags. */
function readRule(line: Directive, [action = '', ...names]: readonly string[]): HeaderFlags {
  if (names.length === 0) throw new CorefileError(line, 'the rule names no flag', `write it as "${USAGE}"`);
  const value = readChoice(line, action.toLowerCase(), ['set', 'clear']) === 'set';
  const flags: HeaderFlags = {};
  for (const name of names) flags[FIELDS[readChoice(line, name.toLowerCase(), ['aa', 'ra', 'rd'])]] = value;
  return flags;
}

function readRules(
  directives: readonly Directive[],
  block: Block,
): { queryRd: boolean | undefined; response: HeaderFlags } {
  let queryRd: boolean | undefined;
  const response: HeaderFlags = {};
  const readBareRule = (line: Directive): void =>
    void Object.assign(response, readRule(line, [line.name, ...line.args]));
  const [withRules] = directives.filter(({ options }) => options.length > 0);
  if (!withRules)
    throw new CorefileError(directives[0] as Directive, 'it has no rules', `give "${USAGE}" in braces`);
  const directive = firstOne([withRules, ...directives.filter((other) => other !== withRules)]);
  leadingArgs(directive, 0, 0, 'header { … }');
  const options = directive.options.map((line) => ({ ...line, name: line.name.toLowerCase() }));
  readOptions(
    { ...directive, options },
    {
      set: readBareRule,
      clear: readBareRule,
      response: (line) => void Object.assign(response, readRule(line, line.args)),
      query(line) {
        const { recursionDesired, ...others } = readRule(line, line.args);
        queryRd = recursionDesired ?? queryRd;
        if (Object.keys(others).length > 0) {
          block.warn(line, 'aa and ra mean nothing in a query', 'remove them, or write "response"');
        }
      },
    },
  );
  return { queryRd, response };
}

export const configure: Configure = (directives, block) => {
  const { queryRd, response } = readRules(directives, block);
  // A reply repeats the RD bit of the query that was answered, which is the changed one.
  const flags: HeaderFlags = queryRd === undefined ? response : { recursionDesired: queryRd, ...response };
  const setFlags = (reply: Reply): Reply => ({ ...reply, ...flags });
  return (host) =>
    host.use((next) => (query, trail) => {
      trail.explain?.('header', "changes the header's flags");
      return andThen(
        next(queryRd === undefined ? query : { ...query, recursionDesired: queryRd }, trail),
        setFlags,
      );
    });
};
