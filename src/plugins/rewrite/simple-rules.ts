import { badValue, readMnemonic } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { type Mnemonics, rcodeNames } from '../../wire/mnemonics.ts';
import { withTtl } from '../../wire/records.ts';
import { readMatcher, readMatchKind } from './matching.ts';
import { eachRecord } from './record-steps.ts';
import { misshapen, type ReplyStep, type RewriteRule, type RuleReader } from './rule.ts';

/** RFC 2181 §8. */
const MAX_TTL = 2 ** 31 - 1;

export function questionRuleReader(field: 'type' | 'class', names: Mnemonics, examples: string): RuleReader {
  return (line, words) => {
    if (words.length !== 2) throw misshapen(line, `${field} FROM TO`);
    const [from, to] = words.map((word) => readMnemonic(line, word, names, `a ${field} such as ${examples}`));
    return (query, trail) => {
      if (query[field] !== from) return undefined;
      trail.explain?.('rewrite', `asks for ${field} ${words[1]} in place of ${words[0]}`);
      return { query: { ...query, [field]: to }, replySteps: [] };
    };
  };
}

export const readTtlRule: RuleReader = (line, words) => {
  const [kind, name, range, ...extra] = readMatchKind(line, words, 2);
  if (name === undefined || range === undefined || extra.length > 0) {
    throw misshapen(line, 'ttl [exact|prefix|suffix|substring|regex] NAME SECONDS|MIN-MAX');
  }
  const [min, max] = readTtlRange(line, range);
  // Every record is copied, even one within the range, or the table would count it down past `min`.
  const clamp = eachRecord((record) => withTtl(record, Math.min(Math.max(record.ttl, min), max)));
  return replyRule(readMatcher(line, kind, name), clamp, `keeps TTLs between ${min} and ${max} seconds`);
};

function readTtlRange(line: Directive, text: string): [number, number] {
  const [, low, high = low] = /^(\d*)(?:-(\d*))?$/.exec(text) ?? [];
  const min = Number(low);
  const max = high ? Number(high) : MAX_TTL;
  if ((low || high) && min <= max && max <= 0xffff_ffff)
    return [Math.min(min, MAX_TTL), Math.min(max, MAX_TTL)];
  throw badValue(line, text, 'seconds, or a range such as 30-300, -30 or 30-');
}

export const readRcodeRule: RuleReader = (line, words) => {
  const [kind, name, ...codes] = readMatchKind(line, words, 3);
  if (name === undefined || codes.length !== 2) {
    throw misshapen(line, 'rcode [exact|prefix|suffix|substring|regex] NAME FROM TO');
  }
  const [from, to] = codes.map((code) => readRcode(line, code)) as [number, number];
  const change: ReplyStep = (reply) => (reply.rcode === from ? { ...reply, rcode: to } : reply);
  const finding = `turns ${rcodeNames.format(from)} into ${rcodeNames.format(to)}`;
  return replyRule(readMatcher(line, kind, name), change, finding);
};

function readRcode(line: Directive, text: string): number {
  return readMnemonic(line, text, rcodeNames, 'a response code such as NXDOMAIN, or its number');
}

function replyRule(matches: (name: string) => boolean, step: ReplyStep, finding: string): RewriteRule {
  const replySteps = [step];
  return (query, trail) => {
    if (!matches(query.name)) return undefined;
    trail.explain?.('rewrite', finding);
    return { query, replySteps };
  };
}
