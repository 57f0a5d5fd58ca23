import { type Format, showBytes, showPercent, showSeconds } from '../format.js';

const MOST_STEPS = 4;
const CLOCK_STEPS_SECONDS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400];

function stepFor(most: number, format: Format): number {
  const least = most / MOST_STEPS;
  if (format === showBytes) return Math.max(1, 2 ** Math.ceil(Math.log2(least)));
  const clockStep = format === showSeconds && least > 10 && CLOCK_STEPS_SECONDS.find((step) => step >= least);
  const power = 10 ** Math.floor(Math.log10(least));
  // A hair of slack, so that the top tick gives the same ticks again.
  return clockStep || power * [1, 2, 5, 10].find((factor) => power * factor >= least * (1 - 1e-9))!;
}

/** Round values from 0, the last of them no less than `most`. */
export function ticksUpTo(most: number | null, format: Format): number[] {
  if (format === showPercent && (most ?? 0) <= 100) return [0, 50, 100];
  if (!most || most < 0) return [0, 1];
  const step = stepFor(most, format);
  return Array.from({ length: Math.ceil(most / step - 1e-9) + 1 }, (_, at) => at * step);
}
