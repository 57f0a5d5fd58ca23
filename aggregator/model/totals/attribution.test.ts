import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Facts, Sample } from '../../../proto/generated/poolstat/v1/report.js';
import { KnownFacts } from '../../../proto/known-facts.js';
import { DEFAULT_POLICY } from '../policy.js';
import { attributeReport } from './attribution.js';
import { allocatedResourceUsage } from './resource-usage.js';

function attribution(sample: object, facts: object = {}) {
  return attributeReport('n', Sample.create(sample), new KnownFacts(Facts.create(facts)), 0, DEFAULT_POLICY);
}

/** One device, and allocations by id with what each has reserved of it. */
function shares(reading: object, reservations: Record<string, object | undefined>, deviceFacts: object = {}) {
  const allocations = Object.entries(reservations).map(([id, one]) => ({
    id,
    devices: one ? [{ deviceId: 'd', ...one }] : [],
  }));
  const { devices } = attribution(
    { devices: [{ id: 'd', processesKnown: true, ...reading }], allocations },
    { allocations, devices: [{ id: 'd', ...deviceFacts }] },
  );
  return devices[0].holdings.map((one) => [
    one.holder.facts.id,
    one.fraction,
    one.utilizationPercent,
    one.memoryBytes,
    one.activity,
    one.estimated,
  ]);
}

const on = (allocationId: string, memoryBytes: number, utilizationPercent?: number) => ({
  allocationId,
  memoryBytes,
  utilizationPercent,
});

test("an allocation's own cgroup outranks the sum of its tasks, and unknown values are left out of sums", () => {
  const tasks = [{ usage: { cpuCores: 1, memoryRssBytes: 5 } }, { usage: { cpuCores: 0.5 } }];
  const sample = {
    host: { cpuTotalCores: 4 },
    allocations: [{ id: 'a', tasks }, { id: 'b', tasks, usage: { cpuCores: 2 } }, { id: 'c' }],
  };
  const node = attribution(sample, {
    host: { cpuTotalMhz: 1 },
    scheduling: { cpuTotalMhz: 8000 },
    allocations: [{ id: 'a', reserved: { cpuMhz: 500 } }],
  });
  expect(allocatedResourceUsage(node)).toMatchObject({
    cpuStats: { percent: 350, totalTicksMhz: 7000, userModePercent: undefined, measured: ['Percent'] },
    memoryStats: { rssBytes: 5, usageBytes: undefined, measured: ['RSS'] },
  });
  expect(node.reserved).toEqual({ cpuCores: 0.25, cpuMhz: 500, memoryBytes: undefined, diskBytes: undefined });
});

test('a shared device is divided by the figures of its processes, when there are any', () => {
  const processes = [on('a', 10, 60), on('b', 20, 30), on('c', 5)];
  expect(
    shares(
      { utilizationPercent: 60, processes },
      { a: { fraction: 0.25 }, b: { fraction: 0.25 }, c: { fraction: 0.25 } },
    ),
  ).toEqual([
    ['a', 0.25, 40, 10, 'busy', false],
    ['b', 0.25, 20, 20, 'busy', false],
    ['c', 0.25, 0, 5, 'idle', false],
  ]);
});

test('without them it is divided evenly among those at work, and marked as an estimate', () => {
  expect(
    shares(
      { utilizationPercent: 80, memoryUsedBytes: 30, processes: [on('a', 40), { user: 'lab', memoryBytes: 20 }] },
      { a: undefined },
    ),
  ).toEqual([
    ['a', 0.5, 40, 20, 'busy', true],
    ['unmanaged:lab@n', 0.5, 40, 10, 'busy', true],
  ]);
});

test('a reservation is held in full while its holder works, whoever else uses the device', () => {
  const processes = [on('a', 3, 20), on('b', 7, 60)];
  expect(shares({ utilizationPercent: 80, processes }, { a: {}, b: undefined })).toEqual([
    ['a', 1, 20, 3, 'busy', false],
    ['b', 0, 60, 7, 'busy', false],
  ]);
});

test('an idle reservation gives way to whoever works on the device', () => {
  expect(shares({ utilizationPercent: 80, processes: [on('b', 7)] }, { a: {}, b: undefined })).toEqual([
    ['a', 0, 0, 0, 'idle', false],
    ['b', 1, 80, 7, 'busy', false],
  ]);
});

test('a slice is held by its share, and its activity is unknown when the device gives none', () => {
  const slices = [{ id: 's', fraction: 3 / 7 }];
  const reading = { processesKnown: false, slices: [{ id: 's', memoryUsedBytes: 9 }] };
  expect(shares(reading, { a: { sliceId: 's' } }, { slices })).toEqual([['a', 3 / 7, undefined, 9, 'unknown', false]]);
});

test('devices are allocated, else unavailable, else free; a display server allocates nothing', () => {
  const devices = [
    { id: 'held', health: 'failed', processes: [{ user: 'lab' }] },
    { id: 'failed', health: 'failed' },
    { id: 'display', health: 'ok', processes: [{ graphicsOnly: true }] },
  ];
  expect(attribution({ devices }).deviceCounts).toMatchObject({
    total: 3,
    allocated: 1,
    unavailable: 1,
    free: 1,
    failed: 2,
  });
  expect(attribution({ devices }, { scheduling: { unschedulableReason: 'drained' } }).deviceCounts).toMatchObject({
    allocated: 1,
    unavailable: 2,
  });
});

test('shares never add up to more than the device', () => {
  const amount = (max: number) => fc.option(fc.double({ min: 0, max, noNaN: true }), { nil: undefined });
  const id = fc.constantFrom('a', 'b', 'c');
  const reading = fc.record({
    utilizationPercent: fc.nat(100),
    memoryUsedBytes: fc.nat(1000),
    processesKnown: fc.boolean(),
    processes: fc.array(fc.record({ allocationId: id, memoryBytes: amount(1000), utilizationPercent: amount(100) })),
  });
  fc.assert(
    fc.property(
      reading,
      fc.dictionary(id, fc.option(fc.record({ fraction: amount(1) }), { nil: undefined })),
      (device, reservations) => {
        const all = shares(device, reservations);
        [1, device.utilizationPercent, device.memoryUsedBytes].forEach((whole, at) => {
          expect(all.reduce((sum, share) => sum + ((share[at + 1] as number) ?? 0), 0)).toBeLessThanOrEqual(
            whole + 1e-9,
          );
        });
      },
    ),
    { seed: 5, numRuns: 500 },
  );
});

test("unmanaged use has its processes' CPU and memory, once each, and the allocations' totals do not", () => {
  const both = { pid: 1, user: 'lab', cpuCores: 2, hostMemoryBytes: 300 };
  const { holders, used } = attribution({
    devices: [
      { id: 'd', processes: [both, { pid: 2, user: 'lab', hostMemoryBytes: 50 }, { pid: 3, user: 'new' }] },
      { id: 'e', processes: [both, { pid: 4, user: 'lab', graphicsOnly: true, cpuCores: 9 }] },
    ],
  });
  expect(holders.map(({ facts, usage }) => [facts.owner, usage.cpuCores, usage.memoryRssBytes])).toEqual([
    ['lab', 2, 350],
    ['new', undefined, undefined],
  ]);
  expect(used).toMatchObject({ cpuCores: 0, memoryBytes: 0 });
});
