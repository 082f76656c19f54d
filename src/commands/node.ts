import { NodeAgent } from '../node/node-agent.ts';
import { runDaemon, serviceOf } from './daemon.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';
import { NODE_FLAGS, nodeSettings } from './node-flags.ts';
import { relayProviderOf } from './relay-flags.ts';
import { printInformation, SERVE_FLAGS } from './serve.ts';

// Sharing ports with a successor needs the batched transport.
const { dgram: _, ...SHARED_FLAGS } = SERVE_FLAGS;
const FLAGS = { ...SHARED_FLAGS, ...NODE_FLAGS };

export const help = `Usage: truename node -localip IP,... [flags]

Serves DNS on a node, with the flags and the Corefile template of NodeLocal DNSCache. It creates an
interface and rules for iptables and nftables, so it needs NET_ADMIN and the host's network.

${describeFlags(FLAGS)}

Examples:
  truename node -localip 169.254.20.10,10.96.0.10 -conf /etc/Corefile -upstreamsvc kube-dns-upstream
  truename node -localip 169.254.20.10 -nodeip 10.0.0.7 \\
    -relay https://10.96.0.54:8443 -relay-ca ca.crt -relay-token token`;

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  flags.expectNoPositionals();
  if (await printInformation(flags)) return 0;
  // kubelet leaves this if a Service is younger than the container. Ending brings a new container.
  const unexpanded = args.find((arg) => /\$\(\w+\)/.test(arg));
  if (unexpanded) throw new UsageError(`${unexpanded} names a variable that the container does not have`);
  const relay = await relayProviderOf(flags);
  const settings = nodeSettings(flags, process.env, relay !== undefined);
  const parsing = { defaultPort: flags.integer('dns.port', 1, 0xffff), environment: process.env };

  let agent: NodeAgent | undefined;
  let hasStarted = false;
  const code = await runDaemon('node', flags, async (runtime) => {
    const started = await NodeAgent.create(settings, parsing, runtime, relay);
    agent = started;
    const server = await started.start().catch(async (error) => {
      await started.shutDown();
      throw error;
    });
    hasStarted = true;
    void relay?.reportReady(runtime, new AbortController().signal);
    return { ...serviceOf(server), shutDown: () => started.shutDown() };
  });
  // It was told to end while it still waited for the cluster's data.
  if (code === 0 && !hasStarted) await agent?.shutDown();
  return code;
}
