import { invalid, messageOf, quote } from '../../../common/errors.js';
import { expandHostList } from '../../../common/host-list.js';
import { SECOND_MS } from '../../../common/units.js';
import type { SlurmRun } from '../../../proto/generated/poolstat/v1/reconcile.js';
import type { Ending } from '../../../proto/generated/poolstat/v1/report.js';
import { checkTime } from '../../core/scope.js';
import { LedgerSum } from '../../model/ledger/ledger-sums.js';
import type { RecordedAllocation } from '../jobs/records.js';

export interface Span {
  fromMs: number;
  toMs: number;
}

/** What is compared of one allocation's record: a job on one node, without a break. */
export interface Part extends Span {
  /** Slurm's JobID and JobIDRaw. */
  jobId: string;
  rawJobId: string;
  pool: string;
  node: string;
  owner: string;
  account: string;
  hasEnded: boolean;
  cores: number | undefined;
  memoryBytes: number | undefined;
  devices: number;
  coreMs: number;
  deviceMs: number;
  /** The time in it that is known to be uncharged, and the most that can have been charged without being seen. */
  unmeasuredMs: number;
  estimatedMs: number;
  /** Slurm could not be asked for its reservation. */
  isUnconfirmed: boolean;
  ending: Ending | undefined;
  /** It is a share of a record that went on through several of Slurm's rows. */
  isSplit?: boolean;
}

/** A month of jobs repeats the same few names a great many times. */
export class Names {
  private readonly known = new Map<string, string>();

  readonly shared = (name: string): string => {
    if (!this.known.has(name)) this.known.set(name, name);
    return this.known.get(name)!;
  };
}

export function partOf({ pool, state, ledger }: RecordedAllocation, { shared }: Names): Part {
  const { id, jobId, sums } = ledger;
  const sum = (at: LedgerSum): number => sums[at] ?? 0;
  const rawJobId = id.split('@')[0]!;
  return {
    jobId: jobId === '' || jobId === rawJobId ? rawJobId : jobId,
    rawJobId,
    pool,
    node: shared(ledger.node),
    owner: shared(ledger.owner),
    account: shared(ledger.namespace),
    fromMs: ledger.startMs,
    toMs: ledger.endMs,
    hasEnded: state === 'finished',
    cores: ledger.reservedCores,
    memoryBytes: ledger.reservedBytes,
    devices: ledger.devices.length,
    coreMs: sum(LedgerSum.ReservedCoreMs),
    deviceMs: sum(LedgerSum.BusyDeviceMs) + sum(LedgerSum.IdleDeviceMs) + sum(LedgerSum.UnknownDeviceMs),
    unmeasuredMs: sum(LedgerSum.UnmeasuredAllocationMs),
    estimatedMs: sum(LedgerSum.EstimatedAllocationMs),
    isUnconfirmed: sum(LedgerSum.UnconfirmedReservationMs) > 0,
    ending: state === 'finished' ? ledger.ending : undefined,
  };
}

export function checkRun({ jobId, rawJobId, startMs = 0, endMs = 0 }: SlurmRun): void {
  if (jobId === '' && rawJobId === '') throw invalid('a run needs job_id or raw_job_id');
  checkTime('start_ms', startMs);
  checkTime('end_ms', endMs);
}

/** The id by which a run is looked for. A part of a heterogeneous job, "120+2", has the raw id 122. */
export function keyOf({ jobId, rawJobId }: SlurmRun): string {
  const [, leader, offset] = /^(\d+)\+(\d+)$/.exec(jobId) ?? [];
  return rawJobId || (leader === undefined ? jobId : `${Number(leader) + Number(offset)}`);
}

/** From start to end. Undefined unless Slurm gives its elapsed time, which leaves suspension out. */
export function lengthMsOf({ elapsedSeconds, suspendedSeconds = 0 }: SlurmRun): number | undefined {
  return elapsedSeconds === undefined ? undefined : (elapsedSeconds + suspendedSeconds) * SECOND_MS;
}

/** An edge that cannot be told is infinite. For a run that goes on, the end is when Slurm was asked. */
export function spanOf(run: SlurmRun): Span {
  const { startMs, endMs } = run;
  const lengthMs = lengthMsOf(run) ?? Infinity;
  return {
    fromMs: startMs ?? (endMs === undefined ? -Infinity : endMs - lengthMs),
    toMs: endMs ?? (startMs === undefined ? Infinity : startMs + lengthMs),
  };
}

/** Negative for the distance between two that do not meet. */
export function overlapMs(a: Span, b: Span): number {
  return Math.min(a.toMs, b.toMs) - Math.max(a.fromMs, b.fromMs);
}

/** Slurm's names of its nodes; none if the list is not known. */
export function hostsOf({ nodeList, jobId, rawJobId }: SlurmRun): string[] {
  if (!/[[,]/.test(nodeList)) return nodeList === '' ? [] : [nodeList];
  try {
    return expandHostList(nodeList);
  } catch (error) {
    throw invalid(`the nodes of job ${quote(jobId || rawJobId)} cannot be read: ${messageOf(error)}`);
  }
}
