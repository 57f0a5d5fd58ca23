import { addKnown, scaleKnown } from '../../../common/units.js';
import type { CgroupUsage } from '../../../proto/generated/poolstat/v1/report.js';
import type { DeviceStats, ResourceUsage } from '../../../proto/generated/poolstat/v1/usage.js';
import type { Holding, NodeAttribution } from './attribution.js';
import { addUsage, NO_USAGE, UNKNOWN_USAGE } from './cgroup-usage.js';

type Named = [nomadName: string, field: keyof CgroupUsage][];

const CPU_NAMES: Named = [
  ['System Mode', 'cpuSystemCores'],
  ['User Mode', 'cpuUserCores'],
  ['Throttled Periods', 'throttledPeriods'],
  ['Throttled Time', 'throttledSeconds'],
  ['Percent', 'cpuCores'],
];

const MEMORY_NAMES: Named = [
  ['RSS', 'memoryRssBytes'],
  ['Cache', 'memoryCacheBytes'],
  ['Swap', 'memorySwapBytes'],
  ['Mapped File', 'memoryMappedFileBytes'],
  ['Usage', 'memoryUsageBytes'],
  ['Max Usage', 'memoryPeakBytes'],
  ['Kernel Usage', 'memoryKernelBytes'],
  ['Kernel Max Usage', 'memoryKernelPeakBytes'],
];

/** A cgroup's use in the shape and units of Nomad's ResourceUsage. */
export function toResourceUsage(
  usage: CgroupUsage,
  coreMhz: number | undefined,
  deviceStats: DeviceStats[],
): ResourceUsage {
  const measured = (names: Named): string[] =>
    names.filter(([, field]) => usage[field] !== undefined).map(([name]) => name);
  const throttledNs = scaleKnown(usage.throttledSeconds, 1e9);
  return {
    cpuStats: {
      percent: scaleKnown(usage.cpuCores, 100),
      systemModePercent: scaleKnown(usage.cpuSystemCores, 100),
      userModePercent: scaleKnown(usage.cpuUserCores, 100),
      totalTicksMhz: scaleKnown(usage.cpuCores, coreMhz),
      throttledPeriods: usage.throttledPeriods,
      throttledTimeNs: throttledNs && Math.round(throttledNs),
      measured: measured(CPU_NAMES),
    },
    memoryStats: {
      rssBytes: usage.memoryRssBytes,
      cacheBytes: usage.memoryCacheBytes,
      swapBytes: usage.memorySwapBytes,
      mappedFileBytes: usage.memoryMappedFileBytes,
      usageBytes: usage.memoryUsageBytes,
      maxUsageBytes: usage.memoryPeakBytes,
      kernelUsageBytes: usage.memoryKernelBytes,
      kernelMaxUsageBytes: usage.memoryKernelPeakBytes,
      workingSetBytes: usage.memoryWorkingSetBytes,
      measured: measured(MEMORY_NAMES),
    },
    deviceStats,
  };
}

/** The sum of some holdings of one device. */
export function toDeviceStats(holdings: Holding[]): DeviceStats {
  const { facts, sample } = holdings[0]!.device;
  const stats: DeviceStats = {
    deviceId: facts.id,
    vendor: facts.vendor,
    model: facts.model,
    heldFraction: 0,
    utilizationPercent: undefined,
    memoryUsedBytes: undefined,
    memoryTotalBytes: sample.memoryTotalBytes,
    estimated: false,
  };
  for (const { fraction, utilizationPercent, memoryBytes, estimated } of holdings) {
    stats.heldFraction += fraction;
    stats.utilizationPercent = addKnown(stats.utilizationPercent, utilizationPercent);
    stats.memoryUsedBytes = addKnown(stats.memoryUsedBytes, memoryBytes);
    stats.estimated ||= estimated;
  }
  return stats;
}

/** The sum over a node's running allocations. A device that several share appears once. */
export function allocatedResourceUsage(attribution: NodeAttribution): ResourceUsage {
  const { holders, allocationCount, allocationsUnknown, devices, coreMhz } = attribution;
  const usages = holders.slice(0, allocationCount).map(({ usage }) => usage);
  const deviceStats = devices
    .map(({ holdings }) => holdings.filter(({ holder }) => holder.sample))
    .filter((managed) => managed.length > 0)
    .map(toDeviceStats);
  const isEmpty = usages.length === 0 && !allocationsUnknown;
  return toResourceUsage(isEmpty ? NO_USAGE : usages.reduce(addUsage, UNKNOWN_USAGE), coreMhz, deviceStats);
}
