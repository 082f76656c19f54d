import { readChoice } from '../../corefile/arguments.ts';
import { CorefileError, type Directive, warnAbout } from '../../corefile/directive.ts';
import { readPattern } from '../../corefile/patterns.ts';

const MATCH_KINDS = ['exact', 'prefix', 'suffix', 'substring', 'regex'] as const;

export type MatchKind = (typeof MATCH_KINDS)[number];

/** What a name becomes, which need not be a valid name, or undefined if it does not match. */
export type Substitution = (name: string) => string | undefined;

/** Splits off the kind of match, which is there if the rule has more words than its `exact` form needs. */
export function readMatchKind(
  line: Directive,
  words: readonly string[],
  needed: number,
): [MatchKind, ...string[]] {
  const [first = '', ...rest] = words;
  return words.length > needed
    ? [readChoice(line, first.toLowerCase(), MATCH_KINDS), ...rest]
    : ['exact', ...words];
}

/** As in CoreDNS, even a prefix or a substring gains a final dot, and so ends where a label does. */
export function dotted(text: string): string {
  return (text.endsWith('.') ? text : `${text}.`).toLowerCase();
}

/** CoreDNS refuses a replacement that names more groups than there are, unless the rule is a `cname`. */
export function readSubstitution(
  line: Directive,
  kind: MatchKind,
  from: string,
  to: string,
  countsGroups = true,
): Substitution {
  return kind === 'regex'
    ? readRegexSubstitution(line, from, dotted(to), countsGroups)
    : plainSubstitution(kind, dotted(from), dotted(to));
}

export function readMatcher(line: Directive, kind: MatchKind, text: string): (name: string) => boolean {
  if (kind === 'regex') return readPattern(line, text).test;
  const substitute = plainSubstitution(kind, dotted(text), '');
  return (name) => substitute(name) !== undefined;
}

export function plainSubstitution(kind: Exclude<MatchKind, 'regex'>, from: string, to: string): Substitution {
  switch (kind) {
    case 'exact':
      return (name) => (name === from ? to : undefined);
    case 'prefix':
      return (name) => (name.startsWith(from) ? to + name.slice(from.length) : undefined);
    case 'suffix':
      return (name) => (name.endsWith(from) ? name.slice(0, name.length - from.length) + to : undefined);
    case 'substring':
      return (name) => (name.includes(from) ? name.split(from).join(to) : undefined);
  }
}

/** `to` replaces the whole name. It is filled in one pass, so a `{2}` within a query's name stays text. */
function readRegexSubstitution(
  line: Directive,
  from: string,
  to: string,
  countsGroups: boolean,
): Substitution {
  const pattern = readPattern(line, from);
  const parts = to.split(/\{(\d+)\}/).map((part, index) => (index % 2 === 1 ? Number(part) : part));
  const missing = parts.find((part) => typeof part === 'number' && part > pattern.groupCount);
  if (missing !== undefined) {
    const problem = `the replacement uses {${missing}}, but the regular expression has no such group`;
    const remedy = 'put the part to keep in parentheses';
    const named = new Set(parts.filter((part) => typeof part === 'number'));
    if (countsGroups && named.size > pattern.groupCount) throw new CorefileError(line, problem, remedy);
    warnAbout(line, problem, remedy);
  }
  return (name) => {
    const groups = pattern.match(name);
    if (!groups) return undefined;
    let result = '';
    for (const part of parts) result += typeof part === 'number' ? (groups[part] ?? `{${part}}`) : part;
    return result;
  };
}
