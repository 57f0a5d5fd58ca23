import { expect, test } from '@jest/globals';
import { HostSample } from '../../../proto/generated/poolstat/v1/report.js';
import { memoryUsedBytes } from './cgroup-usage.js';
import { hostMemoryUsedBytes } from './host.js';

test.each([
  ['the working set', [40, 63, 23, 38], 40],
  ['usage less cache, with no working set', [undefined, 63, 23, 38], 40],
  ['usage, when that is all there is', [undefined, 63], 63],
  ['RSS, when the working set came to nothing', [0, 63, 70, 38], 38],
  ['RSS, when usage has wrapped around', [2 ** 55, 2 ** 55, 23, 38], 38],
  ['usage less cache, when the working set is above the usage', [90, 63, 23, 38], 40],
  ['nothing, for an empty cgroup', [0, 0, 0, 0], 0],
  ['unknown, when every figure is more than the host has', [500, 500, 0, 500], undefined],
])("an allocation's memory in use is %s", (_, figures, used) => {
  const [memoryWorkingSetBytes, memoryUsageBytes, memoryCacheBytes, memoryRssBytes] = figures;
  expect(memoryUsedBytes({ memoryWorkingSetBytes, memoryUsageBytes, memoryCacheBytes, memoryRssBytes }, 100)).toBe(
    used,
  );
});

test.each([
  [{ memoryAvailableBytes: 70 }, 30],
  [{ memoryAvailableBytes: 170, memoryFreeBytes: 50, memoryCacheBytes: 10 }, 40],
  [{ memoryAvailableBytes: 170, memoryFreeBytes: 150, memoryCacheBytes: 10 }, undefined],
])('a host of 100 with %j uses %s', (figures, used) => {
  expect(hostMemoryUsedBytes(HostSample.create({ memoryTotalBytes: 100, ...figures }))).toBe(used);
});
