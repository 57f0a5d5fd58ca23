import { scaleKnown } from '../../../common/units.js';
import type { Backlog, QueueState, SchedulerState } from '../../../proto/generated/poolstat/v1/schedulers.js';
import { MEASURES } from '../../features/schedulers/latency.js';
import type { NamedStretch } from '../../features/schedulers/past.js';
import { latencyIn } from '../../features/schedulers/queries.js';
import { by, families, type MetricFamily, flag, ratioOf, type Reading } from './exposition.js';

const STATISTICS = ['p50', 'p90', 'p99', 'mean'] as const;

function jobsByState({ pendingJobs, queuedJobs, runningJobs, unknownJobs }: Partial<Backlog> = {}): Reading {
  return by('state', { pending: pendingJobs, queued: queuedJobs, running: runningJobs, unknown: unknownJobs });
}

/** A stale scheduler's state has no figures. */
export const SCHEDULER: MetricFamily<SchedulerState>[] = families('poolstat_scheduler', [
  ['status', 'Its kind, and its status: ok, degraded, down or stale.', ({ kind, status }) => flag({ kind, status })],
  ['instances', 'Replicas that are up.', (state) => state.instances],
  ['leader_cpu_used_cores', 'CPU in use by its leader.', (state) => state.leaderCpuCores],
  ['leader_memory_used_bytes', 'Memory in use by its leader.', (state) => state.leaderMemoryBytes],
  ['jobs', 'Unfinished jobs by state.', ({ backlog }) => jobsByState(backlog)],
  ['pending_pods', 'Pods with no node yet.', ({ backlog }) => backlog?.pendingPods],
]);

export const SCHEDULER_RECENT: MetricFamily<NamedStretch>[] = families('poolstat_scheduler', [
  ['pods_per_second', 'Pods scheduled, over the last 5 minutes.', (recent) => scaleKnown(recent.podsPerMinute, 1 / 60)],
  ['jobs_per_second', 'Jobs scheduled, over the last 5 minutes.', (recent) => scaleKnown(recent.jobsPerMinute, 1 / 60)],
  [
    'latency_seconds',
    'The p50, p90, p99 and mean latency of a job, pod, attempt or cycle, over the last 5 minutes.',
    (recent) =>
      MEASURES.filter((measure) => measure !== 'phase').flatMap((measure) => {
        const latency = latencyIn([recent], measure);
        return STATISTICS.map((statistic) => [{ measure, statistic }, latency[statistic]] as const);
      }),
  ],
]);

export const QUEUE: MetricFamily<QueueState>[] = families<QueueState>('poolstat_scheduler_queue', [
  ['jobs', "A queue's unfinished jobs by state.", jobsByState],
  ['pending_pods', 'Its pods with no node yet.', (queue) => queue.pendingPods],
  ['share_ratio', 'What it has over what it deserves.', (queue) => ratioOf(queue.sharePercent)],
  ['allocated_devices', 'Devices that it has.', (queue) => queue.allocatedDevices],
  ['deserved_devices', 'Devices that it deserves.', (queue) => queue.deservedDevices],
]);
