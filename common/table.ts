// Apart from output.ts, which the running agent loads: string-width takes 4 MiB.
import stringWidth from 'string-width';
import { type Cell, printable } from './output.js';

/** Left-aligned columns two spaces apart, with "-" for unknown. `paint` may colour a cell. */
export function formatTable(
  rows: Cell[][],
  paint: (text: string, row: number, column: number) => string = (text) => text,
): string {
  const texts = rows.map((row) => row.map((cell) => (cell === undefined || cell === '' ? '-' : printable(`${cell}`))));
  const widths: number[] = [];
  for (const row of texts) row.forEach((text, at) => (widths[at] = Math.max(widths[at] ?? 0, stringWidth(text))));
  const line = (row: string[], rowIndex: number): string =>
    row
      .map((text, at) => {
        const padding = at === row.length - 1 ? 0 : widths[at]! - stringWidth(text) + 2;
        return paint(text, rowIndex, at) + ' '.repeat(padding);
      })
      .join('');
  return texts.map((row, index) => `${line(row, index)}\n`).join('');
}
