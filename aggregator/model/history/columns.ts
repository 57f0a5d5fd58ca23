import { KIB, MIB, scaleKnown } from '../../../common/units.js';
import type { DeviceSample } from '../../../proto/generated/poolstat/v1/report.js';
import type { Holder, NodeAccount } from '../totals/account.js';
import { diskBytes, hostMemoryUsedBytes } from '../totals/host.js';

/** One series of history. The order and steps of the lists below are stored, so only add to their ends. */
export interface Column<Source> {
  name: string;
  /** Values are rounded to a multiple of this. */
  step: number;
  read: (source: Source) => number | undefined;
}

const CORE_STEP = 0.01;

function column<Source>(name: string, step: number, read: Column<Source>['read']): Column<Source> {
  return { name, step, read };
}

/** So many columns, from the first, are also kept in the 5-minute and hourly tiers. */
export const TIERED_NODE_COLUMNS = 13;
export const TIERED_DEVICE_COLUMNS = 4;

export const NODE_COLUMNS: Column<NodeAccount>[] = [
  column('cpuUsedCores', CORE_STEP, ({ host }) => host.cpuUsedCores),
  column('cpuTotalCores', CORE_STEP, ({ host }) => host.cpuTotalCores),
  column('memoryUsedBytes', MIB, ({ host }) => hostMemoryUsedBytes(host)),
  column('memoryTotalBytes', MIB, ({ host }) => host.memoryTotalBytes),
  column('diskUsedBytes', MIB, ({ host }) => diskBytes(host, 'usedBytes')),
  column('diskTotalBytes', MIB, ({ host }) => diskBytes(host, 'sizeBytes')),
  column('reservedCores', CORE_STEP, ({ reserved }) => reserved.cpuCores),
  column('reservedMemoryBytes', MIB, ({ reserved }) => reserved.memoryBytes),
  column('allocationsUsedCores', CORE_STEP, ({ used }) => used.cpuCores),
  column('allocationsUsedMemoryBytes', MIB, ({ used }) => used.memoryBytes),
  column('allocationCount', 1, ({ allocationCount }) => allocationCount),
  column('devicesTotal', 1, ({ deviceCounts }) => deviceCounts.total),
  column('devicesAllocated', 1, ({ deviceCounts }) => deviceCounts.allocated),
  column('devicesUnavailable', 1, ({ deviceCounts }) => deviceCounts.unavailable),
  column('devicesBusy', 1, ({ deviceCounts }) => deviceCounts.busy),
  column('devicesIdle', 1, ({ deviceCounts }) => deviceCounts.idle),
  column('devicesFailed', 1, ({ deviceCounts }) => deviceCounts.failed),
  column('cpuTotalMhz', 1, ({ host, coreMhz }) => scaleKnown(host.cpuTotalCores, coreMhz)),
  column('cpuUserCores', CORE_STEP, ({ host }) => host.cpuUserCores),
  column('cpuSystemCores', CORE_STEP, ({ host }) => host.cpuSystemCores),
  column('cpuIowaitCores', CORE_STEP, ({ host }) => host.cpuIowaitCores),
  column('load1', 0.01, ({ host }) => host.load1),
  column('memoryCacheBytes', MIB, ({ host }) => host.memoryCacheBytes),
  column('swapUsedBytes', MIB, ({ host }) => host.swapUsedBytes),
  column('diskReadBytesPerSecond', KIB, ({ host }) => host.diskReadBytesPerSecond),
  column('diskWriteBytesPerSecond', KIB, ({ host }) => host.diskWriteBytesPerSecond),
  column('networkReceiveBytesPerSecond', KIB, ({ host }) => host.networkReceiveBytesPerSecond),
  column('networkTransmitBytesPerSecond', KIB, ({ host }) => host.networkTransmitBytesPerSecond),
  column('cpuPressurePercent', 0.1, ({ host }) => host.cpuPressurePercent),
  column('memoryPressurePercent', 0.1, ({ host }) => host.memoryPressurePercent),
  column('ioPressurePercent', 0.1, ({ host }) => host.ioPressurePercent),
];

export const DEVICE_COLUMNS: Column<DeviceSample>[] = [
  column('utilizationPercent', 1, (device) => device.utilizationPercent),
  column('memoryUsedBytes', MIB, (device) => device.memoryUsedBytes),
  column('temperatureCelsius', 1, (device) => device.temperatureCelsius),
  column('powerWatts', 0.1, (device) => device.powerWatts),
  column('memoryTotalBytes', MIB, (device) => device.memoryTotalBytes),
  column('coreClockMhz', 1, (device) => device.coreClockMhz),
  column('memoryClockMhz', 1, (device) => device.memoryClockMhz),
  column('memoryActivityPercent', 1, (device) => device.memoryActivityPercent),
];

export const ALLOCATION_COLUMNS: Column<Holder>[] = [
  column('cpuCores', CORE_STEP, ({ usage }) => usage.cpuCores),
  column('memoryBytes', MIB, (holder) => holder.memoryUsedBytes),
  column('cpuUserCores', CORE_STEP, ({ usage }) => usage.cpuUserCores),
  column('cpuSystemCores', CORE_STEP, ({ usage }) => usage.cpuSystemCores),
  column('throttledSeconds', 0.1, ({ usage }) => usage.throttledSeconds),
  column('memoryUsageBytes', MIB, ({ usage }) => usage.memoryUsageBytes),
  column('memoryRssBytes', MIB, ({ usage }) => usage.memoryRssBytes),
  column('memoryCacheBytes', MIB, ({ usage }) => usage.memoryCacheBytes),
];

/** Back from whole steps. Dividing keeps 0.07 from becoming 0.07000000000000001. */
export function fromSteps(steps: number, step: number): number {
  return step < 1 ? steps / Math.round(1 / step) : steps * step;
}
