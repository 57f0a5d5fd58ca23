import { scaleKnown } from '../../common/units.js';
import type { CgroupUsage } from '../../proto/generated/poolstat/v1/report.js';
import { countAfter, parseCount, parseRanges } from '../host/kernel-files.js';
import { TICK_SECONDS } from '../host/process-stat.js';
import type { CgroupLayout } from './cgroup-layout.js';

/** Gives a file of one cgroup, from the hierarchy of a controller. */
export type ReadCgroupFile = (controller: keyof CgroupLayout, name: string) => string | undefined;

/** CPU seconds so far. Doubles round nanoseconds after 104 CPU-days, by far less than matters. */
export interface CpuTotals {
  total: number;
  user: number | undefined;
  system: number | undefined;
}

/** What a cgroup is set to. Undefined is no limit. */
export interface CgroupSettings {
  quotaCores?: number;
  cpusetCores?: number;
  /** v1 has shares, and v2 a weight. */
  cpuShares?: number;
  cpuWeight?: number;
  memoryLimitBytes?: number;
  memorySoftLimitBytes?: number;
}

/** v1 spells "no limit" as a huge number that depends on the page size. */
const NO_LIMIT_BYTES = 2 ** 62;

/** The files of a cgroup's CPU time and memory use. While neither changes, nothing has happened in it. */
export function activityFiles({ cpuacct, memory }: CgroupLayout): { cpu: string; memory: string } {
  return {
    cpu: cpuacct?.version === 1 ? 'cpuacct.usage' : 'cpu.stat',
    memory: memory?.version === 1 ? 'memory.usage_in_bytes' : 'memory.current',
  };
}

export function readCpu(
  layout: CgroupLayout,
  read: ReadCgroupFile,
): { totals: CpuTotals | undefined; throttledPeriods: number | undefined; throttledSeconds: number | undefined } {
  const stat = read(layout.cpu === layout.cpuacct ? 'cpuacct' : 'cpu', 'cpu.stat');
  const throttledPeriods = countAfter(stat, 'nr_throttled ');
  const throttledSeconds =
    layout.cpu?.version === 1
      ? scaleKnown(countAfter(stat, 'throttled_time '), 1e-9)
      : scaleKnown(countAfter(stat, 'throttled_usec '), 1e-6);
  let total, user, system;
  if (layout.cpuacct?.version === 1) {
    total = scaleKnown(parseCount(read('cpuacct', 'cpuacct.usage')), 1e-9);
    const modes = read('cpuacct', 'cpuacct.stat');
    user = scaleKnown(countAfter(modes, 'user '), TICK_SECONDS);
    system = scaleKnown(countAfter(modes, 'system '), TICK_SECONDS);
  } else {
    const times = read('cpuacct', 'cpu.stat');
    total = scaleKnown(countAfter(times, 'usage_usec '), 1e-6);
    user = scaleKnown(countAfter(times, 'user_usec '), 1e-6);
    system = scaleKnown(countAfter(times, 'system_usec '), 1e-6);
  }
  return { totals: total === undefined ? undefined : { total, user, system }, throttledPeriods, throttledSeconds };
}

/** The files are not one snapshot, so a difference of two can fall below 0. */
const difference = (a: number | undefined, b: number | undefined): number | undefined =>
  a === undefined || b === undefined ? undefined : Math.max(0, a - b);

/** As the kernel states it. The working set is left to `mendMemory`. */
export function readMemory(
  layout: CgroupLayout,
  read: ReadCgroupFile,
): { usage: CgroupUsage; inactiveBytes: number | undefined } {
  const count = (name: string): number | undefined => parseCount(read('memory', name));
  const stat = read('memory', 'memory.stat');
  if (layout.memory?.version === 2) {
    const usage = {
      memoryUsageBytes: count('memory.current'),
      memoryRssBytes: countAfter(stat, 'anon '),
      memoryCacheBytes: countAfter(stat, 'file '),
      memorySwapBytes: count('memory.swap.current'),
      memoryMappedFileBytes: countAfter(stat, 'file_mapped '),
      memoryPeakBytes: count('memory.peak'),
      memoryKernelBytes: countAfter(stat, 'kernel '),
      memoryKernelPeakBytes: undefined,
    };
    return { usage, inactiveBytes: countAfter(stat, 'inactive_file ') };
  }
  // The plain keys leave out the cgroups below.
  const totals = stat?.slice(Math.max(0, stat.indexOf('total_')));
  const key = totals?.startsWith('total_') ? V1_TOTAL_KEYS : V1_OWN_KEYS;
  const usageBytes = count('memory.usage_in_bytes');
  const usage = {
    memoryUsageBytes: usageBytes,
    memoryRssBytes: countAfter(totals, key.rss),
    memoryCacheBytes: countAfter(totals, key.cache),
    memorySwapBytes: countAfter(totals, key.swap) ?? difference(count('memory.memsw.usage_in_bytes'), usageBytes),
    memoryMappedFileBytes: countAfter(totals, key.mapped),
    memoryPeakBytes: count('memory.max_usage_in_bytes'),
    memoryKernelBytes: count('memory.kmem.usage_in_bytes'),
    memoryKernelPeakBytes: count('memory.kmem.max_usage_in_bytes'),
  };
  return { usage, inactiveBytes: countAfter(totals, key.inactive) };
}

const v1Keys = (prefix: string): Record<'rss' | 'cache' | 'swap' | 'mapped' | 'inactive', string> => ({
  rss: `${prefix}rss `,
  cache: `${prefix}cache `,
  swap: `${prefix}swap `,
  mapped: `${prefix}mapped_file `,
  inactive: `${prefix}inactive_file `,
});
const V1_TOTAL_KEYS = v1Keys('total_');
const V1_OWN_KEYS = v1Keys('');

export function readSettings(layout: CgroupLayout, read: ReadCgroupFile): CgroupSettings {
  const bytes = (name: string): number | undefined => {
    const limit = parseCount(read('memory', name));
    return limit && limit < NO_LIMIT_BYTES ? limit : undefined;
  };
  const cpuV1 = layout.cpu?.version === 1;
  const memoryV1 = layout.memory?.version === 1;
  const [quotaText, periodText] = read('cpu', cpuV1 ? 'cpu.cfs_quota_us' : 'cpu.max')?.split(' ') ?? [];
  const quota = parseCount(quotaText);
  const period = quota && parseCount(cpuV1 ? read('cpu', 'cpu.cfs_period_us') : periodText);
  return {
    quotaCores: quota ? quota / (period || 100_000) : undefined,
    cpusetCores: parseRanges(read('cpuset', 'cpuset.cpus') ?? '').length || undefined,
    [cpuV1 ? 'cpuShares' : 'cpuWeight']: parseCount(read('cpu', cpuV1 ? 'cpu.shares' : 'cpu.weight')),
    memoryLimitBytes: bytes(memoryV1 ? 'memory.limit_in_bytes' : 'memory.max'),
    memorySoftLimitBytes: bytes(memoryV1 ? 'memory.soft_limit_in_bytes' : 'memory.low'),
  };
}
