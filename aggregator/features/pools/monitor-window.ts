import { invalid, oneOf, quote } from '../../../common/errors.js';
import { floorTo, MINUTE_MS } from '../../../common/units.js';
import { PERIODS_SECONDS, type PeriodSeconds } from '../../store/buckets.js';

export const MAX_POINTS = 1440;

export const STATISTICS = ['maximum', 'minimum', 'sum', 'average', 'sampleCount'] as const;
export type Statistic = (typeof STATISTICS)[number];

export interface MonitorWindow {
  period: PeriodSeconds;
  /** The start of the first bucket. */
  firstMs: number;
  points: number;
}

/** The buckets that overlap a ModelArts time_range, START.END.MINUTES; the newest 1,440 at most. */
export function monitorWindow(timeRange: string, periodSeconds: number, nowMs: number): MonitorWindow {
  const period = oneOf('period', periodSeconds, PERIODS_SECONDS);
  const match = /^(-1|\d{1,15})\.(-1|\d{1,15})\.(\d{1,9})$/.exec(timeRange);
  if (!match) {
    throw invalid(
      `time_range must be START.END.MINUTES, each end in Unix milliseconds or -1, such as -1.-1.60, not ${quote(timeRange)}`,
    );
  }
  const [start, end, minutes] = match.slice(1).map(Number) as [number, number, number];
  if (minutes === 0) throw invalid('the minutes of time_range must be more than 0');
  if ((minutes * 60) / period > MAX_POINTS) {
    throw invalid(
      `time_range of ${minutes} minutes at period ${period} is more than ${MAX_POINTS} points; shorten it or use a longer period`,
    );
  }
  const endMs = end !== -1 ? end : start === -1 ? nowMs : Math.min(start + minutes * MINUTE_MS, nowMs);
  const startMs = start !== -1 ? start : endMs - minutes * MINUTE_MS;
  if (startMs > endMs) throw invalid(`time_range starts ${end === -1 ? 'in the future' : 'after it ends'}`);
  if (minutes < (endMs - startMs) / MINUTE_MS - 1) {
    throw invalid(
      `time_range spans ${Math.floor((endMs - startMs) / MINUTE_MS)} minutes, so its minutes cannot be ${minutes}`,
    );
  }
  const periodMs = period * 1000;
  const lastMs = floorTo(endMs - 1, periodMs);
  const points = startMs === endMs ? 0 : Math.min(MAX_POINTS, (lastMs - floorTo(startMs, periodMs)) / periodMs + 1);
  return { period, firstMs: lastMs - (points - 1) * periodMs, points };
}
