import type { CacheEntry } from '../admin/reports.ts';
import { formatJson, paint } from '../tools/common/terminal.ts';
import { ADMIN_FLAGS, checkedName, chosenServer } from './admin-flags.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';
import { print, styleOf, write } from './output.ts';

const FLAGS = { subtree: { help: 'flush every name below NAME too' }, ...ADMIN_FLAGS } as const;

type CacheFlags = Flags<keyof typeof FLAGS>;

export const help = `Usage: truename cache dump [NAME] [flags]
       truename cache flush NAME [--subtree] [flags]

"dump" lists what the running server has kept of its upstreams' replies, at and below NAME if given; with
--json, one entry on each line. "flush" forgets every type of NAME, on this one server. Cluster names are
never cached.

${describeFlags(FLAGS)}

Exit code: 0 done, 1 the cache held no such NAME, 2 a wrong command line, 3 the server could not be asked.

Examples:
  truename cache dump example.org
  truename cache flush www.example.org
  truename cache flush . --subtree`;

const entries = (count: number): string => (count === 1 ? '1 entry' : `${count} entries`);

function formatEntry(entry: CacheEntry): string {
  const { name, type, variant, outcome, ttl, secondsLeft, answer, authority } = entry;
  const life =
    secondsLeft > 0 ? `${secondsLeft} s left of ${ttl}` : `expired ${-secondsLeft} s ago, served stale`;
  return [
    `${paint([name, type, ...variant].join(' '), 'bold')}  ${paint(outcome, styleOf(outcome))}, ${life}`,
    ...answer.map((record) => `  ${paint(record)}`),
    ...authority.map((record) => `  ${paint(record, 'dim')}`),
  ].join('\n');
}

async function dump(flags: CacheFlags, name: string | undefined): Promise<number> {
  const input = { name: checkedName(name ?? '.') };
  const isJson = flags.isOn('json');
  let count = 0;
  for await (const entry of (await chosenServer(flags)).stream('cacheDump', input)) {
    count++;
    if (!(await write(`${isJson ? formatJson(entry) : formatEntry(entry)}\n`))) return 0;
  }
  if (!isJson) await print(entries(count), process.stderr);
  return count === 0 && name !== undefined ? 1 : 0;
}

async function flush(flags: CacheFlags, text: string | undefined): Promise<number> {
  const input = { name: checkedName(text), subtree: flags.isOn('subtree') };
  const result = await (await chosenServer(flags)).get('cacheFlush', input);
  const { name, flushed, isClusterName } = result;
  const subject = input.subtree ? `${name} and the names below it` : name;
  const hint = isClusterName ? '; cluster names are never cached, so try "truename explain"' : '';
  const summary =
    flushed > 0
      ? `flushed ${entries(flushed)} for ${subject}`
      : `the cache holds nothing for ${subject}${hint}`;
  await print(flags.isOn('json') ? formatJson(result) : paint(summary));
  return flushed > 0 ? 0 : 1;
}

export function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  const [action, name, ...extra] = flags.positionals;
  if (action === 'flush' && name === undefined) {
    throw new UsageError('a NAME is needed; "truename cache flush . --subtree" forgets everything');
  }
  if (action !== 'dump' && action !== 'flush') throw new UsageError('say "dump" or "flush NAME"');
  if (extra.length > 0) throw new UsageError(`extra command line arguments: ${extra.join(' ')}`);
  return action === 'dump' ? dump(flags, name) : flush(flags, name);
}
