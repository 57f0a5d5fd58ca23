import stringWidth from 'string-width';

/** The whole terminal, redrawn in place. What it showed before comes back at exit. */
interface Screen {
  /** Lines past the bottom, and columns past the edge, are cut off. */
  draw(text: string): void;
}

export function isInteractive(): boolean {
  return process.stdout.isTTY && process.env.TERM !== 'dumb';
}

export function terminalSize(): { columns: number; rows: number } {
  return { columns: process.stdout.columns || 100, rows: process.stdout.rows || 40 };
}

export function openScreen(): Screen {
  // The alternate screen, no cursor and no wrapping; then the reverse.
  process.stdout.write('\x1b[?1049h\x1b[?25l\x1b[?7l');
  process.on('exit', () => process.stdout.write('\x1b[?7h\x1b[?25h\x1b[?1049l'));
  let shown = '';
  const draw = (text: string): void => {
    shown = text;
    const { rows, columns } = terminalSize();
    const lines = fitLines(text.replace(/\n$/, '').split('\n'), rows).map((line) => clip(line, columns));
    process.stdout.write(`\x1b[H${lines.map((line) => `\x1b[2K${line}`).join('\r\n')}\x1b[J`);
  };
  process.stdout.on('resize', () => draw(shown));
  return { draw };
}

/** The last line stays, since it gives the answer's age. */
function fitLines(lines: string[], rows: number): string[] {
  if (lines.length <= rows) return lines;
  const kept = Math.max(0, rows - 2);
  return [...lines.slice(0, kept), `… ${lines.length - kept - 1} more lines`, lines.at(-1)!];
}

/** Ends a long line with an ellipsis, so that a number that is cut cannot pass for a smaller one. */
function clip(line: string, columns: number): string {
  if (stringWidth(line) <= columns) return line;
  // eslint-disable-next-line no-control-regex -- a colour code is one piece, with no width
  const pieces = line.match(/\x1b\[\d+m|./gu) ?? [];
  const widths = pieces.map((piece) => stringWidth(piece));
  let used = 0;
  return `${pieces.filter((_, at) => (used += widths[at]!) < columns || widths[at] === 0).join('')}…`;
}
