import { DAY_MS, HOUR_MS, MIB, MINUTE_MS } from '../common/units.js';
import {
  type Backlog,
  type LatencyIncrease,
  SchedulerRecord,
  WaitingJob,
} from '../proto/generated/poolstat/v1/schedulers.js';
import { chance, drift, mix, mixText } from './random.js';

const BOUNDS_SECONDS = Array.from({ length: 23 }, (_, power) => 0.001 * 2 ** power);

/** A job that has waited since before the demo began, and still does. */
interface Waiter {
  name: string;
  owner: string;
  waitedMs: number;
  parts: number;
  devicesEach: number;
  model: string;
  /** Not admitted yet, as against waiting for room. */
  held?: boolean;
  reason: string;
}

interface DemoScheduler {
  kind: 'volcano' | 'slurm';
  jobType: string;
  statuses: { held: string; queued: string };
  /** Typical seconds, by measure or by "phase:NAME". */
  latencies: Record<string, number>;
  waiters: Waiter[];
}

const SCHEDULERS: DemoScheduler[] = [
  {
    kind: 'volcano',
    jobType: 'PyTorchJob',
    statuses: { held: 'Pending', queued: 'Inqueue' },
    latencies: {
      job: 20,
      pod: 6,
      attempt: 0.03,
      cycle: 0.2,
      'phase:action/enqueue': 0.004,
      'phase:action/allocate': 0.12,
      'phase:action/backfill': 0.01,
    },
    waiters: [
      {
        name: 'moe-ablation',
        owner: 'llm-tuning',
        waitedMs: 3 * HOUR_MS,
        parts: 4,
        devicesEach: 8,
        model: '910B',
        reason: '4/4 tasks in gang unschedulable',
      },
      {
        name: 'segmenter-train',
        owner: 'vision-research',
        waitedMs: 40 * MINUTE_MS,
        parts: 1,
        devicesEach: 4,
        model: 'A100',
        reason: 'no node has 4 free devices',
      },
      {
        name: 'asr-distil',
        owner: 'speech-models',
        waitedMs: 25 * MINUTE_MS,
        parts: 1,
        devicesEach: 4,
        model: '910B',
        held: true,
        reason: 'queue resource quota insufficient',
      },
      {
        name: 'embedder-refresh',
        owner: 'search-ranking',
        waitedMs: 12 * MINUTE_MS,
        parts: 1,
        devicesEach: 4,
        model: 'L40S',
        reason: 'no node has 4 free devices',
      },
    ],
  },
  {
    kind: 'slurm',
    jobType: 'batch',
    statuses: { held: 'PENDING', queued: 'PENDING' },
    latencies: { job: 150, cycle: 0.02, 'phase:backfill': 0.4 },
    waiters: [
      {
        name: 'pretrain-long-context',
        owner: 'llm-pretrain',
        waitedMs: 5 * HOUR_MS,
        parts: 2,
        devicesEach: 8,
        model: 'H100',
        reason: 'Resources',
      },
      {
        name: 'eval-70b',
        owner: 'llm-pretrain',
        waitedMs: 2 * HOUR_MS,
        parts: 1,
        devicesEach: 1,
        model: 'H100',
        held: true,
        reason: 'Dependency',
      },
    ],
  },
];

const TEAMS = ['llm', 'vision', 'speech', 'search'];
const teamOf = (owner: string): string => owner.split('-')[0]!;

/** What each of the demo's schedulers would have shown at `timeMs`, in a demo that began at `demoStartMs`. */
export function demoSchedulerRecords(
  demoStartMs: number,
  fleetSeed: number,
  timeMs: number,
  intervalMs: number,
): SchedulerRecord[] {
  return SCHEDULERS.map((scheduler) => {
    const { kind, latencies } = scheduler;
    const seed = mixText(fleetSeed, kind);
    const momentSeed = mix(seed, Math.floor(timeMs / intervalMs));
    // From 0 to 1: busiest in the afternoon.
    const rush =
      0.5 + 0.3 * Math.sin((2 * Math.PI * (timeMs - 8 * HOUR_MS)) / DAY_MS) + 0.2 * drift(seed, timeMs, 30 * MINUTE_MS);
    const perInterval = (perMinute: number, key: number): number =>
      Math.floor((perMinute * intervalMs) / MINUTE_MS + chance(momentSeed, key));
    const jobs = perInterval(0.2 + 1.5 * rush, 0);
    const counts: Record<string, number> = { job: jobs, pod: 2 * jobs, attempt: 2 * jobs };
    const waiters = scheduler.waiters.filter(({ waitedMs }) => demoStartMs - waitedMs <= timeMs);
    const queues = TEAMS.map((name, at) => {
      const ofTeam = waiters.filter(({ owner }) => teamOf(owner) === name);
      const runningJobs = Math.round(2 + 3 * rush + drift(mix(seed, at), timeMs, HOUR_MS));
      return {
        name,
        backlog: backlogOf(ofTeam, runningJobs, kind),
        overShare: ofTeam.some(({ held }) => held) && kind === 'volcano',
      };
    });
    return SchedulerRecord.create({
      scheduler: `sim-${kind}`,
      kind,
      timeMs,
      intervalMs,
      simulated: true,
      instances: kind === 'volcano' ? 2 : 1,
      leader: `sim-${kind}-0`,
      leaderCpuCores: 0.05 + 0.3 * rush,
      leaderMemoryBytes: Math.round(180 + 60 * rush) * MIB,
      jobsScheduled: { count: jobs },
      podsScheduled: kind === 'volcano' ? { count: counts.pod } : undefined,
      backlog: backlogOf(
        waiters,
        queues.reduce((sum, { backlog }) => sum + backlog.runningJobs!, 0),
        kind,
      ),
      queues,
      latencies: Object.entries(latencies).map(([name, seconds]) =>
        histogramOf(name, seconds * (0.4 + 1.6 * rush), counts[name] ?? perInterval(12, 1), mixText(momentSeed, name)),
      ),
      waitingJobs: waiters.map((waiter) => waitingJobOf(waiter, scheduler, demoStartMs - waiter.waitedMs, timeMs)),
    });
  });
}

function backlogOf(waiters: Waiter[], runningJobs: number, kind: DemoScheduler['kind']): Backlog {
  const pendingJobs = waiters.filter(({ held }) => held).length;
  const pendingPods = kind === 'volcano' ? waiters.reduce((sum, { parts }) => sum + parts, 0) : undefined;
  return { pendingJobs, queuedJobs: waiters.length - pendingJobs, runningJobs, pendingPods };
}

function histogramOf(name: string, typicalSeconds: number, count: number, seed: number): LatencyIncrease {
  const [measure, phase = ''] = name.split(':') as [string, string?];
  const counts = new Array<number>(BOUNDS_SECONDS.length + 1).fill(0);
  let sumSeconds = 0;
  for (let draw = 0; draw < count; draw++) {
    const seconds = typicalSeconds * 8 ** (chance(seed, 2 * draw) - chance(seed, 2 * draw + 1));
    counts[BOUNDS_SECONDS.filter((bound) => bound < seconds).length]!++;
    sumSeconds += seconds;
  }
  return { measure, phase, boundsSeconds: BOUNDS_SECONDS, counts, sumSeconds };
}

function waitingJobOf(
  waiter: Waiter,
  { kind, jobType, statuses }: DemoScheduler,
  submittedMs: number,
  timeMs: number,
): WaitingJob {
  const { name, owner, parts, devicesEach, model, held, reason } = waiter;
  const ofVolcano = kind === 'volcano' && {
    pendingPods: parts,
    retries: held ? 0 : Math.floor((timeMs - submittedMs) / MINUTE_MS),
  };
  return WaitingJob.create({
    id: kind === 'slurm' ? String(1_000_000 + (mixText(0, name) % 9_000_000)) : name,
    name,
    namespace: teamOf(owner),
    owner,
    type: jobType,
    queue: teamOf(owner),
    status: held ? statuses.held : statuses.queued,
    submittedMs,
    asks: [{ parts, devicesEach, model }],
    reason,
    ...ofVolcano,
  });
}
