import { printable } from '../base/log.ts';
import { FileError } from '../base/text-file.ts';
import { formatJson } from '../tools/common/terminal.ts';
import { counted } from '../tools/common/words.ts';
import { CHECKS, type Role } from './check-roles.ts';
import { COREFILE_FLAGS } from './corefile-source.ts';
import { describeFlags, Flags, UsageError } from './flags.ts';
import { print } from './output.ts';

const OWN_FLAGS = {
  central: { value: 'FILE', help: "for a node: the relay's Corefile, as it would be handed over" },
  json: { help: 'print the findings as JSON' },
} as const;

export const help = `Usage: truename check [FILE] [flags]
       truename check node|relay FLAGS

Reads a Corefile and the files that it names, and prints every error and warning. It binds nothing and
contacts nothing. It takes all flags of the server, of a node or of a relay, and checks what they would start.
Without a node's flags, the placeholders of a NodeLocal DNSCache template are filled with example addresses.
Exit code: 0 if the server would accept the Corefile, 1 if not.

${describeFlags({ ...COREFILE_FLAGS, ...OWN_FLAGS })}

Examples:
  truename check Corefile
  kubectl -n kube-system get configmap coredns -o jsonpath='{.data.Corefile}' | truename check -conf stdin
  truename check -localip 169.254.20.10 -basecorefile Corefile.base -central Corefile`;

/** The word that names the role may be left out where the flags tell it. */
function roleOf(args: readonly string[]): [Role, readonly string[]] {
  const [first, ...rest] = args;
  if (first === 'node' || first === 'relay') return [first, rest];
  const has = (flag: RegExp): boolean => args.some((arg) => flag.test(arg));
  if (has(/^--?(?:localip|nodeip|basecorefile)(?:=|$)/)) return ['node', args];
  return [has(/^--?(?:listen|tls-cert|allow)(?:=|$)/) ? 'relay' : 'server', args];
}

export async function run(given: readonly string[]): Promise<number> {
  const [role, args] = roleOf(given);
  const { flags: definitions, check } = await CHECKS[role]();
  const flags: Flags = new Flags({ ...definitions, ...OWN_FLAGS }, args);
  flags.takePositionalAs('conf');
  flags.expectNoPositionals();
  if (flags.has('central') && role !== 'node')
    throw new UsageError("-central goes with a node's flags, such as -localip");
  const { name, errors, warnings } = await check(flags).catch((error) => {
    if (!(error instanceof FileError)) throw error;
    return { name: flags.text('conf') ?? role, errors: [error.message], warnings: [] };
  });
  const lines = [
    ...errors.map((error) => `error: ${error}`),
    ...warnings.map((warning) => `warning: ${warning}`),
    `${name}: ${counted(errors.length, 'error')}, ${counted(warnings.length, 'warning')}`,
  ];
  const valid = errors.length === 0;
  await print(flags.isOn('json') ? formatJson({ valid, errors, warnings }) : lines.map(printable).join('\n'));
  return valid ? 0 : 1;
}
