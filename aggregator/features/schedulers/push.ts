import { invalid, messageOf, oneOf, PoolstatError, quote } from '../../../common/errors.js';
import { checkPoolName } from '../../../common/names.js';
import { HOUR_MS, MINUTE_MS } from '../../../common/units.js';
import type {
  LatencyIncrease,
  PushSchedulerRecordsRequest,
  PushSchedulerRecordsResponse,
  SchedulerRecord,
} from '../../../proto/generated/poolstat/v1/schedulers.js';
import type { Context } from '../../core/context.js';
import { seesPool } from '../../core/permissions.js';
import { checkTime } from '../../core/scope.js';
import type { Call } from '../../core/service.js';
import { checkSchedulerName, MAX_SOURCES } from '../../model/schedulers.js';
import { DEFAULT_POOL } from '../../store/pools.js';
import { MEASURES } from './latency.js';
import * as limits from './limits.js';
import { stepCutoffsOf, updateOf } from './past.js';

const MAX_RECORDS = 1000;
const MAX_AHEAD_MS = 5 * MINUTE_MS;
const MAX_ATTEMPTS = 5;

function checkLength(field: string, items: { length: number }, most: number): void {
  if (items.length > most) throw invalid(`${field} has a length of ${items.length}, and the most is ${most}`);
}

function checkAmounts(field: string, amounts: (number | undefined)[], most: number = 1e9): void {
  const wrong = amounts.find((amount) => amount !== undefined && !(amount >= 0 && amount <= most));
  if (wrong !== undefined) throw invalid(`${field} must be from 0 to ${most}, not ${wrong}`);
}

function checkUnique(field: string, names: string[]): void {
  const seen = new Set<string>();
  const repeated = names.find((name) => seen.size === seen.add(name).size);
  if (repeated !== undefined) throw invalid(`${field} has ${quote(repeated)} twice`);
}

function checkLatency({ measure, phase, boundsSeconds, counts, sumSeconds }: LatencyIncrease): void {
  oneOf('measure', measure, MEASURES);
  if ((measure === 'phase') === (phase === '')) throw invalid('the measure "phase", and no other, needs a phase');
  checkLength('phase', phase, limits.MAX_NAME_LENGTH);
  checkLength('bounds_seconds', boundsSeconds, limits.MAX_BOUNDS);
  checkAmounts('bounds_seconds', boundsSeconds);
  if (boundsSeconds.some((bound, at) => at > 0 && bound <= boundsSeconds[at - 1]!)) {
    throw invalid('bounds_seconds must rise');
  }
  if (counts.length !== boundsSeconds.length + 1) {
    throw invalid(`${boundsSeconds.length} bounds need ${boundsSeconds.length + 1} counts, not ${counts.length}`);
  }
  checkAmounts('counts', counts);
  checkAmounts('sum_seconds', [sumSeconds]);
}

function checkRecord(record: SchedulerRecord, oldestMs: number, nowMs: number): void {
  const { timeMs, intervalMs, queues, latencies, waitingJobs, sources } = record;
  checkSchedulerName(record.scheduler);
  if (checkTime('time_ms', timeMs) > nowMs + MAX_AHEAD_MS) throw invalid(`time_ms ${timeMs} lies in the future`);
  if (timeMs < oldestMs) throw invalid(`time_ms ${timeMs} is older than any history is kept; it is in milliseconds`);
  if (intervalMs < 1 || intervalMs > HOUR_MS) throw invalid(`interval_ms must be from 1 to ${HOUR_MS}`);
  checkAmounts('leader_cpu_cores', [record.leaderCpuCores], 1e5);
  checkAmounts('leader_memory_bytes', [record.leaderMemoryBytes], 1e15);
  for (const increase of [record.podsScheduled, record.jobsScheduled]) {
    checkAmounts('count', [increase?.count]);
    checkAmounts('span_ms', [increase?.spanMs]);
  }
  checkLength('latencies', latencies, limits.MAX_LATENCIES);
  latencies.forEach(checkLatency);
  checkLength('queues', queues, limits.MAX_QUEUES);
  checkUnique(
    'queues',
    queues.map(({ name }) => name),
  );
  for (const { name, sharePercent, allocatedDevices, deservedDevices } of queues) {
    checkAmounts(`the share of queue ${quote(name)}`, [sharePercent, allocatedDevices, deservedDevices]);
  }
  checkLength('waiting_jobs', waitingJobs, limits.MAX_WAITING_JOBS);
  checkUnique(
    'waiting_jobs',
    waitingJobs.map(({ namespace, id }) => `${namespace}/${id}`),
  );
  for (const { asks, submittedMs = 0 } of waitingJobs) {
    checkTime('submitted_ms', submittedMs);
    checkLength('asks', asks, limits.MAX_ASKS);
    checkAmounts(
      "an ask's devices",
      asks.map(({ parts, devicesEach }) => parts * devicesEach),
      1e7,
    );
  }
  checkLength('sources', sources, MAX_SOURCES);
  for (const name of [record.kind, record.leader, ...[...queues, ...sources].map((named) => named.name)]) {
    checkLength(`the name ${quote(name)}`, name, limits.MAX_NAME_LENGTH);
  }
}

function clipTexts(record: SchedulerRecord): SchedulerRecord {
  const sources = record.sources.map(({ name, status, message }) => ({
    name,
    status: status.slice(0, limits.MAX_NAME_LENGTH),
    message: message.slice(0, limits.MAX_REASON_LENGTH),
  }));
  return { ...record, sources, waitingJobs: record.waitingJobs.map(limits.clipJob) };
}

export async function pushSchedulerRecords(
  context: Context,
  { pool: reference, records }: PushSchedulerRecordsRequest,
  { caller }: Call,
): Promise<PushSchedulerRecordsResponse> {
  const known = (await context.store.pools.live()).find(({ uuid }) => uuid === reference.toLowerCase());
  const pool = known?.name ?? checkPoolName(reference || DEFAULT_POOL);
  if (!seesPool(caller, pool)) throw new PoolstatError('denied', `key ${caller.id} is limited to other pools`);
  if (caller.node) throw new PoolstatError('denied', `key ${caller.id} may report for node ${caller.node} only`);
  checkLength('records', records, MAX_RECORDS);
  const oldestMs = Math.min(...Object.values(stepCutoffsOf(context)));
  records.forEach((record, at) => {
    try {
      checkRecord(record, oldestMs, context.now());
    } catch (error) {
      throw invalid(`records[${at}]: ${messageOf(error)}`);
    }
  });
  if (records.length === 0) return { stored: 0, skipped: 0 };

  await context.store.pools.ensure(pool, context.now());
  const store = context.store.schedulers;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const times = await store.times(pool);
    const fresh = new Map<string, SchedulerRecord[]>();
    for (const record of records.toSorted((a, b) => a.timeMs - b.timeMs).map(clipTexts)) {
      const earlier = fresh.get(record.scheduler) ?? [];
      if (record.timeMs <= (earlier.at(-1)?.timeMs ?? times.get(record.scheduler) ?? -1)) continue;
      fresh.set(record.scheduler, [...earlier, record]);
    }
    const updates = [...fresh.values()].map((some) => updateOf(context, some));
    const stored = [...fresh.values()].flat().length;
    if (await store.write(pool, times, updates)) return { stored, skipped: records.length - stored };
  }
  throw new PoolstatError('conflict', 'another writer keeps storing records for the same scheduler; try again');
}
