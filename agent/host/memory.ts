import { addKnown, KIB, scaleKnown } from '../../common/units.js';
import type { HostSample, KernelMemory } from '../../proto/generated/poolstat/v1/report.js';
import { countAfter } from './kernel-files.js';

export type MemorySample = KernelMemory & Pick<HostSample, 'swapTotalBytes' | 'swapUsedBytes' | 'kernelMemory'>;

/** Memory of a device that the kernel counts as the host's. */
export interface DeviceMemory {
  totalBytes: number;
  freeBytes: number;
  cacheBytes: number;
}

/** More than any host has. A counter that has fallen below 0 is printed as about 2^64. */
const MAX_BYTES = 2 ** 56;

const within = (bytes: number | undefined, most: number | undefined): number | undefined =>
  bytes !== undefined && bytes >= 0 && bytes <= (most ?? MAX_BYTES) ? bytes : undefined;

/** Reads /proc/meminfo. In a system container it is made up, and can mix the container's figures with its host's. */
export function parseMeminfo(text: string | undefined): MemorySample {
  const bytes = (key: string, most?: number): number | undefined =>
    within(scaleKnown(countAfter(text, key), KIB), most);
  const total = bytes('MemTotal:') || undefined;
  const free = bytes('MemFree:', total);
  const used = total === undefined || free === undefined ? total : total - free;
  const pageCache = addKnown(bytes('Buffers:', used), bytes('Cached:', used));
  const cache = within(addKnown(pageCache, bytes('SReclaimable:')), used) ?? within(pageCache, used);

  const stated = bytes('MemAvailable:', total);
  // The kernel keeps a little back, but never a tenth of all memory.
  const isFalseZero = stated === 0 && (free ?? 0) > (total ?? Infinity) / 10;
  // Kernels before 3.14 have no MemAvailable. Shared memory is counted as cache, and cannot be reclaimed.
  const workedOut =
    free === undefined || cache === undefined || bytes('Cached:', used) === undefined
      ? undefined
      : free + cache - (bytes('Shmem:', cache) ?? 0);
  const swapTotal = bytes('SwapTotal:');
  const swapFree = bytes('SwapFree:', swapTotal);
  return {
    memoryTotalBytes: total,
    memoryAvailableBytes: isFalseZero ? workedOut : (stated ?? workedOut),
    memoryFreeBytes: free,
    memoryCacheBytes: cache,
    swapTotalBytes: swapTotal,
    swapUsedBytes: swapTotal === undefined || swapFree === undefined ? undefined : swapTotal - swapFree,
  };
}

/** What ZFS's cache gives back on demand: all but its floor. Lines of arcstats are "NAME TYPE VALUE". */
export function parseReclaimableArc(text: string | undefined): number {
  if (text === undefined) return 0;
  const value = (name: string): number => Number(new RegExp(`^${name} +\\d+ +(\\d+)`, 'm').exec(text)?.[1]);
  return Math.max(0, value('size') - value('c_min')) || 0;
}

/** Reads one NUMA node's meminfo, whose lines begin "Node N ". */
export function parseNodeMeminfo(text: string | undefined): DeviceMemory | undefined {
  const plain = text?.replace(/^Node \d+ +/gm, '');
  const bytes = (key: string): number | undefined => scaleKnown(countAfter(plain, key), KIB);
  const [totalBytes, freeBytes] = [bytes('MemTotal:'), bytes('MemFree:')];
  if (totalBytes === undefined || freeBytes === undefined) return undefined;
  const cacheBytes = ['Active(file):', 'Inactive(file):', 'SReclaimable:'].reduce(
    (sum, key) => sum + (bytes(key) ?? 0),
    0,
  );
  return { totalBytes, freeBytes, cacheBytes };
}

/**
 * Takes devices' memory out, and counts ZFS's cache as available. The kernel's own figures are kept beside the result.
 * A device's memory that could not be read leaves the host's unknown.
 */
export function correctMemory(
  stated: MemorySample,
  devices: readonly (DeviceMemory | undefined)[],
  arcBytes: number,
): MemorySample {
  if (devices.length === 0 && arcBytes === 0) return stated;
  const { swapTotalBytes, swapUsedBytes, ...kernelMemory } = stated;
  const without = (bytes: number | undefined, part: (device: DeviceMemory) => number): number =>
    Math.max(
      0,
      devices.reduce((left, device) => left - (device ? part(device) : NaN), bytes ?? NaN),
    );
  const total = without(stated.memoryTotalBytes, (device) => device.totalBytes);
  const available = without(stated.memoryAvailableBytes, (device) => device.freeBytes + device.cacheBytes);
  // A cache larger than all that is in use belongs to another host's figures.
  const arc = arcBytes <= total - available ? arcBytes : 0;
  return {
    memoryTotalBytes: total || undefined,
    memoryAvailableBytes: within(available + arc, total),
    memoryFreeBytes: within(
      without(stated.memoryFreeBytes, (device) => device.freeBytes),
      total,
    ),
    memoryCacheBytes: within(without(stated.memoryCacheBytes, (device) => device.cacheBytes) + arc, total),
    swapTotalBytes,
    swapUsedBytes,
    kernelMemory,
  };
}
