import type { CgroupUsage } from '../../proto/generated/poolstat/v1/report.js';

const RESIDENT = [
  'memoryUsageBytes',
  'memoryRssBytes',
  'memoryCacheBytes',
  'memoryMappedFileBytes',
  'memoryPeakBytes',
  'memoryKernelBytes',
  'memoryKernelPeakBytes',
  'memoryWorkingSetBytes',
] as const;
/** A counter that has fallen below 0 is printed as about 2^64. */
const MAX_SWAP_BYTES = 2 ** 56;

/**
 * Mends figures that are above all of the host's memory, as they are after a kernel's counter has fallen below 0.
 * Usage is then added up from its parts, and what cannot be is unknown. False when usage has become unknown.
 */
export function mendMemory(usage: CgroupUsage, inactiveBytes: number | undefined, hostBytes: number): boolean {
  const { memoryUsageBytes: stated } = usage;
  for (const field of RESIDENT) if ((usage[field] ?? 0) > hostBytes) usage[field] = undefined;
  if ((usage.memorySwapBytes ?? 0) > MAX_SWAP_BYTES) usage.memorySwapBytes = undefined;
  if (stated === undefined) return true;

  const { memoryRssBytes: rss, memoryCacheBytes: cache = NaN, memoryKernelBytes: kernel = 0 } = usage;
  const bytes = stated <= hostBytes ? stated : (rss ?? NaN) + cache + kernel;
  if (!(bytes <= hostBytes)) {
    usage.memoryRssBytes = usage.memoryCacheBytes = usage.memoryWorkingSetBytes = undefined;
    return false;
  }
  usage.memoryUsageBytes = bytes;
  // The files are not one snapshot, so the inactive part can be above the whole.
  if (inactiveBytes === undefined) usage.memoryWorkingSetBytes = undefined;
  else usage.memoryWorkingSetBytes = inactiveBytes <= bytes ? bytes - inactiveBytes : Math.min(bytes, rss ?? 0);
  return true;
}

/** The part of a working set that lies on some NUMA nodes. Lines of v2's memory.numa_stat are "anon N0=BYTES N1=…". */
export function workingSetOn(nodes: readonly number[], numaStat: string | undefined): number {
  let bytes = 0;
  for (const [line] of numaStat?.matchAll(/^(?:anon|shmem|active_file) .*/gm) ?? []) {
    for (const [, node, amount] of line.matchAll(/N(\d+)=(\d+)/g))
      if (nodes.includes(Number(node))) bytes += Number(amount);
  }
  return bytes;
}
