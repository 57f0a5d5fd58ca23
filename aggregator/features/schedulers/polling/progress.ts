import { MINUTE_MS, SECOND_MS } from '../../../../common/units.js';
import type { LatencyIncrease, SchedulerIncrease } from '../../../../proto/generated/poolstat/v1/schedulers.js';
import type { SchedulerKind } from '../../../model/schedulers.js';
import { histogramOfWaits, type Measure, sumOf } from '../latency.js';
import type { Observation, Start } from '../sources/source.js';
import { advanceStreaks, gangStarts, type Streak } from './gangs.js';
import { advanceStarts, advanceTotals, type Counted, type Totals } from './increases.js';

/** After a longer silence, increases would be booked far from when they happened, so counting begins afresh. */
const MAX_SPAN_MS = 15 * MINUTE_MS;

/** What is kept of a source from one reading to the next, as JSON. */
export interface SourceMemory {
  kind: SchedulerKind;
  atMs: number;
  totals: Totals;
  jobs?: Counted;
  pods?: Counted;
  streaks?: Streak[];
  cpuCores?: number;
}

/** What happened between two readings of a source. */
export interface Progress {
  pods?: SchedulerIncrease;
  jobs?: SchedulerIncrease;
  work: number;
  latencies: LatencyIncrease[];
}

export function totalWork({ counters = [] }: Observation): number {
  return sumOf(counters.filter(({ of }) => of === 'work').map(({ total }) => total));
}

export function advance(
  observation: Observation,
  atMs: number,
  stored: SourceMemory | undefined,
): { memory: SourceMemory; progress: Progress | undefined } {
  const { kind, gangs, podStarts, measures = [] } = observation;
  const before = stored?.kind === kind && atMs - stored.atMs <= MAX_SPAN_MS ? stored : undefined;
  const { totals, increases } = advanceTotals(observation, before?.totals);
  const streaks = gangs && advanceStreaks(gangs, totalWork(observation), before?.streaks);
  const jobStarts = gangs ? gangStarts(gangs, streaks!) : observation.jobStarts;
  const jobs = jobStarts && advanceStarts(jobStarts, before?.jobs);
  const pods = podStarts && advanceStarts(podStarts, before?.pods);
  const memory: SourceMemory = { kind, atMs, totals, streaks, jobs: jobs?.counted, pods: pods?.counted };
  if (!before || !increases) return { memory, progress: undefined };

  const spanMs = Math.max(1, atMs - before.atMs);
  const cpuSeconds = increases.counters.get('cpuSeconds');
  memory.cpuCores = cpuSeconds === undefined ? undefined : (cpuSeconds * SECOND_MS) / spanMs;
  const increaseOf = (count: number | undefined): SchedulerIncrease | undefined =>
    count === undefined ? undefined : { count, spanMs };
  const waitsOf = (measure: Measure, fresh: Start[] | undefined): LatencyIncrease[] =>
    fresh && measures.includes(measure)
      ? [
          histogramOfWaits(
            measure,
            fresh.flatMap((one) => one.waitSeconds ?? []),
          ),
        ]
      : [];
  return {
    memory,
    progress: {
      // A counter misses nothing that is shorter than the interval, so it outranks a list.
      pods: increaseOf(increases.counters.get('pods') ?? pods?.fresh?.length),
      jobs: increaseOf(increases.counters.get('jobs') ?? jobs?.fresh?.length),
      work: increases.counters.get('work') ?? 0,
      latencies: [
        ...measures.map((measure) => ({ measure, phase: '', boundsSeconds: [], counts: [0], sumSeconds: 0 })),
        ...waitsOf('job', jobs?.fresh),
        ...waitsOf('pod', pods?.fresh),
        ...increases.latencies,
      ],
    },
  };
}
