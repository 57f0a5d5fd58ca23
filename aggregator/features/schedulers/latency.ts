import { Latency, type LatencyIncrease } from '../../../proto/generated/poolstat/v1/schedulers.js';
import { addInto } from '../../model/tally.js';

export const MEASURES = ['job', 'pod', 'attempt', 'cycle', 'phase'] as const;
export type Measure = (typeof MEASURES)[number];

/** Phases that one pod passes through in turn, so that their means add up to an attempt's. */
export const STAGE_PREFIX = 'stage/';

type Histogram = Pick<LatencyIncrease, 'boundsSeconds' | 'counts' | 'sumSeconds'>;

/** For waits taken from timestamps: from 10 ms to a week. */
const WAIT_BOUNDS_SECONDS = [
  ...[0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 7, 10, 15, 20, 30, 45],
  ...[1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30, 45].map((minutes) => minutes * 60),
  ...[1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 96, 168].map((hours) => hours * 3600),
];

export const sumOf = (amounts: readonly number[]): number => amounts.reduce((sum, amount) => sum + amount, 0);

export function histogramOfWaits(measure: Measure, waitsSeconds: number[]): LatencyIncrease {
  const counts = new Array<number>(WAIT_BOUNDS_SECONDS.length + 1).fill(0);
  // Two clocks can put a start before its submission.
  const waits = waitsSeconds.map((seconds) => Math.max(0, seconds));
  for (const seconds of waits) counts[WAIT_BOUNDS_SECONDS.findLastIndex((bound) => bound < seconds) + 1]!++;
  return { measure, phase: '', boundsSeconds: WAIT_BOUNDS_SECONDS, counts, sumSeconds: sumOf(waits) };
}

/** Adds up the histograms with equal bounds. The most observed comes first, and those without bounds last. */
export function mergeEqualLayouts(histograms: Histogram[]): Histogram[] {
  const byLayout = new Map<string, Histogram>();
  for (const { boundsSeconds, counts, sumSeconds } of histograms) {
    const layout = boundsSeconds.join();
    const merged = byLayout.get(layout) ?? { boundsSeconds, counts: [], sumSeconds: 0 };
    addInto(merged.counts, counts);
    merged.sumSeconds += sumSeconds;
    byLayout.set(layout, merged);
  }
  const weightOf = ({ boundsSeconds, counts }: Histogram): number => (boundsSeconds.length > 0 ? sumOf(counts) : -1);
  return [...byLayout.values()].sort((a, b) => weightOf(b) - weightOf(a));
}

/** Interpolates inside the bucket that holds the rank. Infinity is "more than the top bound". */
function percentile({ boundsSeconds, counts }: Histogram, fraction: number): number {
  const rank = fraction * sumOf(counts);
  let below = 0;
  for (const [at, upper] of boundsSeconds.entries()) {
    const lower = boundsSeconds[at - 1] ?? 0;
    if (below + counts[at]! >= rank) return lower + ((upper - lower) * (rank - below)) / counts[at]!;
    below += counts[at]!;
  }
  return Infinity;
}

/** Without the noise of binary fractions: 4.864, not 4.864000000000001. */
export const tidy = (amount: number): number => Number(amount.toPrecision(12));

export function latencyOf(histograms: Histogram[]): Latency {
  const layouts = mergeEqualLayouts(histograms);
  const [main] = layouts;
  const latency = Latency.create();
  if (!main) return latency;
  latency.count = tidy(sumOf(layouts.flatMap(({ counts }) => counts)));
  if (latency.count === 0) return latency;
  latency.mean = tidy(sumOf(layouts.map(({ sumSeconds }) => sumSeconds)) / latency.count);
  if (main.boundsSeconds.length === 0 || sumOf(main.counts) === 0) return latency;

  latency.bounds = main.boundsSeconds;
  latency.counts = main.counts.map(tidy);
  latency.countLeftOut = tidy(sumOf(layouts.slice(1).flatMap(({ counts }) => counts)));
  for (const [name, fraction] of [
    ['p50', 0.5],
    ['p90', 0.9],
    ['p99', 0.99],
  ] as const) {
    const seconds = percentile(main, fraction);
    if (seconds === Infinity) latency.aboveTop.push(name);
    latency[name] = tidy(Math.min(seconds, main.boundsSeconds.at(-1)!));
  }
  return latency;
}

/** From 1.15 Volcano times each stage of an attempt, and not the whole. */
export function attemptFromStages(latencies: LatencyIncrease[]): LatencyIncrease[] {
  if (latencies.some(({ measure }) => measure === 'attempt')) return [];
  const names = new Set(latencies.map(({ phase }) => phase).filter((phase) => phase.startsWith(STAGE_PREFIX)));
  const stages = [...names].map((name) => latencyOf(latencies.filter(({ phase }) => phase === name)));
  if (stages.length === 0) return [];
  const count = Math.min(...stages.map((stage) => stage.count ?? 0));
  const sumSeconds = count * sumOf(stages.map(({ mean }) => mean ?? 0));
  return [{ measure: 'attempt', phase: '', boundsSeconds: [], counts: [count], sumSeconds }];
}
