import { readlinkSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Report, Scenario } from '../../scenarios/scenario.ts';
import { Child, type Command, run } from '../../test/lab/child.ts';
import { Container, entryPointOf } from '../../test/lab/image.ts';
import { outcomeOf } from '../../test/lab/lookups.ts';
import { NetworkNamespace } from '../../test/lab/namespace.ts';
import { NAMESPACES, programPath } from '../../test/lab/programs.ts';
import { scratchDirectory } from '../../test/lab/resources.ts';
import { ask } from '../../test/support/dns-client.ts';
import { say } from '../progress.ts';
import { type Architecture, Builder } from '../setup/builder.ts';

const COREFILE = '.:1053 {\n hosts {\n 192.0.2.7 image.example\n }\n}\n';
const NODE_PROGRAMS = [
  'ip -V',
  'nft --version',
  'iptables-nft-save --version',
  'iptables-legacy-save --version',
];
/** nft's own words once it has started. The emulator has no netfilter sockets. */
const NO_NETLINK = 'Unable to initialize Netlink socket: Protocol not supported';

/** From Linux 6.7, a user namespace has interpreters of its own, so the machine's are left alone. */
async function withArm64Interpreter(): Promise<Command> {
  const holder = new Child(['unshare', '--user', '--mount', 'sleep', 'infinity']);
  const userNamespace = (pid: number): string => readlinkSync(`/proc/${pid}/ns/user`);
  await holder.waitFor('user namespace', () => userNamespace(holder.pid) !== userNamespace(process.pid));
  for (const map of ['uid_map', 'gid_map']) writeFileSync(`/proc/${holder.pid}/${map}`, '0 0 4294967295');
  const within = ['nsenter', `--target=${holder.pid}`, '--user'];
  const register = 'mount -t binfmt_misc none "$0"; cat /usr/lib/binfmt.d/qemu-aarch64.conf >"$0/register"';
  await run([...within, '--mount', 'sh', '-ec', register, scratchDirectory()]);
  return within;
}

/** The entry point is sent each signal that an operator may send, from its first moment until it serves. */
async function trySignals(report: Report, root: string): Promise<void> {
  const image = { root, entryPoint: entryPointOf('server'), user: 65532, path: '/usr/local/bin' };
  const { monitor, pid } = await Container.start(image, await NetworkNamespace.create(), {
    ...{ args: ['-conf', '/Corefile'], env: {}, files: {}, user: image.user },
    ...{ capabilities: ['net_bind_service'], noNewPrivileges: true, readOnlyRoot: true },
  });
  for (; monitor.isRunning && !monitor.output.includes('truename-'); await sleep(2)) {
    for (const signal of ['SIGHUP', 'SIGUSR1', 'SIGUSR2']) process.kill(pid, signal);
  }
  await monitor.waitFor('reload', () => monitor.output.includes('Reloading complete'));
  report.equal('signals during the start open the inspector', monitor.output.includes('ws://'), false);
}

async function tryImages(report: Report, architecture: Architecture, within: Command): Promise<void> {
  say(`Building for ${architecture}`);
  const builder = new Builder(architecture, within);
  const [server, node] = [scratchDirectory({ Corefile: COREFILE }), scratchDirectory()];
  await builder.fromDockerfile('server', `--output=type=local,dest=${server}`);
  await builder.fromDockerfile('node', `--output=type=local,dest=${node}`);
  if (architecture === 'arm64') for (const root of [server, node]) await builder.addNodeFiles(root);
  const inside = (root: string, line: string): Command => [
    ...[...within, 'env', 'PATH=/usr/local/bin:/usr/sbin', programPath('chroot'), root],
    ...line.split(' '),
  ];

  const network = await NetworkNamespace.create();
  const print = async (name: string): Promise<string> =>
    (await run(inside(server, `node -p process.${name}`))).trim();
  report.equal(`${architecture}: Node's architecture`, await print('arch'), architecture.replace('amd', 'x'));
  report.note(`${architecture}: Node's version`, await print('version'));

  const running = network.spawn(inside(server, '/usr/local/bin/node /app/dist/cli.js -conf /Corefile'));
  const lookUp = async (tcp: boolean): Promise<string> =>
    outcomeOf(
      await network.inside(() => ask({ host: '127.0.0.1', port: 1053 }, 'image.example', 'A', { tcp })),
    );
  await running.waitFor('answer', () => lookUp(true), { timeout: 180_000, interval: 500 });
  report.equal(`${architecture}: the server's answer over UDP`, await lookUp(false), '192.0.2.7');
  report.equal(`${architecture}: on the fast path`, !running.output.includes('node:dgram'), true);

  if (architecture === 'amd64') await trySignals(report, server);

  const failed: string[] = [];
  for (const line of [...NODE_PROGRAMS, 'truename --version']) {
    const program = network.spawn(inside(node, line));
    const hasRun = (await program.exited).status === 0 || program.output.includes(NO_NETLINK);
    if (!hasRun) failed.push(`${line}: ${program.output.trim()}`);
  }
  report.equal(
    `${architecture}: the node image's programs that do not start`,
    failed.join() || 'none',
    'none',
  );
}

export default {
  title: 'Both images build and start for amd64, and under emulation for arm64',
  needs: [...NAMESPACES, 'buildah', 'qemu-aarch64-static'],
  async run(report): Promise<void> {
    await tryImages(report, 'amd64', []);
    await tryImages(report, 'arm64', await withArm64Interpreter());
  },
} satisfies Scenario;
