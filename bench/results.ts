import type { Cell } from '../common/output.js';
import { formatTable } from '../common/table.js';

/** One line of the benchmark's report. */
export interface Result {
  measure: string;
  ours: number;
  unit: string;
  peer?: { name: string; value: number };
  /** The most that ours may be: a multiple of the peer's figure if there is one, else an amount. */
  target?: number;
}

const short = (value: number): string => String(value >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));

export function formatResults(results: Result[]): string {
  const toRow = ({ measure, ours, unit, peer, target }: Result): Cell[] => {
    const figure = peer ? ours / peer.value : ours;
    return [
      measure,
      `${short(ours)} ${unit}`,
      peer && `${short(peer.value)} ${peer.name}`,
      peer && `${short(figure)}x`,
      target === undefined
        ? undefined
        : `${figure <= target ? 'met' : 'MISSED'}: at most ${short(target)}${peer ? 'x' : ''}`,
    ];
  };
  return formatTable([['MEASURE', 'POOLSTAT', 'PEER', 'RATIO', 'TARGET'], ...results.map(toRow)]);
}

export function say(line: string): void {
  process.stderr.write(`${line}\n`);
}
