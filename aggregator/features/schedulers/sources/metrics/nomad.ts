import type { HistogramSeries, Observation } from '../source.js';
import type { Metrics } from './prometheus-text.js';

const PREFIX = 'nomad_nomad_';
const PHASE = /^nomad_nomad_((?:broker_wait_time|worker_invoke_scheduler_[a-z]+|plan_evaluate|plan_apply))_count$/;

/** Nomad's timers are summaries, and quantiles cannot be added, so only their means are read. */
export function readNomad(metrics: Metrics, replica: string): Observation {
  const gauge = (name: string): number | undefined => metrics.sum(PREFIX + name);
  const timer = (phase: string): HistogramSeries[] =>
    metrics.histograms(PREFIX + phase, 1e-3, 'phase', { phaseOf: () => phase });
  // Only the leader counts jobs.
  const pending = gauge('job_status_pending');
  const blocked = Math.min(pending ?? 0, gauge('blocked_evals_total_blocked') ?? 0);
  return {
    kind: 'nomad',
    replica,
    leads: pending !== undefined,
    counters: metrics.counters(`${PREFIX}plan_apply_count`, 'work'),
    measures: ['attempt'],
    histograms: [
      ...metrics.histograms(`${PREFIX}broker_process_time`, 1e-3, 'attempt'),
      ...metrics.names.flatMap((name) => PHASE.exec(name)?.[1] ?? []).flatMap(timer),
    ],
    backlog:
      pending === undefined
        ? undefined
        : {
            pendingJobs: pending - blocked,
            queuedJobs: blocked,
            runningJobs: gauge('job_status_running'),
            pendingPods: gauge('job_summary_queued') ?? (pending === 0 ? 0 : undefined),
          },
  };
}
