import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { GIB } from '../../../common/units.js';
import { Facts, Sample } from '../../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../../proto/known-facts.js';
import { DEFAULT_POLICY } from '../policy.js';
import { attributeReport } from '../totals/attribution.js';
import { GROUP_ROW_PREFIX, GroupSum, POOL_ROW, PoolSum, SLOT_MS, slotsOf, slotSums } from './slot-sums.js';

/** The sums of one report that are not 0, by their names. Its devices and allocations are their own facts. */
function sumsOf(parts: object, inMaintenance = false) {
  const node = attributeReport('n', Sample.create(parts), new KnownFacts(Facts.create(parts)), 0, DEFAULT_POLICY);
  const tally = slotSums(node, inMaintenance);
  const named = (names: object, sums: number[] = []) =>
    Object.fromEntries(sums.flatMap((sum, at) => (sum ? [[names[at], sum]] : [])));
  return {
    pool: named(PoolSum, tally.get(POOL_ROW)),
    group: named(GroupSum, tally.get(`${GROUP_ROW_PREFIX}user_default`)),
  };
}

test('a report counts in the slots whose ends lie in its span', () => {
  expect([slotsOf(0, 10_000), slotsOf(10_000, 19_999), slotsOf(9999, 30_000)]).toEqual([[0], [], [0, 10_000, 20_000]]);
});

test('adjoining spans of any length count once in every slot', () => {
  fc.assert(
    fc.property(fc.array(fc.integer({ min: 1, max: 60_000 })), (spans) => {
      let toMs = 0;
      const slots = spans.flatMap((spanMs) => slotsOf(toMs, (toMs += spanMs)));
      expect(slots).toEqual(Array.from({ length: Math.floor(toMs / SLOT_MS) }, (_, at) => at * SLOT_MS));
    }),
    { seed: 4 },
  );
});

test('an unknown reading leaves both sides of its ratio, and not the capacity', () => {
  const host = { cpuTotalCores: 8, memoryTotalBytes: 4 * GIB, memoryAvailableBytes: 3 * GIB };
  const devices = [
    { id: 'read', vendor: 'nvidia', utilizationPercent: 40, memoryTotalBytes: GIB },
    { id: 'unread', vendor: 'nvidia' },
    { id: 'chip', vendor: 'ascend', utilizationPercent: 0 },
  ];
  expect(sumsOf({ host, devices }).pool).toEqual({
    ...{ Nodes: 1, MemoryUsedMib: 1024, MemoryTotalMib: 4096, CapacityMillicores: 8000, CapacityMib: 4096 },
    ...{ Devices: 3, GpuUtilizationMillipercent: 40_000, GpusWithUtilization: 1, NpusWithUtilization: 1 },
  });
});

test('in maintenance the free devices are unavailable, and the held ones stay held', () => {
  const parts = {
    devices: [{ id: 'held' }, { id: 'free' }],
    allocations: [{ id: 'a', devices: [{ deviceId: 'held' }] }],
  };
  expect(sumsOf(parts, true).pool).toEqual({ Nodes: 1, Devices: 2, DevicesAllocated: 1, DevicesUnavailable: 1 });
});

test("a group's sums leave out page cache, and count what is unknown", () => {
  const usage = { cpuCores: 1.5, memoryUsageBytes: 3 * GIB, memoryWorkingSetBytes: GIB };
  const allocations = [
    { id: 'a', usage, reserved: { cpuCores: 2, memoryBytes: 4 * GIB }, devices: [{ deviceId: 'x', fraction: 0.25 }] },
    { id: 'b', devices: [{ deviceId: 'y' }] },
  ];
  expect(sumsOf({ allocations, devices: [{ id: 'x', utilizationPercent: 50 }, { id: 'y' }] }).group).toEqual({
    ...{ Allocations: 2, ReservedMillicores: 2000, ReservedMib: 4096 },
    ...{ UsedMillicores: 1500, WithCpu: 1, LackingCpu: 1, UsedMib: 1024, WithMemory: 1, LackingMemory: 1 },
    ...{ HeldMillidevices: 1250, BusyMillidevices: 250, UnknownMillidevices: 1000 },
  });
});
