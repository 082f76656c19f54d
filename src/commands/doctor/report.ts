import { counted } from '../outside/words.ts';
import type { Paint, Style } from '../terminal.ts';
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

/** Breaks at spaces only, so that a name or a path can be copied. */
function wrap(text: string, width: number): string[] {
  const lines: string[] = [];
  for (const word of text.split(' ')) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + word.length < width) lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(word);
  }
  return lines;
}

/** `columns` is undefined for a pipe, where each finding keeps to one line. */
export function formatDiagnosis(diagnosis: Diagnosis, paint: Paint, columns: number | undefined): string {
  const { program, findings, incidents, sent } = diagnosis;
  const width = columns ? Math.max(columns - INDENT.length - 2, 30) : Number.POSITIVE_INFINITY;
  const paragraph = (text: string, style?: Style, hang = ''): string =>
    wrap(text, width)
      .map((line) => paint(line, style))
      .join(`\n${INDENT}${hang}`);
  const labelled = (label: keyof typeof STYLES, text: string): string =>
    `  ${paint(label.padEnd(LABEL_WIDTH), STYLES[label])}${text}`;
  const remedyLine = (remedy: string): string => INDENT + paragraph(`> ${remedy}`, 'cyan', '  ');

  const lines: string[] = [];
  for (const [area, title] of Object.entries(AREAS)) {
    const own = findings.filter((finding) => finding.area === area);
    if (own.length > 0) lines.push(paint(title, 'bold'));
    for (const { level, text, remedy } of own) {
      lines.push(labelled(level, paragraph(text)), ...(remedy ? [remedyLine(remedy)] : []));
    }
  }
  const judged =
    program === 'unknown'
      ? 'if the server is CoreDNS (--metrics or --program tells which it is)'
      : `for ${program}`;
  lines.push('', paint(`The five incidents, ${judged}`, 'bold'));
  for (const { number, title, verdict, evidence, remedies } of incidents) {
    lines.push(
      labelled(verdict, paragraph(`${number}. ${title}`, 'bold')),
      ...evidence.map((text) => INDENT + paragraph(`- ${text}`, undefined, '  ')),
      ...remedies.map(remedyLine),
    );
  }
  const having = (level: Finding['level']): number => findings.filter((each) => each.level === level).length;
  const judgedAs = (verdict: Verdict['verdict']): string =>
    `${incidents.filter((each) => each.verdict === verdict).length} ${verdict}`;
  lines.push(
    '',
    `${counted(having('problem'), 'problem')}, ${counted(having('warning'), 'warning')}. ` +
      `Incidents: ${judgedAs('seen')}, ${judgedAs('possible')}, ${judgedAs('prevented')}.`,
    paint(
      `Sent ${counted(sent.dnsQueries, 'DNS query', 'DNS queries')} and ${counted(sent.apiRequests, 'API request')}.`,
      'dim',
    ),
  );
  return lines.join('\n');
}
