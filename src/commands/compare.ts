import { formatHostPort } from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import { printable } from '../base/log.ts';
import type { Runtime } from '../base/runtime.ts';
import { withRuntime } from '../tools/common/runtime.ts';
import { type CompareSettings, Comparison } from '../tools/compare/comparison.ts';
import { Progress } from '../tools/compare/progress.ts';
import { jsonReport, textReport } from '../tools/compare/report.ts';
import type { QuestionSource } from '../tools/compare/source.ts';
import { ADMIN_FLAGS, chosenServer } from './admin-flags.ts';
import { nameArgument, serverArgument, timeoutArgument } from './arguments.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';
import { print } from './output.ts';

const FLAGS = {
  log: { value: 'FILE', help: 'ask what a query log holds; "-" reads it from a pipe' },
  cluster: { help: 'ask every name of the cluster, as the truename that runs here knows it' },
  kubeconfig: { value: 'FILE', help: 'ask every name of the cluster, as the API server knows it' },
  context: { value: 'NAME', help: "with --kubeconfig: another context than the file's current one" },
  domain: { value: 'ZONE', default: 'cluster.local', help: 'with --kubeconfig: the cluster domain' },
  only: { value: 'ZONE', help: 'ask only names in this zone; may be repeated' },
  except: { value: 'ZONE', help: 'ask no names in this zone; may be repeated' },
  limit: { value: 'COUNT', help: 'stop after this many questions' },
  rate: { value: 'COUNT', default: '200', help: 'the most queries a second to each server' },
  timeout: { value: 'DURATION', default: '6s', help: 'how long to wait for a reply' },
  strict: { help: "count truename's deliberate differences from CoreDNS too" },
  ...ADMIN_FLAGS,
} as const;

type CompareFlags = Flags<keyof typeof FLAGS>;

const MAX_RATE = 10_000;
const INCOMPLETE = 3;

export const help = `Usage: truename compare OLD NEW (--log FILE | --cluster | --kubeconfig FILE) [flags]

Sends two servers the same questions and prints the differences that matter. OLD and NEW are IP addresses,
with a port unless it is 53. Order, TTLs that count down, SOA serials and truename's deliberate differences
from CoreDNS are ignored, and counted. A difference is printed only if it is there three times in a row.

Exit code: 0 if the servers agree, 1 if they differ, 2 for a wrong command line, 3 if a server or the
questions could not be had, or a question was answered by neither server.

${describeFlags(FLAGS)}

Examples:
  truename compare 10.244.0.5 10.244.1.9 --log queries.log
  truename compare 10.244.0.5 10.244.1.9 --kubeconfig ~/.kube/config --json
  kubectl -n kube-system exec deploy/truename-server -- truename compare 10.96.0.10 127.0.0.1 --cluster
  kubectl -n kube-system logs -l k8s-app=kube-dns --tail=-1 |
    kubectl -n kube-system exec -i deploy/truename-server -- truename compare 10.96.0.10 127.0.0.1 --log -`;

function readSettings(flags: CompareFlags): CompareSettings {
  const [oldText, newText, ...extra] = flags.positionals;
  if (oldText === undefined || newText === undefined || extra.length > 0) {
    throw new UsageError('give two servers, the old one and then the new one');
  }
  const old = serverArgument('OLD', oldText);
  const fresh = serverArgument('NEW', newText);
  if (formatHostPort(old) === formatHostPort(fresh)) throw new UsageError('OLD and NEW are the same server');
  const sources = flags.all('log').length + flags.all('kubeconfig').length + Number(flags.isOn('cluster'));
  if (sources !== 1) throw new UsageError('give one source of questions: --log, --cluster or --kubeconfig');
  for (const [name, needed] of [
    ['context', 'kubeconfig'],
    ['domain', 'kubeconfig'],
    ['admin', 'cluster'],
  ] as const) {
    if (flags.has(name) && !flags.has(needed))
      throw new UsageError(`-${name} has no effect without -${needed}`);
  }
  return {
    old,
    new: fresh,
    rate: flags.integer('rate', 1, MAX_RATE),
    timeout: timeoutArgument(flags.text('timeout') as string),
    limit: flags.has('limit') ? flags.integer('limit', 1, 2 ** 31) : Number.POSITIVE_INFINITY,
    only: flags.all('only').map((zone) => nameArgument('-only', zone)),
    except: flags.all('except').map((zone) => nameArgument('-except', zone)),
    strict: flags.isOn('strict'),
  };
}

async function openSource(flags: CompareFlags, runtime: Runtime): Promise<QuestionSource> {
  const [log, file] = [flags.text('log'), flags.text('kubeconfig')];
  if (log !== undefined) return (await import('../tools/compare/log-source.ts')).openLogSource(log);
  if (file === undefined) {
    return (await import('../tools/compare/admin-source.ts')).openAdminSource(await chosenServer(flags));
  }
  const domain = nameArgument('-domain', flags.text('domain') as string);
  const { openApiSource } = await import('../tools/compare/api-source.ts');
  return openApiSource({ kubeconfig: { file, context: flags.text('context') } }, domain, runtime);
}

export function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  const settings = readSettings(flags);
  const report = flags.isOn('json') ? jsonReport() : textReport();
  return withRuntime(async (runtime) => {
    const comparison = new Comparison(settings, runtime);
    const { tally } = comparison;
    const asked = (): number => tally.same + tally.different + tally.unanswered;
    let source: QuestionSource | undefined;
    let progress: Progress | undefined;
    let error: string | undefined;
    // Once `head` has left, or the operator presses Ctrl-C, the servers are left alone.
    process.stdout.once('error', () => comparison.stop(new Error('the output was closed')));
    try {
      source = await openSource(flags, runtime);
      progress = new Progress(source, tally, runtime.clock);
      process.once('SIGINT', () => comparison.stop(new Error('interrupted')));
      await comparison.run(source, (difference) => {
        progress?.clear();
        return print(report.difference(difference));
      });
      if (asked() === 0) error = 'every question was left out, so nothing was compared';
    } catch (caught) {
      if (caught instanceof UsageError) throw caught;
      error = messageOf(caught);
    } finally {
      progress?.stop();
    }
    if (asked() > 0 || flags.isOn('json')) {
      await print(report.summary({ tally, source: source?.describe() ?? '', error }));
    }
    if (error === undefined) return tally.different > 0 ? 1 : tally.unanswered > 0 ? INCOMPLETE : 0;
    await print(`truename compare: ${printable(error)}`, process.stderr);
    return INCOMPLETE;
  });
}
