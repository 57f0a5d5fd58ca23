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

/** The figure that `nomad node status` adds up. */
export function memoryInUseBytes(usage: CgroupUsage): number | undefined {
  return usage.memoryUsageBytes ?? usage.memoryRssBytes;
}

/** What the ledger counts. Page cache fills whatever limit it is given, so it says nothing about need. */
export function memoryNeededBytes(usage: CgroupUsage): number | undefined {
  return usage.memoryWorkingSetBytes ?? memoryInUseBytes(usage);
}
