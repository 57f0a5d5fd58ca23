import { floorTo, HOUR_MS, SECOND_MS } from '../../../common/units.js';
import type { SchedulerRecord } from '../../../proto/generated/poolstat/v1/schedulers.js';
import type { Context } from '../../core/context.js';
import type { Range } from '../../core/scope.js';
import { addRow, Tallies, type Tally } from '../../model/tally.js';
import { SCHEDULER_STEPS_SECONDS, type SchedulerStep, type SchedulerUpdate } from '../../store/schedulers.js';
import { fromRows, type Stretch, toRows } from './rows.js';

const MAX_POINTS = 400;

/** For each step of history, the time before which it goes. */
export function stepCutoffsOf({ settings, clock }: Context): Record<SchedulerStep, number> {
  const cutoff = (retainMs: number): number => floorTo(clock.agoMs(retainMs), HOUR_MS);
  return {
    60: cutoff(settings.retainSchedulerMinuteMs),
    300: cutoff(settings.retainFiveMinuteMs),
    3600: cutoff(settings.retainPoolHourlyMs),
  };
}

/** What some records of one scheduler, oldest first, add to its history. */
export function updateOf(context: Context, records: SchedulerRecord[]): SchedulerUpdate {
  const cutoffsMs = stepCutoffsOf(context);
  const history = new Map(SCHEDULER_STEPS_SECONDS.map((step) => [step, new Tallies()]));
  for (const record of records) {
    const rows = toRows(record);
    for (const [step, tallies] of history) {
      // A record covers the time up to its own, so one on a boundary belongs to the step that ends there.
      const timeMs = floorTo(record.timeMs - 1, step * SECOND_MS);
      if (timeMs >= cutoffsMs[step]) for (const [name, amounts] of rows) tallies.add(timeMs, name, amounts);
    }
  }
  return { newest: records.at(-1)!, history };
}

/** A range widened to whole steps of the finest history that still covers it. */
export interface Window extends Range {
  stored: SchedulerStep;
  /** Of a chart's points: a multiple of the stored step. */
  stepMs: number;
}

export function windowOf(context: Context, range: Range, schedulers: SchedulerRecord[]): Window {
  const cutoffsMs = stepCutoffsOf(context);
  const finestMs = Math.max((range.untilMs - range.sinceMs) / MAX_POINTS, ...schedulers.map((one) => one.intervalMs));
  const stored =
    SCHEDULER_STEPS_SECONDS.find((step) => step * SECOND_MS >= finestMs && range.sinceMs >= cutoffsMs[step]) ?? 3600;
  const storedMs = stored * SECOND_MS;
  return {
    sinceMs: floorTo(range.sinceMs, storedMs),
    untilMs: Math.ceil(range.untilMs / storedMs) * storedMs,
    stored,
    stepMs: storedMs * Math.max(1, Math.ceil(finestMs / storedMs)),
  };
}

export type NamedStretch = Stretch & { scheduler: string };

/** For each point of the window that has data, oldest first, each scheduler's figures. */
export async function readSchedulerPast(
  context: Context,
  pool: string,
  schedulers: SchedulerRecord[],
  window: Window,
): Promise<[timeMs: number, stretches: NamedStretch[]][]> {
  const points = new Map<number, NamedStretch[]>();
  for (const { scheduler } of schedulers) {
    const sums = new Map<number, Tally>();
    for await (const { timeMs, rows } of context.store.schedulers.history(pool, scheduler, window.stored, window)) {
      const pointMs = window.sinceMs + floorTo(timeMs - window.sinceMs, window.stepMs);
      if (!sums.has(pointMs)) sums.set(pointMs, new Map());
      for (const [name, amounts] of Object.entries(rows)) addRow(sums.get(pointMs)!, name, amounts);
    }
    for (const [timeMs, rows] of sums) {
      points.set(timeMs, [...(points.get(timeMs) ?? []), { ...fromRows(rows), scheduler }]);
    }
  }
  return [...points].sort(([a], [b]) => a - b);
}
