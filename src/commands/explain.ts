import { isIP } from 'node:net';
import wrapAnsi from 'wrap-ansi';
import type { ExplainRequest, Explanation, QueryTrace } from '../admin/reports.ts';
import { printable } from '../base/log.ts';
import { formatJson, paint } from '../tools/common/terminal.ts';
import { typeNames } from '../wire/mnemonics.ts';
import { ADMIN_FLAGS, checkedName, chosenServer } from './admin-flags.ts';
import { namespaceOf } from './findings.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';
import { print, styleOf } from './output.ts';

const FLAGS = {
  from: {
    value: 'POD-IP',
    help: 'ask as this client, for "policy", "view", "acl" and the search path (127.0.0.1)',
  },
  search: { help: "walk the pod's search path, as its resolver would" },
  namespace: {
    value: 'NAME',
    alias: 'n',
    help: 'search as a pod of this namespace (that of --from, or default)',
  },
  port: { value: 'PORT', help: 'the listener to ask, if the Corefile has several' },
  ...ADMIN_FLAGS,
} as const;

const EXIT_CODES: Readonly<Record<QueryTrace['verdict'], number>> = { answer: 0, denial: 1, failure: 4 };

export const help = `Usage: truename explain NAME [TYPE] [--from POD-IP] [--search] [flags]

Asks the running server how it answers a name, and why. TYPE is A unless given; an IP address stands for
its reverse name. The question is not counted, logged or cached as a query.

${describeFlags(FLAGS)}

Exit code: 0 an answer, 1 a denial (NXDOMAIN or no data), 2 a wrong command line, 3 the server could not
be asked, 4 a failure (SERVFAIL, REFUSED or dropped).

Examples:
  truename explain web.shop.svc.cluster.local
  truename explain worker-3.job --search --from 10.244.1.7
  kubectl -n kube-system exec deploy/coredns -- truename explain example.org AAAA`;

function inquiryOf(flags: Flags<keyof typeof FLAGS>): ExplainRequest {
  const words = flags.positionals;
  if (words.some((word) => /^[@+]/.test(word))) {
    throw new UsageError('it asks the server that runs here, and takes no @server and no +option');
  }
  // dig takes the type first too.
  const isType = (word = ''): boolean => typeNames.parse(word) !== undefined;
  const isSwapped = words.length === 2 && isType(words[0]) && !isType(words[1]);
  const [name, type, ...extra] = isSwapped ? words.toReversed() : words;
  if (extra.length > 0) throw new UsageError(`extra command line arguments: ${extra.join(' ')}`);
  if (type !== undefined && typeNames.parse(type) === undefined)
    throw new UsageError(`${JSON.stringify(type)} is not a record type, such as A, AAAA or SRV`);
  const from = flags.text('from');
  if (from !== undefined && (isIP(from) === 0 || from.includes('%')))
    throw new UsageError(`--from takes a pod's IP address, not ${JSON.stringify(from)}`);
  const namespace = namespaceOf(flags);
  const port = flags.has('port') ? flags.integer('port', 1, 0xffff) : undefined;
  const search = flags.isOn('search') || namespace !== undefined;
  return { name: checkedName(name), type, from, port, search, namespace };
}

function wayLines(way: QueryTrace, width: number): string[] {
  const { block, steps, outcome, error } = way;
  const preface = block && {
    plugin: 'block',
    finding: `${block.place}, with ${block.directives.join(', ')}`,
  };
  const rows = preface ? [preface, ...steps] : steps;
  const indent = Math.max(...rows.map(({ plugin }) => plugin.length));
  const verdict = `${paint(outcome, styleOf(outcome))} ${paint(`from ${way.repliedBy} in ${way.milliseconds} ms${error ? `: ${error}` : ''}`)}`;
  return [
    paint(`${way.name} ${way.type}`, 'bold'),
    ...rows.flatMap(({ plugin, finding }) =>
      wrapAnsi(printable(finding), width - indent - 4)
        .split('\n')
        .map(
          (line, index) => `  ${paint((index === 0 ? plugin : '').padEnd(indent), 'cyan')}  ${paint(line)}`,
        ),
    ),
    `  ${verdict}`,
    ...way.answer.map((record) => `    ${paint(record)}`),
    ...(way.moreAnswers > 0 ? [`    and ${way.moreAnswers} more records`] : []),
    ...way.authority.map((record) => `    ${paint(record, 'dim')}`),
  ];
}

function paragraphsOf({ client, search, ways }: Explanation, showsClient: boolean): string[] {
  const width = process.stdout.columns || Number.POSITIVE_INFINITY;
  const preface = [
    ...(showsClient
      ? [
          `client  ${client.address}, ${client.pod ? `pod ${client.pod}` : 'no pod that is watched here or behind a Service'}`,
        ]
      : []),
    ...(search
      ? [
          `search  ${search.domains.join(' ') || 'nothing'} with ndots:${search.ndots}`,
          `        (${search.basis})`,
        ]
      : []),
  ];
  const parts = [preface.map((line) => paint(line)), ...ways.map((way) => wayLines(way, width))];
  return parts.filter((lines) => lines.length > 0).map((lines) => lines.join('\n'));
}

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  const inquiry = inquiryOf(flags);
  const explanation = await (await chosenServer(flags)).get('explain', inquiry);
  await print(
    flags.isOn('json') ? formatJson(explanation) : paragraphsOf(explanation, flags.has('from')).join('\n\n'),
  );
  return EXIT_CODES[(explanation.ways.at(-1) as QueryTrace).verdict];
}
