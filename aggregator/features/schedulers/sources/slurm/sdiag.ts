import { invalid } from '../../../../../common/errors.js';
import type { Measure } from '../../latency.js';
import type { HistogramSeries, Observation } from '../source.js';

export interface Cycles {
  count: number;
  microseconds: number;
}

type Totals = Pick<Observation, 'counters' | 'histograms' | 'epochSeconds'>;

/** Slurm's running totals, which begin again at midnight UTC. */
export function totalsOf(
  jobsStarted: number | undefined,
  main: Cycles | undefined,
  backfill: Cycles | undefined,
): Totals {
  const series = (cycles: Cycles | undefined, measure: Measure, phase: string): HistogramSeries[] =>
    cycles
      ? [
          {
            series: phase,
            measure,
            phase,
            boundsSeconds: [],
            counts: [cycles.count],
            sumSeconds: cycles.microseconds / 1e6,
          },
        ]
      : [];
  return {
    counters: jobsStarted === undefined ? [] : [{ series: 'started', of: 'jobs', total: jobsStarted }],
    histograms: [
      ...series(main, 'cycle', ''),
      ...series(main, 'phase', 'main'),
      ...series(backfill, 'phase', 'backfill'),
    ],
  };
}

export function parseSdiag(output: string): Totals {
  const numberAfter = (text: string, label: string): number | undefined => {
    const digits = new RegExp(`^\\s*${label}:\\s*(\\d+)`, 'm').exec(text)?.[1];
    return digits === undefined ? undefined : Number(digits);
  };
  const cyclesIn = (text: string = ''): Cycles | undefined => {
    const count = numberAfter(text, 'Total cycles');
    // It prints no sum, and no mean before the first cycle.
    return count === undefined ? undefined : { count, microseconds: count * (numberAfter(text, 'Mean cycle') ?? 0) };
  };
  const started = numberAfter(output, 'Jobs started');
  if (started === undefined) throw invalid('sdiag did not print "Jobs started"');
  const [main, backfill] = output.split(/^Backfilling stats/m);
  const since = /^Data since.*\((\d+)\)/m.exec(output)?.[1];
  return { ...totalsOf(started, cyclesIn(main), cyclesIn(backfill)), epochSeconds: Number(since) || undefined };
}
