import { floorTo, MINUTE_MS } from '../common/units.js';

/** When each report of a simulated node ends. Sequence 0 ends where the history starts. */
export interface Cadence {
  intervalMs: number;
  endOf(sequence: number): number;
  /** The last report that has ended by then. */
  sequenceAt(timeMs: number): number;
}

/** Reports come at the interval over the last `fineMs` and from now on. Before that, to save time, once a minute. */
export function planCadence(nowMs: number, spans: { historyMs: number; fineMs: number; intervalMs: number }): Cadence {
  const { historyMs, intervalMs } = spans;
  const fineMs = Math.max(intervalMs, Math.min(historyMs, spans.fineMs));
  const fineFromMs = floorTo(nowMs - fineMs, intervalMs);
  const coarseCount = Math.max(0, Math.ceil((historyMs - fineMs) / MINUTE_MS));
  return {
    intervalMs,
    endOf: (sequence) => fineFromMs + (sequence - coarseCount) * (sequence < coarseCount ? MINUTE_MS : intervalMs),
    sequenceAt: (timeMs) =>
      Math.max(0, coarseCount + Math.floor((timeMs - fineFromMs) / (timeMs < fineFromMs ? MINUTE_MS : intervalMs))),
  };
}
