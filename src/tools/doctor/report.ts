import wrapAnsi from 'wrap-ansi';
import { printable } from '../../base/log.ts';
import { paint, type Style } from '../common/terminal.ts';
import { counted } from '../common/words.ts';
import type { Diagnosis } from './examine.ts';
import { AREAS, type Finding } from './findings.ts';
import type { Verdict } from './verdicts.ts';

const STYLES: Readonly<Record<Finding['level'] | Verdict['verdict'], Style>> = {
  ok: 'green',
  warning: 'yellow',
  problem: 'red',
  skipped: 'dim',
  seen: 'red',
  possible: 'yellow',
  prevented: 'green',
};

const LABEL_WIDTH = 11;
const INDENT = ' '.repeat(2 + LABEL_WIDTH);

/**
 * The worst comes last, where a small screen still shows it. `columns` is undefined for a pipe, where each
 * finding keeps to one line.
 */
export function formatDiagnosis(diagnosis: Diagnosis, columns: number | undefined): string {
  const { program, findings, incidents, sent } = diagnosis;
  const width = columns ? Math.max(columns - INDENT.length - 2, 30) : Number.POSITIVE_INFINITY;
  const paragraph = (text: string, style?: Style, hang = ''): string =>
    wrapAnsi(printable(text), width)
      .split('\n')
      .map((line) => paint(line, style))
      .join(`\n${INDENT}${hang}`);
  const labelled = (label: keyof typeof STYLES, text: string): string =>
    `  ${paint(label.padEnd(LABEL_WIDTH), STYLES[label])}${text}`;
  const remedyLine = (remedy: string): string => INDENT + paragraph(`> ${remedy}`, 'cyan', '  ');

  const findingLines = ({ level, text, remedy }: Finding, prefix = ''): string[] => [
    labelled(level, paragraph(prefix + text)),
    ...(remedy ? [remedyLine(remedy)] : []),
  ];
  const complaints = (level: Finding['level']): string[] =>
    findings.flatMap((each) => (each.level === level ? findingLines(each, `${AREAS[each.area]}: `) : []));
  const incidentLines = (wanted: Verdict['verdict']): string[] =>
    incidents
      .filter(({ verdict }) => verdict === wanted)
      .flatMap(({ number, title, verdict, evidence, remedies }) => [
        labelled(verdict, paragraph(`${number}. ${title}`, 'bold')),
        ...evidence.map((text) => INDENT + paragraph(`- ${text}`, undefined, '  ')),
        ...remedies.map(remedyLine),
      ]);
  const section = (title: string, body: readonly string[]): string[] =>
    body.length > 0 ? [paint(title, 'bold'), ...body] : [];

  const calm = findings.filter(({ level }) => level === 'ok' || level === 'skipped');
  const judged = program === 'unknown' ? 'if it is CoreDNS (--metrics or --program tells)' : `for ${program}`;
  const parts = [
    Object.entries(AREAS).flatMap(([area, title]) =>
      section(
        title,
        calm.flatMap((each) => (each.area === area ? findingLines(each) : [])),
      ),
    ),
    section(`The five incidents, ${judged}`, [...incidentLines('prevented'), ...incidentLines('possible')]),
    section('Findings', [...complaints('warning'), ...complaints('problem'), ...incidentLines('seen')]),
  ];
  const lines = parts.filter((part) => part.length > 0).flatMap((part) => [...part, '']);

  const having = (level: Finding['level']): number => findings.filter((each) => each.level === level).length;
  const judgedAs = (verdict: Verdict['verdict']): string =>
    `${incidents.filter((each) => each.verdict === verdict).length} ${verdict}`;
  lines.push(
    `${counted(having('problem'), 'problem')}, ${counted(having('warning'), 'warning')}. ` +
      `Incidents: ${judgedAs('seen')}, ${judgedAs('possible')}, ${judgedAs('prevented')}.`,
    paint(
      `Sent ${counted(sent.dnsQueries, 'DNS query', 'DNS queries')} and ${counted(sent.apiRequests, 'API request')}.`,
      'dim',
    ),
  );
  return lines.join('\n');
}
