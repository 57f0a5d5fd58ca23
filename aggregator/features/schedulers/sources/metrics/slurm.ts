import { type Backlog, QueueRecord } from '../../../../../proto/generated/poolstat/v1/schedulers.js';
import { type Cycles, totalsOf } from '../slurm/sdiag.js';
import type { Observation } from '../source.js';
import type { LabelFilter, Metrics } from './prometheus-text.js';

/** Any of slurmctld's pages: jobs, partitions or scheduler. All its metrics are typed as gauges, running totals too. */
export function readSlurm(metrics: Metrics, replica: string): Observation {
  const backlogOf = (prefix: string, filter?: LabelFilter): Partial<Backlog> | undefined => {
    const count = (state: string): number | undefined => metrics.sum(`${prefix}_${state}`, filter);
    const pending = count('pending');
    if (pending === undefined) return undefined;
    // The pending count includes the held jobs.
    const held = Math.min(pending, count('hold') ?? 0);
    return {
      pendingJobs: held,
      queuedJobs: pending - held,
      runningJobs: count('running'),
      unknownJobs: count('suspended'),
    };
  };
  const cycles = (prefix: string): Cycles | undefined => {
    const [count, microseconds] = [metrics.sum(`${prefix}_cnt`), metrics.sum(`${prefix}_tot`)];
    return count === undefined || microseconds === undefined ? undefined : { count, microseconds };
  };
  return {
    kind: 'slurm',
    replica,
    leads: true,
    ...totalsOf(metrics.sum('slurm_sdiag_jobs_started'), cycles('slurm_schedule_cycle'), cycles('slurm_bf_cycle')),
    backlog: backlogOf('slurm_jobs'),
    queues: [...metrics.sumsBy('slurm_partition_jobs_pending', 'partition').keys()].map((partition) =>
      QueueRecord.create({ name: partition, backlog: backlogOf('slurm_partition_jobs', { partition }) }),
    ),
  };
}
