import { createHash } from 'node:crypto';
import { KIB, MINUTE_MS } from '../../../common/units.js';
import {
  Backlog,
  type LatencyIncrease,
  type SchedulerRecord,
} from '../../../proto/generated/poolstat/v1/schedulers.js';
import { addRow, type Tally } from '../../model/tally.js';
import { BACKLOG_FIELDS } from './backlog.js';
import { attemptFromStages } from './latency.js';

/*
 * A record as rows of integers that can be added up over any stretch of time. This is a stored format.
 *   health, backlog, queue:NAME      for each gauge, its sum and the number of readings
 *   pods, jobs                       a count, and the milliseconds that it covers
 *   latency:MEASURE:LAYOUT:PHASE     the sum in microseconds, then each bucket's count
 *   layout:LAYOUT:BOUNDS             names the bounds once for all the histograms that share them
 */

/** Counts are in hundredths, as a halved one is not whole. */
const COUNT_SCALE = 100;
const HEALTH = [
  ['instances', 1],
  ['leaderCpuCores', 1e-6],
  ['leaderMemoryBytes', KIB],
] as const;
const QUEUE_PREFIX = 'queue:';

const gauge = (amount: number | undefined, unit: number = 1): number[] =>
  amount === undefined ? [0, 0] : [Math.round(amount / unit), 1];
const meanAt = (row: number[] | undefined, at: number, unit: number = 1): number | undefined =>
  row?.[2 * at + 1] ? (row[2 * at]! * unit) / row[2 * at + 1]! : undefined;

export function toRows(record: SchedulerRecord): Tally {
  const rows: Tally = new Map();
  const addBacklog = (name: string, backlog: Backlog | undefined): void =>
    backlog &&
    addRow(
      rows,
      name,
      BACKLOG_FIELDS.flatMap((field) => gauge(backlog[field])),
    );
  addRow(
    rows,
    'health',
    HEALTH.flatMap(([field, unit]) => gauge(record[field], unit)),
  );
  addBacklog('backlog', record.backlog);
  for (const { name, backlog } of record.queues) addBacklog(QUEUE_PREFIX + name, backlog);
  for (const [name, increase] of [
    ['pods', record.podsScheduled],
    ['jobs', record.jobsScheduled],
  ] as const) {
    if (increase) addRow(rows, name, [Math.round(increase.count * COUNT_SCALE), increase.spanMs ?? record.intervalMs]);
  }
  for (const { measure, phase, boundsSeconds, counts, sumSeconds } of record.latencies) {
    if (counts.every((count) => count === 0)) {
      // Measured and empty is not the same as unavailable.
      if (measure !== 'phase') addRow(rows, `latency:${measure}::`, [0, 0]);
      continue;
    }
    const bounds = boundsSeconds.join();
    const layout = bounds && createHash('sha256').update(bounds).digest('base64url').slice(0, 8);
    if (layout) rows.set(`layout:${layout}:${bounds}`, [0]);
    const amounts = [sumSeconds * 1e6, ...counts.map((count) => count * COUNT_SCALE)];
    addRow(rows, `latency:${measure}:${layout}:${phase}`, amounts.map(Math.round));
  }
  return rows;
}

/** One scheduler over a stretch of time: the means of its gauges, its rates and its observations. */
export interface Stretch {
  instances?: number;
  leaderCpuCores?: number;
  leaderMemoryBytes?: number;
  podsPerMinute?: number;
  jobsPerMinute?: number;
  backlog: Backlog;
  queues: Map<string, Backlog>;
  latencies: LatencyIncrease[];
}

export function fromRows(rows: Tally): Stretch {
  const backlogOf = (row: number[] = []): Backlog => {
    const backlog = Backlog.create();
    BACKLOG_FIELDS.forEach((field, at) => {
      // A queue that a record does not list had nothing in it then.
      const readings = Math.max(row[2 * at + 1] ?? 0, rows.get('backlog')?.[2 * at + 1] ?? 0);
      if (row[2 * at + 1]) backlog[field] = row[2 * at]! / readings;
    });
    return backlog;
  };
  const stretch: Stretch = {
    podsPerMinute: meanAt(rows.get('pods'), 0, MINUTE_MS / COUNT_SCALE),
    jobsPerMinute: meanAt(rows.get('jobs'), 0, MINUTE_MS / COUNT_SCALE),
    backlog: backlogOf(rows.get('backlog')),
    queues: new Map(),
    latencies: [],
  };
  HEALTH.forEach(([field, unit], at) => (stretch[field] = meanAt(rows.get('health'), at, unit)));

  const layouts = new Map<string, number[]>();
  for (const name of rows.keys()) {
    const [, layout, bounds] = /^layout:(.+):(.+)/.exec(name) ?? [];
    if (layout && bounds) layouts.set(layout, bounds.split(',').map(Number));
  }
  for (const [name, row] of rows) {
    if (name.startsWith(QUEUE_PREFIX)) stretch.queues.set(name.slice(QUEUE_PREFIX.length), backlogOf(row));
    const [, measure, layout = '', phase = ''] = /^latency:(\w+):([\w-]*):(.*)/s.exec(name) ?? [];
    if (measure === undefined) continue;
    const counts = row.slice(1).map((count) => count / COUNT_SCALE);
    const boundsSeconds = layouts.get(layout) ?? [];
    stretch.latencies.push({ measure, phase, boundsSeconds, counts, sumSeconds: row[0]! / 1e6 });
  }
  stretch.latencies.push(...attemptFromStages(stretch.latencies));
  return stretch;
}
