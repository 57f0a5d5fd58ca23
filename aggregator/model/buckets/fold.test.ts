import { expect, test } from '@jest/globals';
import type { Tally } from '../tally.js';
import { ALL_GROUPS_ROW, BUCKET_SCALE, foldSlots, mergeBuckets } from './fold.js';
import { GROUP_METRICS, type Metric, MONITOR_METRICS } from './metrics.js';
import { GroupSum, POOL_ROW, PoolSum } from './slot-sums.js';
import { statisticsAt } from './statistics.js';

const rowOf = (names: object, sums: object) =>
  Array.from({ length: Object.keys(names).length / 2 }, (_, at) => sums[names[at]] ?? 0);

function slot(pool: object, groups: Record<string, object> = {}): Tally {
  const rows = Object.entries(groups).map(([name, sums]) => [`group:${name}`, rowOf(GroupSum, sums)] as const);
  return new Map([[POOL_ROW, rowOf(PoolSum, pool)], ...rows]);
}

/** The count, minimum, mean and maximum of a metric. */
function read(row: number[], metrics: Metric[], name: string) {
  const found = statisticsAt(
    row,
    metrics.findIndex((metric) => metric.name === name),
  );
  return (
    found && [found.count, ...[found.min, found.sum / found.count, found.max].map((value) => value / BUCKET_SCALE)]
  );
}

const cpu = (usedCores: number, cores: number) =>
  slot({ CpuUsedMillicores: 1000 * usedCores, CpuTotalMillicores: 1000 * cores });

test('a ratio is taken in each slot, and a slot without it is left out', () => {
  const row = foldSlots([cpu(1, 10), cpu(0, 0), cpu(10, 20)]).monitor.get(POOL_ROW);
  expect(read(row, MONITOR_METRICS, 'cpuUsage')).toEqual([2, 10, 30, 50]);
  expect(read(row, MONITOR_METRICS, 'gpuUtil')).toBeUndefined();
});

test('the peak of all groups is that of their sum, not the sum of their peaks', () => {
  const held = (devices: number) => ({ HeldMillidevices: 1000 * devices });
  const { capacity } = foldSlots([slot({}, { a: held(4), b: held(1) }), slot({}, { a: held(1), b: held(2) })]);
  expect(read(capacity.get(ALL_GROUPS_ROW), GROUP_METRICS, 'heldDevices')).toEqual([2, 3, 4, 5]);
  expect(read(capacity.get('group:b'), GROUP_METRICS, 'heldDevices')).toEqual([2, 1, 1.5, 2]);
});

test('use is 0 with no allocations, and unknown with some that could not be read', () => {
  const used = (groups: Record<string, object>) =>
    read(foldSlots([slot({}, groups)]).capacity.get(ALL_GROUPS_ROW), GROUP_METRICS, 'usedCores');
  expect([used({}), used({ a: { Allocations: 2 } })]).toEqual([[1, 0, 0, 0], undefined]);
});

test('merged buckets are the bucket of all their slots', () => {
  const minutes = [[cpu(1, 10), slot({}, { a: { HeldMillidevices: 500 } })], [cpu(9, 10)]];
  for (const kind of ['monitor', 'capacity'] as const) {
    const buckets = minutes.map((slots, at) => ({
      timeMs: at * 60_000,
      rows: Object.fromEntries(foldSlots(slots)[kind]),
    }));
    expect(mergeBuckets(buckets)).toEqual(foldSlots(minutes.flat())[kind]);
  }
});
