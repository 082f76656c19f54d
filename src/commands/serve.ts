import { CHAIN_ORDER } from '../chain/order.ts';
import { CLUSTER_SOURCE } from '../cluster/feed.ts';
import { Server } from '../server/server.ts';
import { COREFILE_FLAGS, corefileReader } from './corefile-source.ts';
import { DAEMON_FLAGS, runDaemon, serviceOf, versionLines } from './daemon.ts';
import { describeFlags, Flags } from './flags.ts';
import { print } from './output.ts';
import { RELAY_FLAGS, relayProviderOf } from './relay-flags.ts';

export const SERVE_FLAGS = {
  ...COREFILE_FLAGS,
  ...DAEMON_FLAGS,
  ...RELAY_FLAGS,
  dgram: { help: 'serve UDP through node:dgram instead of batched system calls' },
  version: { help: 'print the version' },
  plugins: { help: 'list the directives that are built' },
} as const;

const DEFAULT_COREFILE = '. {\n  whoami\n  log\n}\n';

export const help = `Usage: truename [flags]
       truename COMMAND [flags]

Serves DNS from a Corefile, as CoreDNS does. Flags take one dash or two.

${describeFlags(SERVE_FLAGS)}

Examples:
  truename -conf /etc/coredns/Corefile
  truename -conf Corefile -dns.port 1053`;

/** Prints what `-version` or `-plugins` asks for, and tells whether either was given. */
export async function printInformation(flags: Flags<'version' | 'plugins'>): Promise<boolean> {
  if (flags.isOn('version')) await print(versionLines().join('\n'));
  else if (flags.isOn('plugins')) await print(CHAIN_ORDER.toSorted().join('\n'));
  return flags.isOn('version') || flags.isOn('plugins');
}

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(SERVE_FLAGS, args);
  flags.expectNoPositionals();
  if (await printInformation(flags)) return 0;
  const readCorefile = await corefileReader(flags, { fallback: DEFAULT_COREFILE });
  const relay = await relayProviderOf(flags);
  return runDaemon('server', flags, async (runtime) => {
    const server = await Server.start({
      readCorefile: (lastGood) => lastGood ?? readCorefile(),
      runtime,
      batched: !flags.isOn('dgram'),
      provisions: relay ? [[CLUSTER_SOURCE, relay]] : [],
    });
    void relay?.reportReady(runtime, new AbortController().signal);
    return serviceOf(server);
  });
}
