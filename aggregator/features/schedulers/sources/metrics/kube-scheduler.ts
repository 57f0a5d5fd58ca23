import type { Observation } from '../source.js';
import type { Metrics } from './prometheus-text.js';

const SCHEDULED = { result: 'scheduled' };

export function readKubeScheduler(metrics: Metrics, replica: string): Observation {
  // Some releases have both names, and then only the newer counts.
  const either = (newer: string, older: string): string => (metrics.has(`${newer}_count`) ? newer : older);
  const pod = either('scheduler_pod_scheduling_sli_duration_seconds', 'scheduler_pod_scheduling_duration_seconds');
  const attempt = either('scheduler_scheduling_attempt_duration_seconds', 'scheduler_e2e_scheduling_duration_seconds');
  const election = metrics.sum('leader_election_master_status');
  return {
    kind: 'kube-scheduler',
    replica,
    leads: election === undefined ? undefined : election > 0,
    counters: [
      // A labelled series appears only after its first event.
      { series: 'none yet', of: 'pods', total: 0 },
      ...metrics.counters('scheduler_schedule_attempts_total', 'pods', SCHEDULED),
      ...metrics.counters('scheduler_schedule_attempts_total', 'work'),
    ],
    measures: ['pod', 'attempt'],
    histograms: [
      ...metrics.histograms(pod, 1, 'pod'),
      ...metrics.histograms(attempt, 1, 'attempt', { filter: SCHEDULED }),
      ...metrics.histograms('scheduler_framework_extension_point_duration_seconds', 1, 'phase', {
        phaseOf: (label) => label('extension_point'),
      }),
    ],
    backlog: { pendingPods: metrics.sum('scheduler_pending_pods') },
  };
}
