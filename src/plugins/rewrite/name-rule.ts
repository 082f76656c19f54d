import { askInstead } from '../../chain/query.ts';
import { failure } from '../../chain/reply.ts';
import { readChoice } from '../../corefile/arguments.ts';
import { CorefileError, type Directive } from '../../corefile/directive.ts';
import { quoted } from '../../corefile/problems.ts';
import { ExtendedError, Rcode } from '../../wire/constants.ts';
import { isWithin, type LowerName, parseLowerName, ROOT } from '../../wire/name.ts';
import { dotted, plainSubstitution, readMatchKind, readSubstitution, type Substitution } from './matching.ts';
import { renameOwners, renameValues } from './record-steps.ts';
import { misshapen, type ReplyStep, type RuleReader } from './rule.ts';

const USAGE = 'name [exact|prefix|suffix|substring|regex] FROM TO [answer auto|name FROM TO|value FROM TO]';

interface AnswerOptions {
  auto: boolean;
  renamesOwners: boolean;
  readonly steps: ReplyStep[];
}

export const readNameRule: RuleReader = (line, words, warn) => {
  const [kind, from, to, ...options] = readMatchKind(line, words, 2);
  if (from === undefined || to === undefined) throw misshapen(line, USAGE);
  const invalid = kind === 'exact' ? [from, to].find((text) => !parseLowerName(text)) : undefined;
  if (invalid !== undefined) warn(`${quoted(invalid)} is not a domain name`, 'correct it');
  const substitute = readSubstitution(line, kind, from, to);
  const { auto, renamesOwners, steps } = readAnswerOptions(line, options);
  if (kind !== 'exact' && !auto && !renamesOwners && dotted(from) !== dotted(to)) {
    warn('answers will carry the rewritten name, which glibc rejects', 'add "answer auto"');
  }
  if (auto && kind === 'suffix') {
    steps.unshift(...renameBoth(plainSubstitution('suffix', dotted(to), dotted(from))));
  }
  const mapsBack = kind === 'exact' || (auto && kind !== 'suffix');

  return (query, trail) => {
    const text = substitute(query.name);
    if (text === undefined) return undefined;
    const name = parseLowerName(text);
    if (!name) {
      return failure('rewrite', Rcode.SERVFAIL, ExtendedError.OTHER, `invalid name after rewrite: ${text}`);
    }
    trail.explain?.('rewrite', `asks for ${name} in place of ${query.name}`);
    const replySteps = mapsBack ? [...renameBoth(moveSubtree(name, query.name)), ...steps] : steps;
    return { query: askInstead(query, name), replySteps };
  };
};

function renameBoth(substitute: Substitution): ReplyStep[] {
  return [renameOwners(substitute), renameValues(substitute)];
}

/** Maps a name and those below it, such as the targets of a headless Service's SRV records. */
function moveSubtree(from: LowerName, to: LowerName): Substitution {
  return (name) => {
    if (name === from) return to;
    if (from === ROOT || !isWithin(name as LowerName, from)) return undefined;
    return name.slice(0, -from.length) + (to === ROOT ? '' : to);
  };
}

function readAnswerOptions(line: Directive, words: readonly string[]): AnswerOptions {
  const options: AnswerOptions = { auto: false, renamesOwners: false, steps: [] };
  if (words.length > 0 && words[0] !== 'answer') throw misshapen(line, USAGE);
  const rest = [...words];
  while (rest.length > 0) {
    if (rest[0] === 'answer') rest.shift();
    // CoreDNS's manual also spells it `answer name auto`.
    if (rest[0] === 'name' && rest[1] === 'auto' && (rest[2] ?? 'answer') === 'answer') rest.shift();
    const part = readChoice(line, rest.shift() ?? '', ['auto', 'name', 'value']);
    if (part === 'auto') {
      options.auto = true;
      continue;
    }
    const [from, to] = rest.splice(0, 2);
    if (from === undefined || to === undefined) throw misshapen(line, USAGE);
    const substitute = readSubstitution(line, 'regex', from, to);
    options.renamesOwners ||= part === 'name';
    options.steps.push(part === 'name' ? renameOwners(substitute) : renameValues(substitute));
  }
  if (options.auto && options.renamesOwners) {
    throw new CorefileError(line, '"answer auto" and "answer name" exclude each other', 'keep one of them');
  }
  return options;
}
