const BLOCKS = ' ▁▂▃▄▅▆▇█';
const LEVELS = BLOCKS.length - 1;

/** A value that holds from its time for one step. */
export interface ChartPoint {
  timeMs: number;
  value: number;
}

export interface TimeAxis {
  sinceMs: number;
  untilMs: number;
  stepMs: number;
}

/** For each of `width` columns, the mean of the points that overlap it. A column that none overlaps is unknown. */
export function resample(
  points: ChartPoint[],
  { sinceMs, untilMs, stepMs }: TimeAxis,
  width: number,
): (number | undefined)[] {
  const columns = Array.from({ length: width }, () => ({ sum: 0, count: 0 }));
  const columnAt = (timeMs: number): number => ((timeMs - sinceMs) * width) / Math.max(1, untilMs - sinceMs);
  for (const { timeMs, value } of points) {
    const end = Math.min(width, Math.ceil(columnAt(timeMs + stepMs)));
    for (let at = Math.max(0, Math.floor(columnAt(timeMs))); at < end; at++) {
      columns[at]!.sum += value;
      columns[at]!.count++;
    }
  }
  return columns.map(({ sum, count }) => (count === 0 ? undefined : sum / count));
}

/** Bars from 0 to `top`, the highest line first. Zero is the lowest bar, so that only unknown is a gap. */
export function drawBars(values: (number | undefined)[], top: number, height: number): string[] {
  const levels = values.map((value) =>
    value === undefined ? 0 : Math.max(1, Math.round((top > 0 ? value / top : 0) * LEVELS * height)),
  );
  return Array.from({ length: height }, (_, line) => {
    const below = (height - 1 - line) * LEVELS;
    return levels.map((level) => BLOCKS[Math.min(LEVELS, Math.max(0, level - below))]).join('');
  });
}
