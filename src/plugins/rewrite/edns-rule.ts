import { NO_BYTES } from '../../base/bytes.ts';
import type { Classifier } from '../../chain/client-class.ts';
import type { Query } from '../../chain/query.ts';
import type { Trail } from '../../chain/trail.ts';
import { badValue, readChoice } from '../../corefile/arguments.ts';
import type { Directive } from '../../corefile/directive.ts';
import { OptionCode } from '../../wire/constants.ts';
import type { EdnsOption } from '../../wire/message.ts';
import { type OptionData, readLocalData, subnetData } from './edns-data.ts';
import { misshapen, type ReplyStep, type RewriteRule, type RuleReader } from './rule.ts';

const ARGUMENTS = { local: ['CODE', 'DATA'], nsid: [], subnet: ['IPV4_BITS', 'IPV6_BITS'] } as const;

export const readEdnsRule: RuleReader = (line, [kindWord = '', actionWord = '', ...rest]) => {
  const kind = readChoice(line, kindWord.toLowerCase(), ['local', 'nsid', 'subnet']);
  const action = readChoice(line, actionWord.toLowerCase(), ['set', 'append', 'replace', 'unset']);
  const expected = ARGUMENTS[kind].filter((name) => action !== 'unset' || name === 'CODE');
  const reverts = action !== 'unset' && rest[expected.length] === 'revert';
  if (rest.length !== expected.length + Number(reverts)) {
    throw misshapen(line, ['edns0', kind, action, ...expected].join(' '));
  }
  const [first = '', second = ''] = rest;
  const code =
    kind === 'local'
      ? readNumber(line, first, 0xffff)
      : kind === 'nsid'
        ? OptionCode.NSID
        : OptionCode.CLIENT_SUBNET;
  if (action === 'unset') return unsetRule(code);

  let dataOf: OptionData = () => NO_BYTES;
  if (kind === 'local') dataOf = readLocalData(line, second);
  if (kind === 'subnet') dataOf = subnetData(readNumber(line, first, 32), readNumber(line, second, 128));
  const echoSteps = kind === 'local' ? [echo(code)] : [];

  return (query, trail) => {
    const previous = action === 'set' && !reverts ? undefined : currentOption(query, trail, code);
    if (action === 'replace' && !previous) return undefined;
    const data = action === 'append' && previous ? previous.data : dataOf(query, trail);
    if (data === undefined) return undefined;
    trail.explain?.('rewrite', `sends EDNS option ${code} upstream`);
    return {
      query: { ...query, upstreamOptions: withOption(query.upstreamOptions, code, { code, data }) },
      replySteps: reverts ? [restore(code, previous)] : echoSteps,
    };
  };
};

/** As Go writes one, so a leading zero means octal. */
function readNumber(line: Directive, text: string, max: number): number {
  const isNumber = /^(?:0[box][\da-f]+|\d+)$/i.test(text);
  const value = isNumber ? Number(text.replace(/^0(?=\d)/, '0o')) : Number.NaN;
  if (value <= max) return value;
  throw badValue(line, text, `a number from 0 to ${max}`);
}

function unsetRule(code: number): RewriteRule {
  return (query, trail) => {
    trail.explain?.('rewrite', `sends no EDNS option ${code} upstream`);
    const upstreamOptions = withOption(query.upstreamOptions, code, undefined);
    return { query: { ...query, upstreamOptions }, replySteps: [] };
  };
}

const byHavingOptions: Classifier<boolean> = ({ hasOptions }) => hasOptions;

/** What an earlier rule set, or else what the client sent. */
function currentOption(query: Query, trail: Trail, code: number): EdnsOption | undefined {
  const earlier = findOption(query.upstreamOptions, code);
  if (earlier) return earlier;
  if (code === OptionCode.NSID) return query.wantsNsid ? { code, data: NO_BYTES } : undefined;
  if (!trail.classify(byHavingOptions)) return undefined;
  return findOption(trail.client().request.edns?.options ?? [], code);
}

/** CoreDNS repeats a local option in the replies that it writes itself. */
function echo(code: number): ReplyStep {
  return (reply, asked) => {
    const option = findOption(asked.upstreamOptions, code);
    const isRelayed = reply.origin === 'upstream' || reply.origin === 'cache';
    if (!option || findOption(reply.options, code) || isRelayed) return reply;
    return { ...reply, options: [...reply.options, option] };
  };
}

function restore(code: number, previous: EdnsOption | undefined): ReplyStep {
  return (reply) => {
    // An empty NSID is a request, and must not stand in for the answer to it.
    if (previous && code === OptionCode.NSID) return reply;
    return { ...reply, options: withOption(reply.options, code, previous) };
  };
}

function findOption(options: readonly EdnsOption[], code: number): EdnsOption | undefined {
  return options.find((option) => option.code === code);
}

function withOption(
  options: readonly EdnsOption[],
  code: number,
  option: EdnsOption | undefined,
): EdnsOption[] {
  const others = options.filter((other) => other.code !== code);
  return option ? [...others, option] : others;
}
