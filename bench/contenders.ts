import type { ApiAccess } from '../test/lab/api-access.ts';
import { type Child, type Command, run } from '../test/lab/child.ts';
import { createPodNetwork, kubeadmCorefile, NODE_ADDRESS } from '../test/lab/dns-pod.ts';
import { CURRENT_COREDNS, DnsServer, SERVER_COMMAND } from '../test/lab/dns-server.ts';
import type { NetworkNamespace } from '../test/lab/namespace.ts';
import { programPath } from '../test/lab/programs.ts';
import { scratchDirectory } from '../test/lab/resources.ts';
import { ask } from '../test/support/dns-client.ts';
import { type NativePrograms, onServerCore } from './machine.ts';

/** `unsaved` is truename with `--state-dir off`. */
export type ContenderName = 'truename' | 'unsaved' | 'CoreDNS' | 'dnsmasq' | 'Unbound' | 'echo' | 'upstream';

/** A server on port 53 of a pod of its own, with an upstream of its own on that pod's node. */
export interface Contender {
  readonly name: ContenderName;
  readonly process: Child;
  readonly namespace: NetworkNamespace;
  /** Only for those that read a Corefile. */
  readonly server: DnsServer | undefined;
  /** Seconds from its launch until `/ready` said so. */
  readonly readyAfter?: number;
}

const DNSMASQ = `--keep-in-foreground --conf-file=/dev/null --pid-file= --no-hosts --no-resolv --no-poll --user=root
  --server=${NODE_ADDRESS} --cache-size=10000 --dns-forward-max=1000 --listen-address=127.0.0.1 --bind-interfaces`;

/** One thread, no validation, and nothing that costs time without being asked for. */
const UNBOUND = `server:
  interface: 127.0.0.1
  username: ""
  chroot: ""
  pidfile: ""
  use-syslog: no
  verbosity: 0
  num-threads: 1
  module-config: "iterator"
  do-ip6: no
  qname-minimisation: no
  minimal-responses: yes
  so-rcvbuf: 1m
  msg-cache-size: 32m
  rrset-cache-size: 64m
  outgoing-range: 900
  num-queries-per-thread: 450
forward-zone:
  name: "."
  forward-addr: ${NODE_ADDRESS}
`;

function plainCommand(name: ContenderName, programs: NativePrograms): Command {
  if (name === 'dnsmasq') return [programPath('dnsmasq'), ...DNSMASQ.split(/\s+/)];
  if (name === 'echo') return [programs.responder, 'echo', '127.0.0.1'];
  return [programPath('unbound'), '-d', '-c', `${scratchDirectory({ conf: UNBOUND })}/conf`];
}

/** `directive` is one more line for those that read a Corefile. */
export async function startContender(
  name: ContenderName,
  access: ApiAccess,
  programs: NativePrograms,
  directive = '',
): Promise<Contender> {
  const { namespace, node } = await createPodNetwork(access);
  node.spawn([programs.responder, 'resolve', NODE_ADDRESS]);
  if (!['truename', 'unsaved', 'CoreDNS'].includes(name)) {
    const process = namespace.spawn(onServerCore(plainCommand(name, programs)));
    const probe = (): unknown => ask({ host: '127.0.0.1', port: 53 }, 'up.example', 'A', { timeout: 500 });
    await process.waitFor('answer', () => namespace.inside(probe));
    return { name, process, namespace, server: undefined };
  }
  const [program = '', ...args] = name === 'CoreDNS' ? CURRENT_COREDNS : SERVER_COMMAND;
  if (name === 'unsaved') args.push('--state-dir=off');
  // As under a container runtime, the log goes into a pipe that another process reads.
  const piped = directive === 'log' ? ['bash', '-c', 'exec "$@" > >(cat >/dev/null)', 'bash'] : [];
  const command = [...piped, ...onServerCore([programPath(program), ...args])];
  const pods = directive.startsWith('autopath') ? 'pods verified' : undefined;
  const corefile = kubeadmCorefile({ pods }).replace('errors', `errors\n    ${directive}`);
  const launchedAt = performance.now();
  const server = await DnsServer.start(corefile, { command, namespace });
  await server.untilReady();
  return {
    name,
    process: server.process,
    namespace,
    server,
    readyAfter: (performance.now() - launchedAt) / 1000,
  };
}

export async function peerVersions(): Promise<string> {
  const commands = {
    CoreDNS: [...CURRENT_COREDNS, '-version'],
    dnsmasq: ['dnsmasq', '--version'],
    Unbound: ['unbound', '-V'],
  };
  const versions = Object.entries(commands).map(
    async ([name, command]) => `${name} ${/\d+(\.\d+)+/.exec(await run(command))?.[0]}`,
  );
  return (await Promise.all(versions)).join(', ');
}
