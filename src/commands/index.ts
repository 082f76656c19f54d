import { RefusedError, UnreachableError } from '../admin/client.ts';
import { messageOf } from '../base/errors.ts';
import { printable } from '../base/log.ts';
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
  audit: { summary: 'print the "allow" lines that cover an audited run', load: () => import('./audit.ts') },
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

/** Words that people try, and the flags that they stand for. */
const SYNONYMS: Readonly<Record<string, string>> = {
  help: '--help',
  version: '--version',
  '-v': '--version',
  '-V': '--version',
  plugins: '--plugins',
};

/** Other tools' words for a command, which here takes other arguments. */
const OTHER_NAMES: Readonly<Record<string, RegExp>> = {
  '-conf Corefile': /^(?:serve|server|run|start)$/,
  check: /^(?:validate|verify|lint|test|configtest|checkconf)$/,
  explain: /^(?:dig|query|lookup|nslookup|resolve|trace)$/,
  doctor: /^(?:status|health|diagnose)$/,
  top: /^stats$/,
  compare: /^diff$/,
  'cache flush': /^flush$/,
  'cache dump': /^dump$/,
};

function spelledOut(args: readonly string[]): readonly string[] {
  const [first = '', second = '', ...rest] = args;
  if (first === 'help' && Object.hasOwn(COMMANDS, second)) return [second, '--help'];
  if (Object.hasOwn(COMMANDS, first) && second === 'help' && rest.length === 0) return [first, '--help'];
  return Object.hasOwn(SYNONYMS, first) ? args.with(0, SYNONYMS[first] as string) : args;
}

function unknownCommand(word: string): UsageError {
  const meant = Object.keys(OTHER_NAMES).find((name) => OTHER_NAMES[name]?.test(word));
  let remedy = `the commands are ${Object.keys(COMMANDS).join(', ')}`;
  if (meant) remedy = `try "truename ${meant}"`;
  else if (/corefile|\//i.test(word)) remedy = `to serve it, write "truename -conf ${word}"`;
  return new UsageError(`${JSON.stringify(word)} is not a command; ${remedy}`);
}

export async function main(written: readonly string[]): Promise<number> {
  const args = spelledOut(written);
  const [first = '-'] = args;
  const named = Object.hasOwn(COMMANDS, first) ? COMMANDS[first] : undefined;
  const title = named ? `truename ${first}` : 'truename';
  try {
    if (!named && !first.startsWith('-')) throw unknownCommand(first);
    const command = await (named ? named.load() : import('./serve.ts'));
    if (!args.some((arg) => /^--?(?:h|help)$/.test(arg))) return await command.run(args.slice(named ? 1 : 0));
    await print(named ? command.help : command.help + commandList());
    return 0;
  } catch (error) {
    const isUsage = error instanceof UsageError;
    const late = isUsage && !named ? args.find((arg) => Object.hasOwn(COMMANDS, arg)) : undefined;
    const hint = late ? `; a command comes first, as in "truename ${late} [flags]"` : '';
    const lines = `${messageOf(error)}${hint}`.split('\n').map(printable).join('\n');
    await print(`${title}: ${lines}${isUsage ? `\nSee "${title} --help".` : ''}`, process.stderr);
    if (error instanceof UnreachableError || error instanceof RefusedError) return 3;
    return isUsage ? 2 : 1;
  }
}
