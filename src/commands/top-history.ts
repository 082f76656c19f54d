import type { ItemOf } from '../admin/protocol.ts';
import { formatDuration } from '../base/duration.ts';
import type { Observation } from '../chain/findings.ts';
import { formatTable, paint, type TableCell } from '../tools/common/terminal.ts';
import { missingLines } from './findings.ts';

const HEADINGS = { failure: 'FAILED', slow: 'SLOW', denial: 'DENIED', flood: 'FLOOD' } as const;

function causeOf({ kind, cause, slowest, detail }: Observation): string {
  if (kind === 'slow') return `${cause}, up to ${formatDuration(slowest)}`;
  return detail ? `${cause} (${detail})` : cause;
}

function cellsOf(row: Observation, now: number): TableCell[] {
  const { count, namespace, workload, name, lastSeen, clients, client, node } = row;
  const ago = formatDuration(Math.max(Math.round((now - lastSeen) / 1000), 0) * 1000);
  const who = `${client}${node ? ` on ${node}` : ''}${clients > 1 ? ` and ${clients - 1} more` : ''}`;
  return [String(count), namespace || '-', workload, name, causeOf(row), `${ago} ago`, who];
}

/** What `top --since` prints: a table with at most `limit` rows of each kind. */
export function historyLines(
  findings: ItemOf<'findings'>,
  since: string,
  limit: number,
  now: number,
): string[] {
  const { rows, reported, missing = [], isPartial } = findings;
  const table = Object.entries(HEADINGS).flatMap(([kind, heading]): TableCell[][] => {
    const own = rows.filter((row) => row.kind === kind);
    if (own.length === 0) return [];
    const titles = ['QUERIES', 'NAMESPACE', 'WORKLOAD', heading, 'CAUSE', 'LAST', 'CLIENT'];
    return [
      [],
      titles.map((text) => ({ text, style: 'cyan' })),
      ...own.slice(0, limit).map((row) => cellsOf(row, now)),
      ...(own.length > limit ? [['', '', '', `and ${own.length - limit} more`]] : []),
    ];
  });
  const where =
    reported === undefined ? 'this server' : `${reported} of ${reported + missing.length} servers`;
  const notes = [
    ...(rows.length === 0 ? ['No failure, slow reply, denial or flood.'] : []),
    ...(isPartial ? ['There was more than is kept, so rare rows are missing.'] : []),
  ];
  const footer = [
    ...notes.map((line) => paint(line)),
    ...missingLines(findings).map((line) => paint(line, 'red')),
  ];
  return [
    paint(`The last ${since} on ${where}`, 'bold'),
    ...formatTable(table, { alignRight: [0] }),
    ...(footer.length > 0 ? ['', ...footer] : []),
  ];
}
