import type { ItemOf } from '../admin/protocol.ts';
import { type Flags, UsageError } from './flags.ts';

/** What `top --since` and `audit` have in common. */

export const FINDINGS_FLAGS = {
  namespace: { value: 'NAME', alias: 'n', help: 'only the pods of this namespace' },
  fleet: { help: 'on a relay: ask every node and every relay' },
} as const;

const MAX_NAMED = 50;
/** The findings are shown, but some server's are not among them. */
const INCOMPLETE = 4;

/** @throws UsageError */
export function namespaceOf(flags: Flags<'namespace'>): string | undefined {
  const namespace = flags.text('namespace');
  if (namespace === undefined || /^[a-z0-9-]{1,63}$/.test(namespace)) return namespace;
  throw new UsageError(`${JSON.stringify(namespace)} is not the name of a namespace`);
}

/** One line for each reason why servers did not report. */
export function missingLines({ missing = [] }: ItemOf<'findings'>): string[] {
  return [...new Set(missing.map(({ reason }) => reason))].map((reason) => {
    const names = missing.filter((it) => it.reason === reason).map(({ name }) => name);
    const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more (--json lists all)` : '';
    return `No report from ${names.slice(0, MAX_NAMED).join(', ')}${more}: ${reason}`;
  });
}

export const exitCodeOf = ({ missing = [] }: ItemOf<'findings'>): number =>
  missing.length > 0 ? INCOMPLETE : 0;
