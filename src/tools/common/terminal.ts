import { styleText } from 'node:util';
import { printable } from '../../base/log.ts';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';

/** Makes text printable and, if standard output is a terminal, gives it a style. */
export function paint(text: string, style?: Style): string {
  return style ? styleText(style, printable(text)) : printable(text);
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
