import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { DAY_MS, MINUTE_MS } from '../common/units.js';
import { planCadence } from './cadence.js';
import { demoFleet, steadyFleet } from './fleets.js';
import { SimulatedNode } from './simulated-node.js';

const now = Date.parse('2026-11-18T09:30:00Z');
const anyTime = fc.integer({ min: now - 2 * DAY_MS, max: now + 2 * DAY_MS });
const anyNode = fc.constantFrom(...demoFleet(now, 1), ...steadyFleet('sim', 4, 1));

test('a steady node always has 8 devices and 10 allocations', () => {
  fc.assert(
    fc.property(fc.constantFrom(...steadyFleet('sim', 8, 1)), anyTime, (plan, time) => {
      const { sample } = new SimulatedNode(plan).report(time - 10_000, time);
      expect(sample!.devices).toHaveLength(8);
      expect(new Set(sample!.allocations.map(({ id }) => id)).size).toBe(10);
    }),
    { seed: 1 },
  );
});

test('a report is the same whatever was asked for before it, and another seed gives another', () => {
  fc.assert(
    fc.property(anyNode, anyTime, anyTime, (plan, earlier, time) => {
      const used = new SimulatedNode(plan);
      used.report(earlier - 10_000, earlier);
      expect(used.report(time - 10_000, time)).toEqual(new SimulatedNode(plan).report(time - 10_000, time));
    }),
    { seed: 1 },
  );
  const [one, other] = [1, 2].map((seed) => new SimulatedNode(steadyFleet('sim', 1, seed)[0]!).report(0, now));
  expect(one).not.toEqual(other);
});

test('no device is granted twice, and allocations use no more than their host', () => {
  fc.assert(
    fc.property(anyNode, anyTime, (plan, time) => {
      const { sample, facts } = new SimulatedNode(plan).report(time - 10_000, time);
      const granted = facts!.allocations.flatMap(({ devices }) => devices.map(({ deviceId }) => deviceId));
      expect(new Set(granted).size).toBe(granted.length);
      const usages = sample!.allocations.map(({ usage, tasks }) => usage ?? tasks[0]!.usage!);
      const { cpuUsedCores, memoryTotalBytes, memoryAvailableBytes } = sample!.host!;
      expect(usages.reduce((sum, usage) => sum + usage.cpuCores!, 0)).toBeLessThan(cpuUsedCores!);
      expect(usages.reduce((sum, usage) => sum + usage.memoryUsageBytes!, 0)).toBeLessThan(
        memoryTotalBytes! - memoryAvailableBytes!,
      );
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('reports follow each other without a gap, a minute apart and then at the interval', () => {
  const cadence = planCadence(now + 1234, { historyMs: DAY_MS, fineMs: 10 * MINUTE_MS, intervalMs: 7000 });
  const ends = Array.from({ length: cadence.sequenceAt(now + MINUTE_MS) + 1 }, (_, sequence) =>
    cadence.endOf(sequence),
  );
  expect(now - ends[0]!).toBeGreaterThanOrEqual(DAY_MS - 1234);
  expect([...new Set(ends.slice(1).map((end, at) => end - ends[at]!))]).toEqual([MINUTE_MS, 7000]);
  expect(ends.map((end) => cadence.sequenceAt(end + 6999))).toEqual([...ends.keys()]);
});
