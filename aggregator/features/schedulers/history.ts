import { HOUR_MS, SECOND_MS } from '../../../common/units.js';
import type {
  Backlog,
  GetSchedulerHistoryRequest,
  GetSchedulerHistoryResponse,
  LatencyHeatMap,
} from '../../../proto/generated/poolstat/v1/schedulers.js';
import type { Series } from '../../../proto/generated/poolstat/v1/usage.js';
import type { Context } from '../../core/context.js';
import { compareText } from '../../core/paging.js';
import { notFound, onePool, rangeOf } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { addInto } from '../../model/tally.js';
import { coverageOf } from '../nodes/coverage.js';
import { emptied, figuresOf, sumBacklogs, sumKnown } from './backlog.js';
import { schedulersOf } from './current.js';
import { type Measure, MEASURES, sumOf, tidy } from './latency.js';
import { type NamedStretch, readSchedulerPast, windowOf } from './past.js';
import { latencyIn, markSimulated } from './queries.js';

type Past = [timeMs: number, stretches: NamedStretch[]][];

const SUMMED = ['instances', 'leaderCpuCores', 'leaderMemoryBytes', 'podsPerMinute', 'jobsPerMinute'] as const;

type BacklogOf = (stretch: NamedStretch) => Backlog | undefined;

/** A scheduler that lists a queue only while it has jobs had none in it at the other times. */
function backlogOfQueue(past: Past, queue: string): BacklogOf {
  const empties = new Map<string, Backlog>();
  for (const { scheduler, queues } of past.flatMap(([, stretches]) => stretches)) {
    if (queues.has(queue)) empties.set(scheduler, emptied(queues.get(queue)));
  }
  return ({ scheduler, backlog, queues }) =>
    queues.get(queue) ?? (backlog.runningJobs === undefined ? undefined : empties.get(scheduler));
}

interface Step {
  values: Map<string, number | undefined>;
  /** The measures whose percentiles leave something out. */
  partial: Measure[];
}

function stepOf(stretches: NamedStretch[], backlogOf: BacklogOf): Step {
  const values = new Map<string, number | undefined>([
    ...SUMMED.map((name) => [name, sumKnown(stretches.map((one) => one[name]))] as const),
    ...Object.entries(figuresOf(sumBacklogs(stretches.map(backlogOf)))),
  ]);
  const partial: Measure[] = [];
  for (const measure of MEASURES.filter((one) => one !== 'phase')) {
    const { p50, p90, p99, mean, countLeftOut } = latencyIn(stretches, measure);
    if (countLeftOut > 0) partial.push(measure);
    for (const [name, seconds] of Object.entries({ P50: p50, P90: p90, P99: p99, Mean: mean })) {
      values.set(`${measure}Latency${name}Seconds`, seconds);
    }
  }
  return { values, partial };
}

function seriesOf(steps: (Step & { timeMs: number })[]): Series[] {
  return [...stepOf([], () => undefined).values.keys()].map((name) => ({
    name,
    points: steps.flatMap(({ timeMs, values }) => {
      const value = values.get(name);
      return value === undefined ? [] : { timeMs, mean: value, min: value, max: value };
    }),
  }));
}

function heatMapsOf(past: Past): LatencyHeatMap[] {
  const maps = new Map<string, LatencyHeatMap>();
  for (const [timeMs, stretches] of past) {
    for (const stretch of stretches) {
      for (const { measure, phase, boundsSeconds, counts, sumSeconds } of stretch.latencies) {
        if (sumOf(counts) === 0) continue;
        const scheduler = measure === 'phase' ? stretch.scheduler : '';
        const key = JSON.stringify([measure, scheduler, phase, boundsSeconds]);
        if (!maps.has(key)) maps.set(key, { measure, scheduler, phase, boundsSeconds, columns: [] });
        const { columns } = maps.get(key)!;
        if (columns.at(-1)?.timeMs !== timeMs) columns.push({ timeMs, counts: [], meanSeconds: 0 });
        const column = columns.at(-1)!;
        const earlierSeconds = column.meanSeconds * sumOf(column.counts);
        addInto(column.counts, counts);
        column.meanSeconds = tidy((earlierSeconds + sumSeconds) / sumOf(column.counts));
      }
    }
  }
  const observed = ({ columns }: LatencyHeatMap): number => sumOf(columns.map(({ counts }) => sumOf(counts)));
  const titleOf = ({ measure, scheduler, phase }: LatencyHeatMap): string => `${measure} ${scheduler} ${phase}`;
  return [...maps.values()].sort((a, b) => compareText(titleOf(a), titleOf(b)) || observed(b) - observed(a));
}

function notesOf(steps: Step[]): string[] {
  return MEASURES.filter((measure) => steps.some(({ partial }) => partial.includes(measure))).map(
    (measure) => `in some steps the percentiles of ${measure} latency leave out what was counted in other buckets`,
  );
}

export async function getSchedulerHistory(
  context: Context,
  request: GetSchedulerHistoryRequest,
  { caller }: Call,
): Promise<GetSchedulerHistoryResponse> {
  const pool = await onePool(context, caller, request.pool);
  const range = rangeOf(request, context.now(), HOUR_MS);
  const all = await schedulersOf(context, pool.name, request.scheduler);
  const schedulers = all.filter(({ timeMs }) => timeMs >= range.sinceMs);
  const window = windowOf(context, range, schedulers);
  const past = await readSchedulerPast(context, pool.name, schedulers, window);
  const queues = new Set(past.flatMap(([, stretches]) => stretches.flatMap((one) => [...one.queues.keys()])));
  if (request.queue !== '' && queues.size > 0 && !queues.has(request.queue)) {
    throw notFound('history in this range for the queue', request.queue, queues);
  }
  const backlogOf: BacklogOf = request.queue === '' ? ({ backlog }) => backlog : backlogOfQueue(past, request.queue);
  const steps = past.map(([timeMs, stretches]) => ({ timeMs, ...stepOf(stretches, backlogOf) }));
  return {
    pool: pool.name,
    sinceMs: window.sinceMs,
    untilMs: window.untilMs,
    stepSeconds: window.stepMs / SECOND_MS,
    series: seriesOf(steps),
    queues: [...queues].sort(compareText),
    heatMaps: heatMapsOf(past),
    notes: notesOf(steps),
    coverage: markSimulated(await coverageOf(context, [pool]), schedulers),
  };
}
