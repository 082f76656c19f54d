import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from '../../test/lab/resources.ts';

const REPLACEMENTS: readonly (readonly [RegExp, string])[] = [
  // Gone before 1.8.4.
  [/^\s*(upstream|resyncperiod|transfer to)\b.*$/gm, ''],
  [/^(\s*)proxy\b/gm, '$1forward'],
  // Added after it. None of them changes a first answer.
  [/^\s*(disable (success|denial)|servfail)\b.*$/gm, ''],
  [/^(\s*serve_stale \S+) immediate/gm, '$1'],
  [/^(\s*health_check \S+) domain .*/gm, '$1'],
];

/** The path of a copy that CoreDNS 1.8.4 may be able to read, if it cannot read the file itself. */
export function writeOlderForm(path: string): string {
  const text = REPLACEMENTS.reduce((text, [from, to]) => text.replace(from, to), readFileSync(path, 'utf8'));
  return join(scratchDirectory({ Corefile: text }), 'Corefile');
}
