/** A row of statistics has four integers for each of its values: count, minimum, maximum and sum. */
const WIDTH = 4;

export interface Statistics {
  count: number;
  min: number;
  max: number;
  sum: number;
}

export function emptyStatistics(values: number): number[] {
  return new Array<number>(values * WIDTH).fill(0);
}

/** Makes room for so many values. */
export function widenStatistics(row: number[], values: number): void {
  while (row.length < values * WIDTH) row.push(0);
}

/** Takes in some observations of one value. */
export function observe(row: number[], index: number, count: number, min: number, max: number, sum: number): void {
  if (count === 0) return;
  const at = index * WIDTH;
  const first = !row[at];
  row[at] = (row[at] ?? 0) + count;
  row[at + 1] = first ? min : Math.min(row[at + 1]!, min);
  row[at + 2] = first ? max : Math.max(row[at + 2]!, max);
  row[at + 3] = (row[at + 3] ?? 0) + sum;
}

export function mergeStatistics(row: number[], other: readonly number[]): void {
  widenStatistics(row, other.length / WIDTH);
  for (let at = 0; at < other.length; at += WIDTH) {
    observe(row, at / WIDTH, other[at]!, other[at + 1]!, other[at + 2]!, other[at + 3]!);
  }
}

/** Undefined when the value was never observed. */
export function statisticsAt(row: readonly number[] | undefined, index: number): Statistics | undefined {
  const at = index * WIDTH;
  return row?.[at] ? { count: row[at], min: row[at + 1]!, max: row[at + 2]!, sum: row[at + 3]! } : undefined;
}
