import { resolve } from 'node:path';
import { type AdminClient, UnreachableError } from '../admin/client.ts';
import { isHostLabel } from '../base/json-fields.ts';
import { printable } from '../base/log.ts';
import { FileError } from '../base/text-file.ts';
import type { ObjectName } from '../cluster/objects.ts';
import { withRuntime } from '../tools/common/runtime.ts';
import { formatJson } from '../tools/common/terminal.ts';
import { isStandardInput } from '../tools/common/text-stream.ts';
import { examine } from '../tools/doctor/examine.ts';
import { isUrl } from '../tools/doctor/readings.ts';
import { formatDiagnosis } from '../tools/doctor/report.ts';
import {
  type DoctorRequest,
  MAX_NAMES,
  MAX_SERVERS,
  PROGRAMS,
  type Program,
} from '../tools/doctor/request.ts';
import { ADMIN_FLAGS, chosenServer } from './admin-flags.ts';
import { nameArgument, serverArgument, timeoutArgument } from './arguments.ts';
import { COREFILE_FLAGS, corefileReader } from './corefile-source.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';
import { print } from './output.ts';

const FLAGS = {
  conf: { value: 'FILE', help: 'a Corefile; "stdin" reads it from a pipe' },
  'dns.port': COREFILE_FLAGS['dns.port'],
  'resolv-conf': { value: 'FILE', help: "read this in place of the Corefile's /etc/resolv.conf" },
  server: { value: 'ADDRESS', help: 'a replica to ask; may be repeated' },
  'replicas-of': { value: 'NS/SERVICE', help: 'ask the pods of this Service, such as kube-system/kube-dns' },
  metrics: { value: 'URL|FILE', help: "a server's /metrics page; may be repeated" },
  log: { value: 'FILE', help: 'a server\'s log; "-" reads it from a pipe; may be repeated' },
  kubeconfig: {
    value: 'FILE',
    help: "reach the API server with this, and not as the Corefile's server does",
  },
  context: { value: 'NAME', help: "another context than the kubeconfig's current one" },
  as: { value: 'USER', help: "test this user's rights, such as system:serviceaccount:kube-system:coredns" },
  name: { value: 'NAME', help: 'a name to ask besides those that changed last; may be repeated' },
  signed: { value: 'NAME', help: 'a name with DNSSEC signatures, to test the cache with' },
  domain: { value: 'ZONE', help: 'the cluster domain, if no Corefile says and it is not cluster.local' },
  program: { value: 'NAME', help: 'coredns or truename, if no metrics or log say which it is' },
  timeout: { value: 'DURATION', default: '2s', help: 'how long to wait for a DNS reply' },
  offline: { help: 'only read files, and send nothing' },
  ...ADMIN_FLAGS,
} as const;

type DoctorFlags = Flags<keyof typeof FLAGS>;

const NOT_EXAMINED = 3;

export const help = `Usage: truename doctor [flags]

Checks a Corefile, resolv.conf, the upstreams, access to the API server, the data's age and whether the
replicas agree, and gives a remedy for each finding. Of each of the five incidents it says whether it was
seen, is possible, or is prevented. Without --conf, --server or --metrics it examines the truename
that runs here; with them, any truename or CoreDNS.

It contacts only what you name and what that Corefile or server uses. It sends a few dozen queries to each
replica, one at a time, and at most three to each upstream.

Exit code: 0 if there is no problem and no incident was seen, 1 otherwise, 2 for a wrong command line,
3 if there was nothing to examine or a file could not be read.

${describeFlags(FLAGS)}

Examples:
  kubectl -n kube-system exec deploy/truename-server -- truename doctor --replicas-of kube-system/kube-dns
  truename doctor --conf Corefile --resolv-conf node-resolv.conf --offline
  truename doctor --server 10.244.0.5 --server 10.244.1.7 --metrics http://10.244.0.5:9153 --kubeconfig ~/.kube/config
  kubectl -n kube-system logs -l k8s-app=kube-dns --prefix --previous --tail=-1 | truename doctor --log -`;

function serviceArgument(text: string): ObjectName {
  const [namespace = '', name = '', ...more] = text.split('/');
  if (isHostLabel(namespace) && isHostLabel(name) && more.length === 0) return { namespace, name };
  throw new UsageError(`-replicas-of takes NAMESPACE/SERVICE, not ${JSON.stringify(text)}`);
}

function programArgument(text: string): Program {
  const program = PROGRAMS.find((each) => each.toLowerCase() === text.toLowerCase());
  if (program) return program;
  throw new UsageError(`-program takes coredns or truename, not ${JSON.stringify(text)}`);
}

function checkCombination(flags: DoctorFlags): void {
  flags.takePositionalAs('conf');
  flags.expectNoPositionals();
  for (const [name, most] of [
    ['server', MAX_SERVERS],
    ['metrics', MAX_SERVERS],
    ['log', MAX_SERVERS],
    ['name', MAX_NAMES],
  ] as const) {
    if (flags.all(name).length > most) throw new UsageError(`-${name} may be given at most ${most} times`);
  }
  if (
    [...flags.all('conf'), ...flags.all('log'), ...flags.all('metrics')].filter(isStandardInput).length > 1
  ) {
    throw new UsageError('only one of -conf, -log and -metrics can read the pipe');
  }
  if (flags.has('context') && !flags.has('kubeconfig'))
    throw new UsageError('-context has no effect without -kubeconfig');
  for (const place of flags.all('metrics')) {
    if (isUrl(place) ? URL.canParse(place) : !/^[\w.[\]:-]+:\d+(?:\/metrics)?$/.test(place)) continue;
    throw new UsageError(
      `-metrics takes a file, or a URL such as http://10.244.0.5:9153, not ${JSON.stringify(place)}`,
    );
  }
  const asking = (['server', 'replicas-of', 'kubeconfig', 'as', 'name', 'signed'] as const).find((name) =>
    flags.has(name),
  );
  const online = asking ?? (flags.all('metrics').some(isUrl) ? 'metrics with a URL' : undefined);
  if (flags.isOn('offline') && online) throw new UsageError(`-offline and -${online} exclude each other`);
}

/** A log, a kubeconfig or a resolv.conf can be examined without a server too. */
function serverHere(flags: DoctorFlags): Promise<AdminClient | undefined> {
  const hasMore = (['log', 'kubeconfig', 'resolv-conf'] as const).some((name) => flags.has(name));
  return chosenServer(flags).catch((error) => {
    if (hasMore && error instanceof UnreachableError) return undefined;
    throw error;
  });
}

async function readRequest(flags: DoctorFlags): Promise<DoctorRequest> {
  checkCombination(flags);
  const optional = <T>(name: keyof typeof FLAGS, read: (text: string) => T): T | undefined =>
    flags.has(name) ? read(flags.text(name) as string) : undefined;
  const fromArguments = {
    resolvConf: optional('resolv-conf', (path) => resolve(path)),
    servers: flags.all('server').map((text) => serverArgument('-server', text)),
    replicasOf: optional('replicas-of', serviceArgument),
    metrics: flags.all('metrics'),
    logs: flags.all('log'),
    kubeconfig: optional('kubeconfig', (file) => ({ file, context: flags.text('context') })),
    impersonated: flags.text('as'),
    names: flags.all('name').map((text) => nameArgument('-name', text)),
    signedName: optional('signed', (text) => nameArgument('-signed', text)),
    domain: optional('domain', (text) => nameArgument('-domain', text)),
    program: optional('program', programArgument),
    timeout: timeoutArgument(flags.text('timeout') as string),
    offline: flags.isOn('offline'),
  };
  // What the local server says of itself must not vouch for another that the operator has pointed at.
  const isElsewhere = (['conf', 'server', 'metrics'] as const).some((name) => flags.has(name));
  const name = flags.text('conf');
  return {
    ...fromArguments,
    running: flags.has('admin') || !isElsewhere ? await serverHere(flags) : undefined,
    corefile: name === undefined ? undefined : { name, parsed: (await corefileReader(flags))() },
  };
}

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  try {
    const request = await readRequest(flags);
    const diagnosis = await withRuntime((runtime) => examine(request, runtime));
    const { findings, incidents } = diagnosis;
    const healthy =
      !findings.some(({ level }) => level === 'problem') &&
      !incidents.some(({ verdict }) => verdict === 'seen');
    await print(
      flags.isOn('json')
        ? formatJson({ healthy, ...diagnosis })
        : formatDiagnosis(diagnosis, process.stdout.columns),
    );
    return healthy ? 0 : 1;
  } catch (error) {
    if (!(error instanceof FileError || error instanceof UnreachableError)) throw error;
    const hint =
      error instanceof UnreachableError
        ? '\nTo examine another server, give --conf, --server, --metrics or --log.'
        : '';
    await print(`truename doctor: ${printable(error.message)}${hint}`, process.stderr);
    return NOT_EXAMINED;
  }
}
