import type { ServerBlock } from '../../corefile/corefile.ts';
import type { Directive } from '../../corefile/directive.ts';
import { parseZones } from '../../corefile/zones.ts';
import { closestZone, type LowerName } from '../../wire/name.ts';
import { type CorefileSummary, placeOf } from './configuration.ts';
import type { FindingList } from './findings.ts';

const HARM = 'resolvers such as musl then take the name itself to be missing';

interface Rule {
  readonly line: Directive;
  readonly type: string;
  readonly zones: readonly LowerName[];
  /** Its `match` and `expr` lines. Empty if it takes every name of its zones. */
  readonly filter: string;
  readonly denies: boolean;
  readonly answers: boolean;
}

function ruleOf(line: Directive, { keys }: ServerBlock): Rule {
  const [, type = '', ...zones] = line.args;
  const argsOf = (...names: string[]): string[] =>
    line.options.flatMap(({ name, args }) => (names.includes(name) ? args : []));
  return {
    line,
    type: type.toUpperCase(),
    zones: zones.length > 0 ? zones.flatMap((text) => parseZones(text) ?? []) : keys.map(({ zone }) => zone),
    filter: argsOf('match', 'expr').join(' '),
    denies: argsOf('rcode').at(-1)?.toUpperCase() === 'NXDOMAIN',
    answers: argsOf('answer').length > 0,
  };
}

const covers = (wide: Rule, narrow: Rule): boolean =>
  ['', narrow.filter].includes(wide.filter) && narrow.zones.every((zone) => closestZone(zone, wide.zones));

function checkTemplates(
  block: ServerBlock,
  warn: (line: Directive, text: string, remedy: string) => void,
): void {
  const rules = block.directives.filter(({ name }) => name === 'template').map((line) => ruleOf(line, block));
  const taking = (type: string, rule: Rule): Rule | undefined =>
    rules.find((other) => [type, 'ANY'].includes(other.type) && covers(other, rule));
  for (const rule of rules) {
    const zones = rule.zones.join(' ');
    if (rule.type === 'AAAA' && rule.denies && !taking('A', rule)?.denies) {
      const text = `"template" answers NXDOMAIN to AAAA for names in ${zones} that exist, and ${HARM}`;
      warn(rule.line, text, 'write "rcode NOERROR", which gives an empty answer');
    }
    if (rule.type !== 'A' || !rule.answers) continue;
    const forAaaa = taking('AAAA', rule);
    const remedy = 'put a "template IN AAAA" for the same names, without an answer, next to it';
    if (forAaaa?.type === 'ANY' && forAaaa.denies) {
      warn(
        rule.line,
        `the names that "template" makes get NXDOMAIN to AAAA from line ${forAaaa.line.line}, and ${HARM}`,
        remedy,
      );
    } else if (
      !rules.some(({ type }) => type === 'AAAA') &&
      !forAaaa &&
      block.directives.some(({ name }) => name === 'forward')
    ) {
      warn(
        rule.line,
        `the names that "template" makes get NXDOMAIN to AAAA unless the upstream has them too, and ${HARM}`,
        remedy,
      );
    }
  }
}

/** Finds where a Corefile denies a name for AAAA while it exists for A. */
export function checkAaaaDenials({ corefile }: CorefileSummary, notes: FindingList): void {
  const seen = new Set<string>();
  for (const block of corefile.blocks) {
    checkTemplates(block, (line, text, remedy) => {
      if (!seen.has(placeOf(line))) notes.warn('corefile', `${placeOf(line)}: ${text}`, remedy);
      seen.add(placeOf(line));
    });
  }
}
