import { RecordClass } from '../../wire/constants.ts';
import { classNames, typeNames } from '../../wire/mnemonics.ts';
import type { ComparedField, Outline } from '../common/outline.ts';
import { formatJson, formatTable, paint } from '../common/terminal.ts';
import { counted } from '../common/words.ts';
import { type CompareCounts, describeQuestion } from './comparison.ts';
import type { Difference } from './judge.ts';

export interface Summary {
  readonly tally: CompareCounts;
  /** What the source says of itself. */
  readonly source: string;
  /** Why the comparison ended early. */
  readonly error: string | undefined;
}

/** Output comes piece by piece, so that no difference has to be kept. */
export interface CompareReport {
  difference(difference: Difference): string;
  summary(summary: Summary): string;
}

const MAX_RECORDS_SHOWN = 8;

const TITLES: Readonly<Record<ComparedField, string>> = {
  rcode: 'another outcome',
  answer: 'other records',
  authority: 'another authority',
  additional: 'other addresses for the targets',
  flags: 'other flags',
  ttl: 'another TTL',
};

/** What one side has in this field and the other has not. */
function peculiarTo(own: Outline, other: Outline, field: ComparedField): string[] {
  if (field === 'ttl') return [`TTL ${own.ttl}`];
  if (field === 'flags') return [own.flags.join(' ') || 'none'];
  if (field === 'rcode') {
    const isEmpty = own.rcode === 'NOERROR' && own.answer.length === 0;
    return [own.reason ?? (isEmpty ? 'NOERROR, with no records' : own.rcode), ...own.answer];
  }
  const others = new Set(other[field]);
  const lines = own[field].filter((line) => !others.has(line));
  const shared = own[field].length - lines.length;
  if (lines.length > 0) return lines;
  return [shared === 0 ? 'no records' : `only ${counted(shared, 'record')} that both have`];
}

export function textReport(): CompareReport {
  function side(label: 'old' | 'new', lines: readonly string[]): string[] {
    const rest = lines.length - MAX_RECORDS_SHOWN;
    return [...lines.slice(0, MAX_RECORDS_SHOWN), ...(rest > 0 ? [`and ${rest} more`] : [])].map(
      (line, index) => `  ${index === 0 ? label : '   '}  ${paint(line, label === 'old' ? 'red' : 'green')}`,
    );
  }
  return {
    difference({ question, fields: [field = 'rcode'], old, new: fresh }: Difference): string {
      return [
        `${paint(describeQuestion(question), 'bold')}: ${TITLES[field]}`,
        ...side('old', peculiarTo(old, fresh, field)),
        ...side('new', peculiarTo(fresh, old, field)),
        '',
      ].join('\n');
    },
    summary({ tally: { same, different, unanswered, skipped, ignored }, source, error }: Summary): string {
      const rows = [...ignored].map(([reason, { count, example }]) => [
        ` ${count}`,
        `${reason}; e.g. ${example}`,
      ]);
      const counts = `${counted(same + different + unanswered, 'question')}: ${same} the same, ${different} different`;
      const isClean = different + unanswered === 0 && !error;
      return [
        ...(rows.length > 0 ? ['Ignored:', ...formatTable(rows, { alignRight: [0] }), ''] : []),
        paint(source + (skipped > 0 ? ` Repeated or left out: ${skipped}.` : '')),
        paint(
          `${counts}${unanswered > 0 ? `, ${unanswered} answered by neither` : ''}.`,
          isClean ? 'green' : 'red',
        ),
      ].join('\n');
    },
  };
}

/** One document, with a line for each difference. */
export function jsonReport(): CompareReport {
  let isOpen = false;
  return {
    difference({ question, ...rest }: Difference): string {
      const { name, type, class: asked = RecordClass.IN, dnssecOk = false } = question;
      const before = isOpen ? ',' : '{"differences":[';
      isOpen = true;
      const head = { name, type: typeNames.format(type), class: classNames.format(asked), dnssecOk };
      return before + formatJson({ ...head, ...rest });
    },
    summary({ tally: { same, different, unanswered, skipped, ignored }, error }: Summary): string {
      const reasons = [...ignored].map(([reason, entry]) => ({ reason, ...entry }));
      const summary = formatJson({ same, different, unanswered, skipped, ignored: reasons, error });
      return `${isOpen ? '' : '{"differences":['}],${summary.slice(1)}`;
    },
  };
}
