import type { Traffic } from '../admin/reports.ts';
import { parseDuration } from '../base/duration.ts';
import { formatJson } from '../tools/common/terminal.ts';
import { ADMIN_FLAGS, chosenServer } from './admin-flags.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';
import { write } from './output.ts';
import { withScreen } from './screen.ts';
import { viewOf } from './top-view.ts';

const FLAGS = {
  interval: { value: 'DURATION', default: '2s', help: 'the time that each view covers, from 100ms to 10m' },
  count: { value: 'N', help: 'print this many views, one below the other; 0 for no end' },
  rows: { value: 'N', help: 'the length of each list (10, or what fits the screen)' },
  ...ADMIN_FLAGS,
} as const;

const UNLIMITED = { columns: Number.POSITIVE_INFINITY, rows: Number.POSITIVE_INFINITY };

export const help = `Usage: truename top [flags]

Shows the running server's heaviest clients, names, denials and failures, and each upstream's health and
latency. On a terminal the view is live, and q ends it. Elsewhere, or with --json, it prints one view.

${describeFlags(FLAGS)}

Exit code: 0 done, 2 a wrong command line, 3 the server could not be asked, or went away.

Examples:
  kubectl -n kube-system exec -it deploy/coredns -- truename top
  truename top --interval 30s --count 1
  truename top --json --count 0`;

function intervalOf(text: string): number {
  const interval = parseDuration(/^[\d.]+$/.test(text) ? `${text}s` : text) ?? 0;
  if (interval >= 100 && interval <= 600_000) return interval;
  throw new UsageError(`--interval takes a duration from 100ms to 10m, not ${JSON.stringify(text)}`);
}

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  flags.expectNoPositionals();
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
