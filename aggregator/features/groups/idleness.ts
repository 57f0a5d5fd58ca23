import { DAY_MS, floorTo, HOUR_MS, MINUTE_MS } from '../../../common/units.js';
import type { GroupUse } from '../../../proto/generated/poolstat/v1/groups.js';
import type { Context } from '../../core/context.js';
import type { Bucket } from '../../model/buckets/bucket.js';
import { BUCKET_SCALE } from '../../model/buckets/fold.js';
import { GROUP_METRICS } from '../../model/buckets/metrics.js';
import { GROUP_ROW_PREFIX, GroupSum, POOL_ROW, SLOT_MS } from '../../model/buckets/slot-sums.js';
import { statisticsAt } from '../../model/buckets/statistics.js';
import type { PoolRecord } from '../../store/pools.js';
import { MAX_AUTO_STOP_MINUTES } from './formats.js';

/** Sleeping processes use a little. */
const IDLE_BELOW_CORES = 0.05;
const LOOK_BACK_MS = MAX_AUTO_STOP_MINUTES * MINUTE_MS + DAY_MS;
/** Slots this recent may not be in the buckets yet. */
const UNFOLDED_MS = 3 * MINUTE_MS;
const [CORES_AT, BUSY_AT, UNMEASURED_AT] = ['usedCores', 'busyDevices', 'unmeasuredAllocationCount'].map((wanted) =>
  GROUP_METRICS.findIndex(({ name }) => name === wanted),
);

/** Use that could not be measured is not idleness. */
export function isIdle(use: Pick<GroupUse, 'usedCores' | 'busyDevices' | 'unmeasuredAllocationCount'>): boolean {
  const { usedCores = Infinity, busyDevices, unmeasuredAllocationCount } = use;
  return !unmeasuredAllocationCount && usedCores < IDLE_BELOW_CORES && busyDevices === 0;
}

function idleInBucket({ rows }: Bucket, row: string): boolean {
  const peak = (at: number): number | undefined => {
    const statistics = statisticsAt(rows[row], at);
    return statistics && statistics.max / BUCKET_SCALE;
  };
  const [usedCores, busyDevices = 0, unmeasuredAllocationCount] = [CORES_AT!, BUSY_AT!, UNMEASURED_AT!].map(peak);
  return !rows[row] || isIdle({ usedCores, busyDevices, unmeasuredAllocationCount });
}

function idleInSlot(sums: number[] | undefined): boolean {
  if (!sums) return true;
  const measured = sums[GroupSum.Allocations] === 0 || (sums[GroupSum.WithCpu]! > 0 && !sums[GroupSum.LackingCpu]);
  const usedCores = measured ? sums[GroupSum.UsedMillicores]! / 1000 : undefined;
  return isIdle({ usedCores, busyDevices: sums[GroupSum.BusyMillidevices]! });
}

/** The start of the unbroken run of idle buckets that ends at `endMs`. A bucket with no reports breaks it. */
function idleRunStartMs(buckets: Bucket[], row: string, stepMs: number, endMs: number): number {
  let startMs = endMs;
  for (const bucket of buckets.toReversed()) {
    if (bucket.timeMs >= startMs) continue;
    if (bucket.timeMs !== startMs - stepMs || !idleInBucket(bucket, row)) break;
    startMs = bucket.timeMs;
  }
  return startMs;
}

/**
 * Reads a pool's history once, and gives what tells since when a group that is idle now has been so.
 * It walks back through the latest slots, the minutes of this hour, whole hours, and the minutes of the hour before those.
 */
export async function readIdleness(
  { store, now }: Context,
  pool: PoolRecord,
): Promise<(group: string) => Promise<number>> {
  const nowMs = now();
  const foldedMs = floorTo(nowMs - UNFOLDED_MS, MINUTE_MS);
  const hourMs = floorTo(foldedMs, HOUR_MS);
  const minutesOf = (startMs: number): Promise<Bucket[]> =>
    store.buckets.read(pool.name, 'capacity', 60, startMs, startMs + HOUR_MS);
  const [slots, minutes, hours] = await Promise.all([
    store.buckets.slots(pool, foldedMs, nowMs),
    minutesOf(hourMs),
    store.buckets.read(pool.name, 'capacity', 3600, hourMs - LOOK_BACK_MS, hourMs),
  ]);
  const recent = [...(slots?.byTime ?? [])].sort(([a], [b]) => a - b);
  return async (group) => {
    const row = GROUP_ROW_PREFIX + group;
    const active = recent.findLast(([, tally]) => !idleInSlot(tally.get(row)));
    if (active) return Math.min(nowMs, active[0] + SLOT_MS);
    const minutesStartMs = idleRunStartMs(minutes, row, MINUTE_MS, foldedMs);
    if (minutesStartMs > hourMs)
      return minutesStartMs === foldedMs ? Math.max(foldedMs, recent[0]?.[0] ?? nowMs) : minutesStartMs;
    // An hour in which reports began or paused would pass for a whole one.
    const whole = hours.filter(({ rows }) => statisticsAt(rows[POOL_ROW], 0)?.count === HOUR_MS / SLOT_MS);
    let startMs = hourMs;
    while (startMs % HOUR_MS === 0 && startMs > hourMs - LOOK_BACK_MS) {
      const endMs = idleRunStartMs(whole, row, HOUR_MS, startMs);
      startMs = idleRunStartMs(await minutesOf(endMs - HOUR_MS), row, MINUTE_MS, endMs);
      if (startMs === endMs) break;
    }
    return Math.max(startMs, hourMs - LOOK_BACK_MS);
  };
}
