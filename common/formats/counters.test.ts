import { describe, expect, test } from '@jest/globals';
import { ALLOCATION_COUNTERS, DEVICE_COUNTERS, NODE_COUNTERS } from './counters.js';
import { unitOfName } from './quantities.js';

/** NAME/STEP in the order in which version 0.1.0 stored them, and how many of the first it kept in the tiers. */
const RELEASED = {
  node: [
    `cpuUsedCores/0.01 cpuTotalCores/0.01 memoryUsedBytes/1048576 memoryTotalBytes/1048576 diskUsedBytes/1048576
    diskTotalBytes/1048576 reservedCores/0.01 reservedMemoryBytes/1048576 allocationsUsedCores/0.01
    allocationsUsedMemoryBytes/1048576 allocationCount/1 devicesTotal/1 devicesAllocated/1 devicesUnavailable/1
    devicesBusy/1 devicesIdle/1 devicesFailed/1 cpuTotalMhz/1 cpuUserCores/0.01 cpuSystemCores/0.01
    cpuIowaitCores/0.01 load1/0.01 memoryCacheBytes/1048576 swapUsedBytes/1048576 diskReadBytesPerSecond/1024
    diskWriteBytesPerSecond/1024 networkReceiveBytesPerSecond/1024 networkTransmitBytesPerSecond/1024
    cpuPressurePercent/0.1 memoryPressurePercent/0.1 ioPressurePercent/0.1`,
    13,
  ],
  device: [
    `utilizationPercent/1 memoryUsedBytes/1048576 temperatureCelsius/1 powerWatts/0.1 memoryTotalBytes/1048576
    coreClockMhz/1 memoryClockMhz/1 memoryActivityPercent/1`,
    4,
  ],
  allocation: [
    `cpuCores/0.01 memoryBytes/1048576 cpuUserCores/0.01 cpuSystemCores/0.01 throttledSeconds/0.1
    memoryUsageBytes/1048576 memoryRssBytes/1048576 memoryCacheBytes/1048576`,
    0,
  ],
};

describe.each([
  ['node', NODE_COUNTERS],
  ['device', DEVICE_COUNTERS],
  ['allocation', ALLOCATION_COUNTERS],
])("a %s's counters", (kind, counters) => {
  test('keep the ids, steps and retention with which history was stored', () => {
    const [text, tiered] = RELEASED[kind];
    const stored = text.trim().split(/\s+/);
    const now = stored.map((_, id) => counters.find((counter) => counter.id === id));
    expect(now.map(({ name, step }) => `${name}/${step}`)).toEqual(stored);
    expect(now.filter(({ id, retention }) => retention === 'none' || (id < tiered && retention !== 'tiers'))).toEqual(
      [],
    );
  });

  test('have an id and a name each, and the name ends in the unit', () => {
    expect(new Set(counters.map(({ id }) => id)).size).toBe(counters.length);
    expect(new Set(counters.map(({ name }) => name)).size).toBe(counters.length);
    expect(counters.filter(({ name, unit }) => unitOfName(name) !== unit)).toEqual([]);
  });

  test('have a step that is whole or divides 1, and are parts only of one another', () => {
    expect(counters.filter(({ step }) => !Number.isInteger(step < 1 ? 1 / step : step))).toEqual([]);
    expect(counters.filter(({ partOf }) => partOf && !counters.some(({ name }) => name === partOf))).toEqual([]);
  });
});

test("no allocation's counter claims the tiers, which hold only nodes and devices", () => {
  expect(ALLOCATION_COUNTERS.filter(({ retention }) => retention === 'tiers')).toEqual([]);
});
