import { createHash } from 'node:crypto';
import { type Outcome, toOutcome } from '../../../common/formats/outcomes.js';
import { type Fate, outcomeOf } from '../endings/ending.js';
import type { AllocationLedger } from '../ledger/allocation-ledger.js';

/** A job is in the first of these that any of its allocations is in. */
export const JOB_STATES = ['running', 'unknown', 'finished'] as const;
export type JobState = (typeof JOB_STATES)[number];

/** What the allocations of one job have in common. Jobs share it too, when a scheduler uses an id again. */
export interface JobName {
  runtime: string;
  namespace: string;
  id: string;
}

/** One allocation, several of one job, or a whole job, with no more than a list of jobs needs. */
export interface JobPart extends JobName {
  name: string;
  owner: string;
  group: string;
  queue: string;
  /** A hash of its first allocation's node, start and id. */
  identity: number;
  state: JobState;
  suspended: boolean;
  startMs: number;
  endMs: number;
  /** The times between in which none of its allocations ran. */
  pauses: [fromMs: number, toMs: number][];
  allocationCount: number;
  nodes: string[];
  /** Hashes of node and id. */
  devices: number[];
  sums: number[];
  faultKinds: string[];
  fate: Fate;
}

/** It is part of the stored index. */
export function hashOf(bytes: 5 | 6, ...texts: (string | number)[]): number {
  return createHash('sha256').update(JSON.stringify(texts)).digest().readUIntBE(0, bytes);
}

export const jobIdOf = ({ jobId, id }: Pick<AllocationLedger, 'jobId' | 'id'>): string => jobId || id;

/** Where the index keeps the allocations of one id. Two ids that share a bucket are still told apart. */
export function bucketOf(pool: string, { runtime, namespace, id }: JobName): number {
  return hashOf(5, pool, runtime, namespace, id);
}

function identityOf({ node, startMs, id }: AllocationLedger): number {
  return hashOf(6, node, startMs, id);
}

export function partOf(ledger: AllocationLedger, state: JobState): JobPart {
  const { node, submittedMs, restarts, waitMs, oomKills, ending } = ledger;
  return {
    runtime: ledger.runtime,
    namespace: ledger.namespace,
    id: jobIdOf(ledger),
    name: ledger.jobName || ledger.name,
    owner: ledger.owner,
    group: ledger.group,
    queue: ledger.queue,
    identity: identityOf(ledger),
    state,
    suspended: state === 'running' && ledger.suspended === true,
    startMs: ledger.startMs,
    endMs: ledger.endMs,
    pauses: [],
    allocationCount: 1,
    nodes: [node],
    devices: ledger.devices.map(({ id }) => hashOf(6, node, id)),
    sums: ledger.sums,
    faultKinds: ledger.faultKinds ?? [],
    fate: { submittedMs, restarts, waitMs, oomKills, ending },
  };
}

/** For several allocations it was settled when they were added up. */
export function outcomeOfJob({ allocationCount, fate }: JobPart): Outcome {
  return allocationCount > 1 ? toOutcome(fate.ending?.outcome) : outcomeOf(fate);
}

export function ranIn({ startMs, endMs, pauses }: JobPart, sinceMs: number, untilMs: number): boolean {
  return endMs > sinceMs && startMs <= untilMs && !pauses.some(([fromMs, toMs]) => fromMs <= sinceMs && toMs > untilMs);
}
