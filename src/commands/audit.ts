import type { ItemOf } from '../admin/protocol.ts';
import { printable } from '../base/log.ts';
import { formatJson } from '../tools/common/terminal.ts';
import { type LowerName, parentOf, ROOT } from '../wire/name.ts';
import { ADMIN_FLAGS, chosenServer } from './admin-flags.ts';
import { exitCodeOf, FINDINGS_FLAGS, missingLines, namespaceOf } from './findings.ts';
import { describeFlags, Flags } from './flags.ts';
import { print } from './output.ts';

const FLAGS = { ...FINDINGS_FLAGS, ...ADMIN_FLAGS } as const;

export const help = `Usage: truename audit [flags]

Prints the "allow" lines that cover every outside name which pods have asked for while "policy" has had
"audit". What else would have been refused follows as comments.

${describeFlags(FLAGS)}

Exit code: 0 done, 2 a wrong command line, 3 the server could not be asked, 4 some of the fleet did not report.

Examples:
  truename audit --namespace shop
  kubectl -n kube-system exec deploy/truename-relay -- truename audit --fleet`;

/**
 * A client chose the name, and these lines go into a Corefile, where a brace, a quote or a # would be syntax. One query
 * for the root or a top-level domain must not allow all below it.
 */
const PLAIN_NAME = /^(?:[\w-]+\.){2,}$/;
const ZONES_A_LINE = 4;

/** Without those that another one covers. Neighbours in a domain stand together. */
function outermost(names: readonly LowerName[]): LowerName[] {
  const all = new Set(names);
  const isCovered = (name: LowerName): boolean =>
    name !== ROOT && (all.has(parentOf(name)) || isCovered(parentOf(name)));
  const keyOf = (name: string): string => name.split('.').reverse().join(' ');
  return names.filter((name) => !isCovered(name)).sort((one, other) => (keyOf(one) < keyOf(other) ? -1 : 1));
}

function auditLines(findings: ItemOf<'findings'>): string[] {
  const { rows, isPartial } = findings;
  const lines: string[] = [];
  const comments = missingLines(findings);
  for (const namespace of [...new Set(rows.map((row) => row.namespace))].sort()) {
    const own = rows.filter((row) => row.namespace === namespace);
    const names = own.filter(({ kind }) => kind === 'outside').map(({ name }) => name as LowerName);
    const isPlain = (name: string): boolean => /^[a-z0-9-]+$/.test(namespace) && PLAIN_NAME.test(name);
    const zones = outermost(names.filter(isPlain)).map((name) => name.slice(0, -1));
    for (let at = 0; at < zones.length; at += ZONES_A_LINE)
      lines.push(`allow ${namespace} ${zones.slice(at, at + ZONES_A_LINE).join(' ')}`);
    for (const name of names.filter((it) => !isPlain(it)))
      comments.push(`${namespace} also asked for ${JSON.stringify(name)}, which is left to you`);
    for (const { kind, name, cause } of own.filter((row) => row.kind !== 'outside')) {
      const what = kind === 'hidden' ? `the namespace ${name}` : name || 'queries';
      comments.push(`${namespace} would still be refused ${what}: ${cause}`);
    }
  }
  if (rows.length === 0) comments.push('No pod has asked for an outside name yet.');
  if (isPartial) comments.push('There were more names than are kept, so these lines do not cover all.');
  return [...lines, ...comments.map((text) => `# ${printable(text)}`)];
}

export async function run(args: readonly string[]): Promise<number> {
  const flags = new Flags(FLAGS, args);
  flags.expectNoPositionals();
  const inquiry = { topic: 'audit', namespace: namespaceOf(flags), fleet: flags.isOn('fleet') } as const;
  const findings = await (await chosenServer(flags)).get('findings', inquiry);
  await print(flags.isOn('json') ? formatJson(findings) : auditLines(findings).join('\n'));
  return exitCodeOf(findings);
}
