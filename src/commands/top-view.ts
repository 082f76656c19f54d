import type { QuestionRow, TopList, Traffic } from '../admin/reports.ts';
import { clip, formatTable, paint, type Style, type TableCell } from '../tools/common/terminal.ts';
import { styleOf } from './output.ts';

export interface Size {
  readonly columns: number;
  readonly rows: number;
}

interface Section {
  readonly heading: readonly string[];
  readonly rows: readonly (readonly TableCell[])[];
}

const HEALTH_STYLES: Readonly<Record<Traffic['upstreams'][number]['health'], Style>> = {
  up: 'green',
  doubted: 'yellow',
  down: 'red',
  looping: 'red',
};
/** Of the first two columns, so that they line up from one section to the next. */
const RATE_WIDTH = 7;
const SHARE_WIDTH = 5;
/** On a lower screen, blank lines would take the place of rows. */
const ROOMY = 30;

function rateOf(count: number, seconds: number): string {
  const rate = count / seconds;
  return rate.toFixed(rate > 0 && rate < 10 ? 1 : 0);
}

function shareOf(count: number, total: number): string {
  const percent = total === 0 ? 0 : (100 * count) / total;
  return percent > 0 && percent < 1 ? '<1%' : `${Math.round(percent)}%`;
}

function sectionsOf(traffic: Traffic): Section[] {
  const { seconds, totals, upstreams } = traffic;
  function section<Row>(
    heading: string[],
    { rows, undercount }: TopList<Row>,
    cellsOf: (row: Row) => TableCell[],
    total = totals.queries,
  ): Section {
    const mark = undercount > 0 ? '≥' : '';
    return {
      heading: ['PER SEC'.padStart(RATE_WIDTH), 'SHARE'.padStart(SHARE_WIDTH), ...heading],
      rows: rows.map((row) => [
        mark + rateOf(row.count, seconds),
        shareOf(row.count, total),
        ...cellsOf(row),
      ]),
    };
  }
  const question = ({ name, type, outcome }: QuestionRow): TableCell[] =>
    outcome ? [name, type, { text: outcome, style: styleOf(outcome) }] : [name, type];
  return [
    section(['CLIENT', 'POD'], traffic.clients, ({ address, pod }) => [address, pod ?? '-']),
    section(['NAME', 'TYPE'], traffic.names, question),
    section(['DENIED', 'TYPE', 'WITH'], traffic.denials, question),
    section(['FAILED', 'TYPE', 'WITH'], traffic.failures, question),
    section(
      ['UPSTREAM', 'HEALTH', 'LATENCY', 'ZONES'],
      // Those in trouble come first, in case not all fit.
      {
        rows: upstreams.toSorted((one, other) => Number(one.health === 'up') - Number(other.health === 'up')),
        undercount: 0,
      },
      ({ address, health, milliseconds, zones }: Traffic['upstreams'][number]) => [
        address,
        { text: health, style: HEALTH_STYLES[health] },
        milliseconds === undefined ? '-' : `${milliseconds.toFixed(1)} ms`,
        zones.join(' '),
      ],
      upstreams.reduce((sum, { count }) => sum + count, 0),
    ),
  ].filter(({ rows }) => rows.length > 0);
}

/** Deals the lines out one at a time, so that a short section leaves its room to the others. */
function shareOut(sections: readonly Section[], lines: number): number[] {
  const shares = sections.map(() => 0);
  let left = lines;
  for (let round = 0; sections.some(({ rows }) => rows.length > round); round++) {
    for (const [index, { rows }] of sections.entries()) {
      if (rows.length > round && left-- > 0) shares[index] = round + 1;
    }
  }
  return shares;
}

/** One screen of `top`, no larger than `size`. */
export function viewOf(traffic: Traffic, size: Size): string[] {
  const { time, seconds, totals } = traffic;
  const part = (count: number): string => `${rateOf(count, seconds)}/s (${shareOf(count, totals.queries)})`;
  const title = `${time.slice(11, 19)} UTC  queries ${rateOf(totals.queries, seconds)}/s  denied ${part(totals.denials)}  failed ${part(totals.failures)}`;
  const sections = sectionsOf(traffic);
  const gap = size.rows >= ROOMY ? [''] : [];
  const shares = shareOut(sections, size.rows - 1 - sections.length * (1 + gap.length));
  const tables = sections.flatMap(({ heading, rows }, index) => [
    ...gap,
    ...formatTable(
      [heading.map((text): TableCell => ({ text, style: 'cyan' })), ...rows.slice(0, shares[index])],
      { alignRight: [0, 1], width: size.columns },
    ),
  ]);
  return [paint(clip(title, size.columns), 'bold'), ...tables].slice(0, size.rows);
}
