import { invalid, quote } from '../../common/errors.js';

export const SCHEDULER_KINDS = ['volcano', 'kube-scheduler', 'nomad', 'slurm'] as const;
export type SchedulerKind = (typeof SCHEDULER_KINDS)[number];

/** The most sources that one scheduler may have. */
export const MAX_SOURCES = 64;

export function checkSchedulerName(name: string): string {
  if (/^[A-Za-z0-9][\w.-]{0,62}$/.test(name)) return name;
  throw invalid(
    `${quote(name)} is not a scheduler's name: use 1 to 63 letters, digits, dots, hyphens and underscores, a letter or digit first`,
  );
}
