import { formatHostPort, type HostPort, parseHostPort } from '../base/address.ts';
import { messageOf } from '../base/errors.ts';
import type { Runtime } from '../base/runtime.ts';
import { EXPOSITION_TYPE, expose } from '../plugins/prometheus/exposition.ts';
import { reportProcess } from '../plugins/prometheus/process-metrics.ts';
import { type RelayServer, type RelaySettings, startRelay } from '../relay/server.ts';
import { HttpEndpoint } from '../server/http-endpoint.ts';
import { COREFILE_FLAGS, corefileReader } from './corefile-source.ts';
import { DAEMON_FLAGS, runDaemon, serviceOf } from './daemon.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';

export const FLAGS = {
  listen: { value: 'ADDR', help: 'where nodes connect, such as :8443' },
  'tls-cert': { value: 'FILE', help: "the relay's certificate; read again as it rotates" },
  'tls-key': { value: 'FILE', help: 'its key' },
  allow: { value: 'NAMESPACE/NAME', help: 'a service account that may connect; may be repeated' },
  'remove-taint': { value: 'KEY', help: "take this taint off a node once that node's server is ready" },
  kubeconfig: { value: 'FILE', help: "reach the API server with this, not the pod's service account" },
  status: { value: 'ADDR', help: 'serve /health, /ready and /metrics there, over plain HTTP' },
  conf: { value: 'FILE', help: 'the central Corefile: nodes answer by it, and the relay serves it too' },
  'dns.port': COREFILE_FLAGS['dns.port'],
  ...DAEMON_FLAGS,
} as const;

type RelayServerFlags = Flags<keyof typeof FLAGS>;

const ACCOUNT = /^[a-z0-9-]+\/[a-z0-9.-]+$/;
const TAINT_KEY = /^(?:[a-z0-9.-]+\/)?[\w.-]+$/;

export const help = `Usage: truename relay --listen ADDR --tls-cert FILE --tls-key FILE --allow NAMESPACE/NAME [flags]

Watches the API server once, and feeds the servers that are started with --relay.

${describeFlags(FLAGS)}

Example:
  truename relay --listen :8443 --tls-cert tls.crt --tls-key tls.key --allow kube-system/truename-node`;

function required(flags: RelayServerFlags, name: 'listen' | 'tls-cert' | 'tls-key' | 'allow'): string {
  const value = flags.text(name);
  if (!value) throw new UsageError(`--${name} ${FLAGS[name].value} is required`);
  return value;
}

function addressOf(name: string, text: string): HostPort {
  const address = parseHostPort(text);
  if (!address) throw new UsageError(`--${name} takes HOST:PORT or :PORT, not ${JSON.stringify(text)}`);
  return address;
}

/** @throws UsageError */
export function settingsOf(flags: RelayServerFlags): RelaySettings {
  const listen = addressOf('listen', required(flags, 'listen'));
  const certFile = required(flags, 'tls-cert');
  const keyFile = required(flags, 'tls-key');
  required(flags, 'allow');
  const allowed = flags.all('allow').flatMap((text) => text.split(','));
  const odd = allowed.find((account) => !ACCOUNT.test(account));
  if (odd !== undefined) throw new UsageError(`--allow takes NAMESPACE/NAME, not ${JSON.stringify(odd)}`);
  const taint = flags.text('remove-taint');
  if (flags.all('remove-taint').length > 1 || (taint !== undefined && !TAINT_KEY.test(taint))) {
    throw new UsageError('--remove-taint takes the key of one taint, without a value or an effect');
  }
  if (flags.has('status')) addressOf('status', flags.text('status') ?? '');
  const file = flags.text('kubeconfig');
  return {
    listen,
    certFile,
    keyFile,
    allowed,
    taint,
    hasCorefile: flags.has('conf'),
    api: file ? { kubeconfig: { file } } : {},
  };
}

async function serveStatus(address: HostPort, relay: RelayServer, { log, metrics }: Runtime): Promise<void> {
  const endpoint = new HttpEndpoint(log, undefined);
  endpoint.add('/health', () => ({ status: 200, body: 'OK' }));
  endpoint.add('/ready', () =>
    relay.isReady() ? { status: 200, body: 'OK' } : { status: 503, body: 'relay' },
  );
  endpoint.add('/metrics', () => ({ status: 200, body: expose(metrics), contentType: EXPOSITION_TYPE }));
  reportProcess(metrics);
  await endpoint.listen(undefined, { ...address, shared: false }).catch((error: unknown) => {
    throw new Error(`cannot listen on ${formatHostPort(address)}: ${messageOf(error)}`);
  });
}

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  flags.expectNoPositionals();
  const settings = settingsOf(flags);
  const status = flags.has('status') && addressOf('status', flags.text('status') ?? '');
  const readCorefile = flags.has('conf') && (await corefileReader(flags));
  return runDaemon('relay', flags, async (runtime) => {
    const relay = await startRelay(settings, runtime);
    if (status) await serveStatus(status, relay, runtime);
    const dns = readCorefile ? serviceOf(await relay.serveDns(readCorefile)) : undefined;
    return {
      server: dns?.server,
      banner: () => [
        `relay on ${formatHostPort({ ...settings.listen, port: relay.port })}`,
        ...(dns?.banner() ?? []),
      ],
      reload: () => dns?.reload(),
      async shutDown(): Promise<void> {
        // DNS goes first, since it needs the watches throughout its lame duck period.
        await dns?.shutDown();
        relay.close();
      },
    };
  });
}
