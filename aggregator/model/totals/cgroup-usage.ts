import { addKnown } from '../../../common/units.js';
import type { AllocationSample, CgroupUsage } from '../../../proto/generated/poolstat/v1/report.js';

export const UNKNOWN_USAGE: CgroupUsage = {};

/** What a node with no allocations uses in them: a known nothing. */
export const NO_USAGE: Required<CgroupUsage> = {
  cpuCores: 0,
  cpuUserCores: 0,
  cpuSystemCores: 0,
  throttledPeriods: 0,
  throttledSeconds: 0,
  memoryUsageBytes: 0,
  memoryRssBytes: 0,
  memoryCacheBytes: 0,
  memorySwapBytes: 0,
  memoryMappedFileBytes: 0,
  memoryPeakBytes: 0,
  memoryKernelBytes: 0,
  memoryKernelPeakBytes: 0,
  memoryWorkingSetBytes: 0,
};

/** Every field is summed, peaks too, as Nomad does. */
export function addUsage(a: CgroupUsage, b: CgroupUsage): CgroupUsage {
  return {
    cpuCores: addKnown(a.cpuCores, b.cpuCores),
    cpuUserCores: addKnown(a.cpuUserCores, b.cpuUserCores),
    cpuSystemCores: addKnown(a.cpuSystemCores, b.cpuSystemCores),
    throttledPeriods: addKnown(a.throttledPeriods, b.throttledPeriods),
    throttledSeconds: addKnown(a.throttledSeconds, b.throttledSeconds),
    memoryUsageBytes: addKnown(a.memoryUsageBytes, b.memoryUsageBytes),
    memoryRssBytes: addKnown(a.memoryRssBytes, b.memoryRssBytes),
    memoryCacheBytes: addKnown(a.memoryCacheBytes, b.memoryCacheBytes),
    memorySwapBytes: addKnown(a.memorySwapBytes, b.memorySwapBytes),
    memoryMappedFileBytes: addKnown(a.memoryMappedFileBytes, b.memoryMappedFileBytes),
    memoryPeakBytes: addKnown(a.memoryPeakBytes, b.memoryPeakBytes),
    memoryKernelBytes: addKnown(a.memoryKernelBytes, b.memoryKernelBytes),
    memoryKernelPeakBytes: addKnown(a.memoryKernelPeakBytes, b.memoryKernelPeakBytes),
    memoryWorkingSetBytes: addKnown(a.memoryWorkingSetBytes, b.memoryWorkingSetBytes),
  } satisfies Record<keyof CgroupUsage, unknown>;
}

/** An allocation's own cgroup already includes its tasks. Without one, it is their sum. */
export function usageOf({ usage, tasks }: AllocationSample): CgroupUsage {
  if (usage) return usage;
  let sum: CgroupUsage | undefined;
  for (const task of tasks) if (task.usage) sum = sum ? addUsage(sum, task.usage) : task.usage;
  return sum ?? UNKNOWN_USAGE;
}

/**
 * The one meaning of "used": without the page cache that can be reclaimed, as that fills whatever limit it is given.
 * An impossible figure gives way to the next way of working it out, and if none is possible the use is unknown.
 */
export function memoryUsedBytes(usage: CgroupUsage, hostTotalBytes: number = Infinity): number | undefined {
  const {
    memoryWorkingSetBytes: workingSet,
    memoryUsageBytes: all,
    memoryCacheBytes: cache,
    memoryRssBytes: rss,
  } = usage;
  // The kernel's counters are not one snapshot, so a difference can come to nothing while processes hold memory.
  const isPossible = (bytes: number | undefined): boolean =>
    bytes !== undefined && bytes >= 0 && bytes <= hostTotalBytes && (bytes > 0 || !rss);
  if (isPossible(workingSet) && !(workingSet! > (all ?? Infinity))) return workingSet;
  return [all === undefined ? all : all - (cache ?? 0), rss].find(isPossible);
}
