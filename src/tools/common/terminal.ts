import { printable } from '../../base/log.ts';

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const;

export type Style = keyof typeof STYLES;

/** Makes text printable and, on a terminal, gives it a style. */
export type Paint = (text: string, style?: Style) => string;

export function painterFor(stream: { readonly isTTY?: boolean } = process.stdout): Paint {
  const { NO_COLOR, TERM } = process.env;
  const hasColour = stream.isTTY === true && !NO_COLOR && TERM !== 'dumb';
  return (text, style) =>
    hasColour && style ? `\x1b[${STYLES[style]}m${printable(text)}\x1b[0m` : printable(text);
}

export type TableCell = string | { readonly text: string; readonly style: Style | undefined };

export interface TableLayout {
  /** The indexes of the columns that hold numbers. */
  readonly alignRight?: readonly number[];
  /** Past this, the widest columns are cut short. */
  readonly width?: number;
}

const GAP = '  ';

/** The text, with an ellipsis in place of what does not fit. */
export function clip(text: string, width: number): string {
  return text.length > width ? `${text.slice(0, Math.max(width - 1, 0))}…` : text;
}

/** One line for each row, in aligned columns. */
export function formatTable(
  rows: readonly (readonly TableCell[])[],
  paint: Paint,
  { alignRight = [], width = Number.POSITIVE_INFINITY }: TableLayout = {},
): string[] {
  const textOf = (cell: TableCell): string => printable(typeof cell === 'string' ? cell : cell.text);
  const widths: number[] = [];
  for (const row of rows) {
    for (const [column, cell] of row.entries())
      widths[column] = Math.max(widths[column] ?? 0, textOf(cell).length);
  }
  const total = widths.reduce((sum, each) => sum + each + GAP.length, -GAP.length);
  for (let excess = total - width; excess > 0; excess--) {
    const widest = Math.max(...widths);
    widths[widths.indexOf(widest)] = Math.max(widest - 1, 1);
  }
  return rows.map((row) =>
    row
      .map((cell, column) => {
        const size = widths[column] as number;
        const text = clip(textOf(cell), size);
        const painted = paint(text, typeof cell === 'string' ? undefined : cell.style);
        const padding = ' '.repeat(size - text.length);
        return alignRight.includes(column) ? padding + painted : painted + padding;
      })
      .join(GAP)
      .trimEnd(),
  );
}

/** JSON on one line. `JSON.stringify` leaves some characters that steer a terminal; these escapes parse back. */
export function formatJson(value: unknown): string {
  return printable(JSON.stringify(value));
}

/** Breaks text between words. A word that is longer than `width` stays whole, so that it can be copied. */
export function wrap(text: string, width: number): string[] {
  const lines: string[] = [];
  for (const word of text.split(' ')) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + 1 + word.length <= width)
      lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(word);
  }
  return lines;
}
