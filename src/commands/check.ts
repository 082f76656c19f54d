import { printable } from '../base/printable.ts';
import { FileError } from '../base/text-file.ts';
import { withStandIns } from '../node/template.ts';
import { Directives } from '../server/directives.ts';
import { makePlan, type Plan } from '../server/plan.ts';
import { COREFILE_FLAGS, corefileReader } from './corefile-source.ts';
import { describeFlags, Flags } from './flags.ts';
import { print } from './output.ts';
import { counted } from './outside/words.ts';
import { formatJson } from './terminal.ts';

const FLAGS = { ...COREFILE_FLAGS, json: { help: 'print the findings as JSON' } } as const;

export const help = `Usage: truename check [FILE] [flags]

Reads a Corefile and the files that it names, and prints every error and warning. It binds nothing and
contacts nothing. The placeholders of a NodeLocal DNSCache template are filled with example addresses.
Exit code: 0 if the server would accept the Corefile, 1 if not.

${describeFlags(FLAGS)}

Examples:
  truename check Corefile
  kubectl -n kube-system get configmap coredns -o jsonpath='{.data.Corefile}' | truename check -conf stdin`;

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  flags.takePositionalAs('conf');
  flags.expectNoPositionals();
  const readCorefile = await corefileReader(flags, { prepare: withStandIns });
  let findings: Pick<Plan, 'errors' | 'warnings'>;
  try {
    findings = await makePlan(readCorefile(), new Directives(), process.cwd());
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    findings = { errors: [error.message], warnings: [] };
  }
  const { errors, warnings } = findings;
  const lines = [
    ...errors.map((error) => `error: ${error}`),
    ...warnings.map((warning) => `warning: ${warning}`),
    `${flags.text('conf')}: ${counted(errors.length, 'error')}, ${counted(warnings.length, 'warning')}`,
  ];
  const valid = errors.length === 0;
  await print(flags.isOn('json') ? formatJson({ valid, errors, warnings }) : lines.map(printable).join('\n'));
  return valid ? 0 : 1;
}
