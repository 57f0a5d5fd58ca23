import type { LatencyIncrease } from '../../../../proto/generated/poolstat/v1/schedulers.js';
import type { Counter, HistogramSeries, Observation, Start } from '../sources/source.js';

/** process_start_time_seconds is worked out from the boot time, which moves by a second now and then. */
const EPOCH_JITTER_SECONDS = 1.5;
/** How much later than a newer one a start may first be listed. */
const START_LATENESS_MS = 120_000;

/** A source's running totals at its last reading. */
export interface Totals {
  epochSeconds?: number;
  /** The latest that was ever seen. */
  newestEpochSeconds?: number;
  /** For a counter its total; for a histogram its counts, then its sum. */
  series: [key: string, amounts: number[]][];
}

export interface Increases {
  counters: Map<Counter['of'], number>;
  latencies: LatencyIncrease[];
}

const counterKey = ({ of, series }: Counter): string => `${of} ${series}`;
const histogramKey = ({ measure, series, boundsSeconds }: HistogramSeries): string =>
  `${measure} ${series} ${boundsSeconds.length} ${boundsSeconds.at(-1) ?? ''}`;

/** What has been added to each series. A first reading is only a baseline, and so has no increases. */
export function advanceTotals(
  { counters = [], histograms = [], epochSeconds }: Observation,
  before: Totals | undefined,
): { totals: Totals; increases: Increases | undefined } {
  const since = (earlier: number | undefined): number => (epochSeconds ?? NaN) - (earlier ?? NaN);
  const restarted = since(before?.newestEpochSeconds) > EPOCH_JITTER_SECONDS;
  // A process that is not new, and not the last one read: the address leads to several replicas in turn.
  const swapped = !restarted && Math.abs(since(before?.epochSeconds)) > EPOCH_JITTER_SECONDS;
  const earlier = new Map(restarted || swapped ? [] : before?.series);
  const series: Totals['series'] = [];
  const increases: Increases = { counters: new Map(), latencies: [] };

  for (const counter of counters) {
    const { of, total } = counter;
    const [old = 0] = earlier.get(counterKey(counter)) ?? [];
    increases.counters.set(of, (increases.counters.get(of) ?? 0) + (total < old ? total : total - old));
    series.push([counterKey(counter), [total]]);
  }
  for (const histogram of histograms) {
    const { measure, phase, boundsSeconds, counts } = histogram;
    const stored = earlier.get(histogramKey(histogram)) ?? [];
    const old = counts.some((count, at) => count < (stored[at] ?? 0)) ? [] : stored;
    const oldSum = old[counts.length] ?? 0;
    // A sum that is rebuilt from a rounded mean can step back a little.
    const sum = Math.max(oldSum, histogram.sumSeconds);
    const added = counts.map((count, at) => count - (old[at] ?? 0));
    increases.latencies.push({ measure, phase, boundsSeconds, counts: added, sumSeconds: sum - oldSum });
    series.push([histogramKey(histogram), [...counts, sum]]);
  }
  const epochs = [epochSeconds, before?.newestEpochSeconds].filter((epoch) => epoch !== undefined);
  return {
    totals: { epochSeconds, newestEpochSeconds: epochs.length > 0 ? Math.max(...epochs) : undefined, series },
    increases: before && !swapped ? increases : undefined,
  };
}

/** The starts that have been counted: those with these ids, and all from before the floor. */
export interface Counted {
  floorMs: number;
  ids: string[];
}

/** The starts that were not there last time. Times are the scheduler's own, so its clock need not agree with ours. */
export function advanceStarts(
  starts: Start[],
  before: Counted | undefined,
): { counted: Counted; fresh: Start[] | undefined } {
  const known = new Set(before?.ids);
  const oldFloorMs = before?.floorMs ?? 0;
  const floorMs = starts.reduce((floor, { atMs = 0 }) => Math.max(floor, atMs - START_LATENESS_MS), oldFloorMs);
  const isCounted = ({ id, state }: Start): boolean =>
    state === 'started' || known.has(id) || (!before && state === 'starting');
  const ids = starts.filter((start) => (start.atMs ?? Infinity) >= floorMs && isCounted(start)).map(({ id }) => id);
  const isFresh = ({ id, state, atMs = Infinity }: Start): boolean =>
    state === 'started' && atMs >= oldFloorMs && !known.has(id);
  return { counted: { floorMs, ids }, fresh: before && starts.filter(isFresh) };
}
