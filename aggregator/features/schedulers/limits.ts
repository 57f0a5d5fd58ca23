import type { WaitingJob } from '../../../proto/generated/poolstat/v1/schedulers.js';

/** What one record may hold. */
export const MAX_QUEUES = 500;
export const MAX_LATENCIES = 200;
export const MAX_BOUNDS = 64;
export const MAX_WAITING_JOBS = 5000;
export const MAX_ASKS = 16;
export const MAX_NAME_LENGTH = 320;
export const MAX_REASON_LENGTH = 500;
const MAX_ASK_SIZE = 1_000_000;

/** A whole number that fits the API. */
export function asCount(amount: number): number {
  return Math.min(Math.max(0, Math.round(amount) || 0), 2 ** 32 - 1);
}

export function clipJob(job: WaitingJob): WaitingJob {
  const clipped = {
    ...job,
    reason: job.reason.slice(0, MAX_REASON_LENGTH),
    retries: job.retries && asCount(job.retries),
  };
  for (const field of ['id', 'name', 'namespace', 'owner', 'type', 'queue', 'status'] as const) {
    clipped[field] = job[field].slice(0, MAX_NAME_LENGTH);
  }
  clipped.asks = job.asks.slice(0, MAX_ASKS).map((ask) => ({
    parts: Math.min(asCount(ask.parts), MAX_ASK_SIZE),
    devicesEach: Math.min(asCount(ask.devicesEach), MAX_ASK_SIZE),
    vendor: ask.vendor.slice(0, MAX_NAME_LENGTH),
    model: ask.model.slice(0, MAX_NAME_LENGTH),
    separateNodes: ask.separateNodes,
    needsSlices: ask.needsSlices,
  }));
  return clipped;
}
