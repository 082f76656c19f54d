import { RefusedError, UnreachableError } from '../admin/client.ts';
import { messageOf } from '../base/errors.ts';
import { printable } from '../base/printable.ts';
import { UsageError } from './flags.ts';
import { print } from './output.ts';

export interface Command {
  /** Printed for `--help`. */
  readonly help: string;
  /** Gives the exit code. */
  run(args: readonly string[]): Promise<number>;
}

/** Each is loaded only when it runs: a command shares its pod's memory limit with the server. */
const COMMANDS: Readonly<Record<string, { readonly summary: string; load(): Promise<Command> }>> = {
  node: {
    summary: 'serve on a node, in place of NodeLocal DNSCache or dnsmasq',
    load: () => import('./node.ts'),
  },
  explain: {
    summary: 'show how a running server answers a name, and why',
    load: () => import('./explain.ts'),
  },
  top: { summary: 'watch the heaviest clients, names, denials and failures', load: () => import('./top.ts') },
  cache: { summary: 'list or forget what upstreams have said', load: () => import('./cache.ts') },
  check: { summary: 'find every error in a Corefile, without serving it', load: () => import('./check.ts') },
  doctor: {
    summary: 'find what is wrong with a server, and which incidents it is open to',
    load: () => import('./doctor.ts'),
  },
  compare: {
    summary: 'ask two servers the same questions, before a switch',
    load: () => import('./compare.ts'),
  },
  relay: { summary: 'watch the API server once, for every node', load: () => import('./relay.ts') },
};

function commandList(): string {
  const lines = Object.entries(COMMANDS).map(([name, { summary }]) => `  ${name.padEnd(8)} ${summary}`);
  return `\n\nCommands, each with its own --help:\n${lines.join('\n')}`;
}

export async function main(args: readonly string[]): Promise<number> {
  const [first = ''] = args;
  const named = Object.hasOwn(COMMANDS, first) ? COMMANDS[first] : undefined;
  const title = named ? `truename ${first}` : 'truename';
  try {
    const command = await (named ? named.load() : import('./serve.ts'));
    if (!args.some((arg) => /^--?(?:h|help)$/.test(arg))) return await command.run(args.slice(named ? 1 : 0));
    await print(named ? command.help : command.help + commandList());
    return 0;
  } catch (error) {
    const isUsage = error instanceof UsageError;
    const lines = messageOf(error).split('\n').map(printable).join('\n');
    await print(`${title}: ${lines}${isUsage ? `\nSee "${title} --help".` : ''}`, process.stderr);
    if (error instanceof UnreachableError || error instanceof RefusedError) return 3;
    return isUsage ? 2 : 1;
  }
}
