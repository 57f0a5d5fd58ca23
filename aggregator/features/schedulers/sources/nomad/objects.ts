import { groupBy } from '../../../../../common/group-by.js';
import type { Outcome } from '../../../../../common/formats/outcomes.js';
import { soleVendorOf, VENDOR_IDS } from '../../../../../common/vendors.js';
import { DeviceAsk, WaitingJob } from '../../../../../proto/generated/poolstat/v1/schedulers.js';
import type { Verdict } from '../../../../model/endings/news.js';
import { sumOf } from '../../latency.js';
import { type CountedJob, countJobs } from '../job-counts.js';
import type { Observation, Start } from '../source.js';

type Counts = Record<string, number> | null;

/** Nomad's times are Unix nanoseconds. */
export interface JobStub {
  ID: string;
  Name: string;
  Namespace: string;
  NodePool?: string;
  Type: string;
  Status: string;
  Stop?: boolean;
  Periodic?: boolean;
  ParameterizedJob?: boolean;
  SubmitTime: number;
  CreateIndex: number;
  JobModifyIndex: number;
  JobSummary?: { Summary?: Record<string, { Queued: number }> | null } | null;
}

export interface JobDetail {
  Meta?: Record<string, string> | null;
  TaskGroups?:
    | { Name: string; Tasks?: { Resources?: { Devices?: { Name: string; Count: number }[] | null } | null }[] | null }[]
    | null;
}

interface Failure {
  NodesEvaluated?: number;
  ConstraintFiltered?: Counts;
  DimensionExhausted?: Counts;
  QuotaExhausted?: string[] | null;
}

export interface Evaluation {
  ID: string;
  JobID: string;
  Namespace: string;
  Status: string;
  TriggeredBy: string;
  PreviousEval?: string;
  CreateIndex: number;
  CreateTime: number;
  FailedTGAllocs?: Record<string, Failure> | null;
}

export interface AllocationStub {
  ID: string;
  JobID: string;
  Namespace: string;
  EvalID: string;
  ClientStatus?: string;
  DesiredStatus?: string;
  CreateIndex: number;
  CreateTime: number;
}

export interface NomadLists {
  jobs: JobStub[];
  evaluations: Evaluation[];
  allocations: AllocationStub[];
}

const jobKey = (namespace: string, id: string): string => `${namespace}/${id}`;
const queuedOf = (job: JobStub): number =>
  sumOf(Object.values(job.JobSummary?.Summary ?? {}).map(({ Queued }) => Queued));
const failuresOf = (evaluation: Evaluation | undefined): Failure[] => Object.values(evaluation?.FailedTGAllocs ?? {});

/** A periodic or parameterised job is a template, and never runs itself. */
function isUnfinished({ Status, Stop, Periodic, ParameterizedJob }: JobStub): boolean {
  return Status !== 'dead' && !Stop && !Periodic && !ParameterizedJob;
}

export function isWaiting(job: JobStub): boolean {
  return isUnfinished(job) && (job.Status === 'pending' || queuedOf(job) > 0);
}

function reasonOf(failures: Failure[]): string {
  const reasons = failures.flatMap(({ NodesEvaluated, ConstraintFiltered, DimensionExhausted, QuotaExhausted }) => [
    ...(NodesEvaluated === 0 ? ['no node was eligible'] : []),
    ...Object.entries(DimensionExhausted ?? {}).map(([what, nodes]) => `${what} exhausted on ${nodes} node(s)`),
    ...Object.entries(ConstraintFiltered ?? {}).map(
      ([what, nodes]) => `constraint "${what}" excluded ${nodes} node(s)`,
    ),
    ...(QuotaExhausted ?? []).map((what) => `quota: ${what}`),
  ]);
  return [...new Set(reasons)].join('; ');
}

/** A blocked evaluation repeats the failure of the one that made it. `evaluations` has the newest first. */
function retriesOf(evaluations: Evaluation[]): number {
  const tried = evaluations.filter(({ Status }) => Status === 'complete');
  const lastSuccess = tried.findIndex((evaluation) => failuresOf(evaluation).length === 0);
  return lastSuccess < 0 ? tried.length : lastSuccess;
}

function asksOf(job: JobStub, detail: JobDetail | undefined): DeviceAsk[] {
  const queued = new Map(Object.entries(job.JobSummary?.Summary ?? {}));
  return (detail?.TaskGroups ?? []).flatMap(({ Name, Tasks }) => {
    const parts = queued.get(Name)?.Queued ?? 0;
    const requests = (Tasks ?? []).flatMap(({ Resources }) => Resources?.Devices ?? []);
    return [...groupBy(requests, (request) => request.Name)].flatMap(([name, equal]) => {
      // "gpu", "nvidia/gpu" or "nvidia/gpu/MODEL".
      const [, maker = '', type, model] = /^(?:([^/]+)\/)?([gn]pu)(?:\/(.+))?$/i.exec(name) ?? [];
      if (!type || parts === 0) return [];
      const vendor =
        VENDOR_IDS.find((id) => maker.toLowerCase().includes(id)) ??
        (/npu/i.test(type) ? soleVendorOf('npu') : undefined) ??
        maker;
      return DeviceAsk.create({ parts, devicesEach: sumOf(equal.map(({ Count }) => Count)), vendor, model });
    });
  });
}

function podStartsOf({ allocations, evaluations }: NomadLists): Start[] {
  const byId = new Map(evaluations.map((evaluation) => [evaluation.ID, evaluation]));
  return allocations.map(({ ID, EvalID, CreateTime }) => {
    // An evaluation that finds no room hands over to a new one, so the wait began with the first of the chain.
    let first = byId.get(EvalID);
    while (first?.TriggeredBy === 'queued-allocs') {
      const previous = byId.get(first.PreviousEval ?? '');
      if (!previous || previous.CreateIndex >= first.CreateIndex) break;
      first = previous;
    }
    const waitSeconds = first && (CreateTime - first.CreateTime) / 1e9;
    return { id: ID.slice(0, 13), state: 'started', atMs: CreateTime / 1e6, waitSeconds };
  });
}

function jobStartsOf({ jobs, allocations }: NomadLists): Start[] {
  const byJob = groupBy(allocations, ({ Namespace, JobID }) => jobKey(Namespace, JobID));
  return jobs.map(({ Namespace, ID, CreateIndex, SubmitTime }) => {
    const own = (byJob.get(jobKey(Namespace, ID)) ?? []).filter((allocation) => allocation.CreateIndex > CreateIndex);
    const first = own.reduce((earliest, { CreateTime }) => Math.min(earliest, CreateTime), Infinity);
    if (first === Infinity) return { id: String(CreateIndex), state: 'waiting' };
    // SubmitTime is that of the job's latest version.
    const waitSeconds = first >= SubmitTime ? (first - SubmitTime) / 1e9 : undefined;
    return { id: String(CreateIndex), state: 'started', waitSeconds };
  });
}

/** The list has no tasks' events, so it cannot tell an allocation that was stopped from one that was done before that. */
function verdictOf({ ID: id, ClientStatus = '', DesiredStatus }: AllocationStub): Verdict | [] {
  const outcomes = new Map<string, Outcome | undefined>([
    ['lost', 'node-failure'],
    ['failed', 'failed'],
    ['complete', DesiredStatus === 'run' ? 'completed' : DesiredStatus === 'evict' ? 'preempted' : undefined],
  ]);
  const outcome = outcomes.get(ClientStatus);
  return outcome ? { runtime: 'nomad', id, ending: { outcome, reason: ClientStatus, source: 'scheduler' } } : [];
}

export function observeNomad(
  lists: NomadLists,
  detailOf: (job: JobStub) => JobDetail | undefined,
  ownerLabel: string,
): Observation {
  const byJob = groupBy(
    lists.evaluations.toSorted((a, b) => b.CreateIndex - a.CreateIndex),
    ({ Namespace, JobID }) => jobKey(Namespace, JobID),
  );
  const counted: CountedJob[] = [];
  const waitingJobs: WaitingJob[] = [];
  for (const job of lists.jobs.filter(isUnfinished)) {
    const evaluations = byJob.get(jobKey(job.Namespace, job.ID)) ?? [];
    const failures = isWaiting(job) ? failuresOf(evaluations.find((one) => failuresOf(one).length > 0)) : [];
    const [queue, pendingPods] = [job.NodePool ?? 'default', queuedOf(job)];
    counted.push({
      state: job.Status !== 'pending' ? 'runningJobs' : failures.length > 0 ? 'queuedJobs' : 'pendingJobs',
      queues: [queue],
      pendingPods,
      limited: failures.some(({ QuotaExhausted }) => QuotaExhausted?.length),
    });
    if (!isWaiting(job)) continue;
    const detail = detailOf(job);
    waitingJobs.push(
      WaitingJob.create({
        ...{
          id: job.ID,
          name: job.Name,
          namespace: job.Namespace,
          type: job.Type,
          status: job.Status,
          queue,
          pendingPods,
        },
        owner: new Map(Object.entries(detail?.Meta ?? {})).get(ownerLabel),
        submittedMs: Math.round(job.SubmitTime / 1e6) || undefined,
        retries: retriesOf(evaluations),
        asks: asksOf(job, detail),
        reason: reasonOf(failures),
      }),
    );
  }
  return {
    kind: 'nomad',
    ...countJobs(counted, true),
    waitingJobs,
    measures: ['job', 'pod'],
    jobStarts: jobStartsOf(lists),
    podStarts: podStartsOf(lists),
    verdicts: lists.allocations.flatMap(verdictOf),
  };
}
