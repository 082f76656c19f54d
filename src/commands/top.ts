import type { Traffic } from '../admin/reports.ts';
import { formatAddress, parseAddress, unmapped } from '../base/address.ts';
import { parseDuration } from '../base/duration.ts';
import { formatJson } from '../tools/common/terminal.ts';
import { ADMIN_FLAGS, chosenServer } from './admin-flags.ts';
import { exitCodeOf, FINDINGS_FLAGS, namespaceOf } from './findings.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';
import { write } from './output.ts';
import { withScreen } from './screen.ts';
import { historyLines } from './top-history.ts';
import { viewOf } from './top-view.ts';

const FLAGS = {
  interval: { value: 'DURATION', default: '2s', help: 'the time that each view covers, from 100ms to 10m' },
  count: { value: 'N', help: 'print this many views, one below the other; 0 for no end' },
  rows: { value: 'N', help: 'the length of each list (10, or what fits the screen)' },
  since: { value: 'DURATION', help: 'show the troubles of so long, up to 1h; the next three imply 10m' },
  client: { value: 'WHO', help: 'only this address, pod or workload' },
  ...FINDINGS_FLAGS,
  ...ADMIN_FLAGS,
} as const;

const UNLIMITED = { columns: Number.POSITIVE_INFINITY, rows: Number.POSITIVE_INFINITY };

export const help = `Usage: truename top [flags]

Shows the running server's heaviest clients, names, denials and failures, and each upstream's health and
latency. On a terminal the view is live, and q ends it. Elsewhere, or with --json, it prints one view.

With --since it prints the past failures, slow names, denials and floods, each as workload, name and
cause. That needs the "workloads" directive.

${describeFlags(FLAGS)}

Exit code: 0 done, 2 a wrong command line, 3 the server could not be asked, or went away,
4 some of the fleet did not report.

Examples:
  kubectl -n kube-system exec -it deploy/coredns -- truename top
  truename top --interval 30s --count 1
  truename top --json --count 0
  truename top --since 10m --namespace shop
  kubectl -n kube-system exec deploy/truename-relay -- truename top --since 10m --fleet`;

function intervalOf(text: string): number {
  const interval = parseDuration(/^[\d.]+$/.test(text) ? `${text}s` : text) ?? 0;
  if (interval >= 100 && interval <= 600_000) return interval;
  throw new UsageError(`--interval takes a duration from 100ms to 10m, not ${JSON.stringify(text)}`);
}

async function showHistory(flags: Flags<keyof typeof FLAGS>): Promise<number> {
  const text = flags.text('since') ?? '10m';
  const since = parseDuration(text) ?? 0;
  if (since < 1000 || since > 3_600_000)
    throw new UsageError(`--since takes a duration from 1s to 1h, not ${JSON.stringify(text)}`);
  if (flags.has('interval') || flags.has('count'))
    throw new UsageError('--interval and --count are for the present, and the other flags for the past');
  const rows = flags.has('rows') ? flags.integer('rows', 1, 1000) : 10;
  const address = parseAddress(flags.text('client') ?? '');
  const client = address ? formatAddress(unmapped(address)) : flags.text('client');
  const inquiry = { topic: 'history', since, namespace: namespaceOf(flags), client } as const;
  const findings = await (await chosenServer(flags)).get('findings', {
    ...inquiry,
    fleet: flags.isOn('fleet'),
  });
  const lines = flags.isOn('json') ? [formatJson(findings)] : historyLines(findings, text, rows, Date.now());
  await write(`${lines.join('\n')}\n`);
  return exitCodeOf(findings);
}

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  flags.expectNoPositionals();
  if ((['since', 'namespace', 'client', 'fleet'] as const).some((name) => flags.has(name)))
    return showHistory(flags);
  const isJson = flags.isOn('json');
  const isLive = process.stdout.isTTY && process.env.TERM !== 'dumb' && !isJson && !flags.has('count');
  const interval = intervalOf(flags.text('interval') as string);
  const rows = flags.has('rows') ? flags.integer('rows', 1, 1000) : isLive ? 100 : 10;
  let left = flags.has('count') ? flags.integer('count', 0, Number.MAX_SAFE_INTEGER) : 1;
  const views = (await chosenServer(flags)).stream('top', { interval, rows });

  if (isLive) {
    await withScreen(async (show) => {
      await show(() => [`Counting for ${interval / 1000} s. Press q to quit.`]);
      for await (const traffic of views) if (!(await show((size) => viewOf(traffic, size)))) return;
    });
    return 0;
  }
  const textOf = (traffic: Traffic): string =>
    isJson ? formatJson(traffic) : `${viewOf(traffic, UNLIMITED).join('\n')}${left === 1 ? '' : '\n'}`;
  for await (const traffic of views) if (!(await write(`${textOf(traffic)}\n`)) || --left === 0) break;
  return 0;
}
