import { floorTo } from '../common/units.js';

/** Rates over a shorter span are mostly the kernel's 10 ms ticks. */
const SHORTEST_SPAN_MS = 500;

const USUAL_SPREAD_MS = 2000;

/** Agents send at random moments within this long after a tick. A busy aggregator can ask for most of the interval. */
export function sendingSpreadMs(intervalMs: number, askedMs: number): number {
  return Math.max(Math.min(USUAL_SPREAD_MS, intervalMs / 4), Math.min(askedMs, 0.9 * intervalMs));
}

/** The next multiple of the interval that leaves a long enough span after the last sample. */
export function nextTickMs(lastMs: number, nowMs: number, intervalMs: number): number {
  return floorTo(Math.max(nowMs, lastMs + SHORTEST_SPAN_MS), intervalMs) + intervalMs;
}

/**
 * The span of a sample taken at `nowMs` for a tick. A timer is always a little late, and the span still ends on the tick.
 * After a long stall, what the sample shows says nothing about most of that time, which is left as a gap.
 */
export function spanOf(
  lastMs: number,
  tickMs: number,
  nowMs: number,
  intervalMs: number,
): [fromMs: number, toMs: number] {
  const toMs = nowMs - tickMs < intervalMs / 10 ? tickMs : nowMs;
  return [Math.max(lastMs, toMs - 2 * intervalMs - 10_000), toMs];
}
