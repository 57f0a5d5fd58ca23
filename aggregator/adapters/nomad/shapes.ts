import { usedPercent } from '../../../common/formats/filesystems.js';
import { MIB, scaleKnown } from '../../../common/units.js';
import { deviceKindOf } from '../../../common/vendors.js';
import type { KernelMemory } from '../../../proto/generated/poolstat/v1/report.js';
import type { DeviceStats, ResourceUsage } from '../../../proto/generated/poolstat/v1/usage.js';
import type { CurrentNode } from '../../features/nodes/current.js';
import { allocatedResourceUsage } from '../../model/totals/resource-usage.js';

type Json = Record<string, unknown>;

/** Nomad spells unknown as 0, and its Go clients refuse a fraction in an integer field. */
const integer = (value: number | undefined): number => Math.round(value ?? 0);

export function toNanoseconds(timeMs: number): number {
  return timeMs * 1e6;
}

type DeviceReading = Pick<
  DeviceStats,
  'deviceId' | 'vendor' | 'model' | 'utilizationPercent' | 'memoryUsedBytes' | 'memoryTotalBytes'
> & {
  temperatureCelsius?: number;
  powerWatts?: number;
};

/** Grouped by model, with the attribute names of Nomad's NVIDIA plugin. A reading that is unknown is left out. */
function toDeviceGroups(readings: DeviceReading[], timeMs: number): Json[] {
  const value = (amount: number | undefined, Unit: string, Desc: string, of?: number): Json | undefined =>
    amount === undefined
      ? amount
      : { IntNumeratorVal: integer(amount), ...(of !== undefined && { IntDenominatorVal: integer(of) }), Unit, Desc };
  const instance = (reading: DeviceReading): [string, Json] => {
    const [usedMib, totalMib] = [
      scaleKnown(reading.memoryUsedBytes, 1 / MIB),
      scaleKnown(reading.memoryTotalBytes, 1 / MIB),
    ];
    const memory = value(usedMib, 'MiB', 'Memory in use, of the total', totalMib);
    const attributes = Object.entries({
      [`${deviceKindOf(reading.vendor)?.toUpperCase() ?? 'Device'} utilization`]: value(
        reading.utilizationPercent,
        '%',
        'Share of time at work',
      ),
      'Memory state': memory,
      Temperature: value(reading.temperatureCelsius, 'C', 'Temperature of the chip'),
      'Power usage': value(reading.powerWatts, 'W', 'Power drawn'),
    }).filter(([, known]) => known);
    const Stats = { Attributes: Object.fromEntries(attributes), Nested: undefined };
    return [reading.deviceId, { Summary: memory, Stats, Timestamp: new Date(timeMs).toISOString() }];
  };
  const models = new Map(readings.map(({ vendor, model }) => [`${vendor} ${model}`, { vendor, model }]));
  return [...models.values()].map(({ vendor, model }) => ({
    Vendor: vendor,
    Type: deviceKindOf(vendor) ?? 'device',
    Name: model,
    InstanceStats: Object.fromEntries(
      readings.filter((one) => one.vendor === vendor && one.model === model).map(instance),
    ),
  }));
}

export function toNomadUsage({ cpuStats: cpu, memoryStats: memory, deviceStats }: ResourceUsage, timeMs: number): Json {
  return {
    CpuStats: {
      Percent: cpu?.percent ?? 0,
      SystemMode: cpu?.systemModePercent ?? 0,
      UserMode: cpu?.userModePercent ?? 0,
      TotalTicks: cpu?.totalTicksMhz ?? 0,
      ThrottledPeriods: integer(cpu?.throttledPeriods),
      ThrottledTime: integer(cpu?.throttledTimeNs),
      Measured: cpu?.measured ?? [],
    },
    MemoryStats: {
      RSS: integer(memory?.rssBytes),
      Cache: integer(memory?.cacheBytes),
      Swap: integer(memory?.swapBytes),
      MappedFile: integer(memory?.mappedFileBytes),
      Usage: integer(memory?.usageBytes),
      MaxUsage: integer(memory?.maxUsageBytes),
      KernelUsage: integer(memory?.kernelUsageBytes),
      KernelMaxUsage: integer(memory?.kernelMaxUsageBytes),
      Measured: memory?.measured ?? [],
    },
    DeviceStats: toDeviceGroups(deviceStats, timeMs),
  };
}

/** Nomad's own definition, which is not the total less what is available. */
function nomadUsedBytes({ memoryTotalBytes, memoryFreeBytes, memoryCacheBytes }: KernelMemory): number {
  if (memoryTotalBytes === undefined || memoryFreeBytes === undefined) return 0;
  return Math.max(0, memoryTotalBytes - memoryFreeBytes - (memoryCacheBytes ?? 0));
}

export function toNomadHostStats({ attribution, facts, lastReportMs = 0 }: CurrentNode): Json {
  const { host, coreMhz = 0, devices } = attribution;
  const memory = host.kernelMemory ?? host;
  const readings = devices.map(({ facts: { id, vendor, model }, sample }) => ({
    ...sample,
    deviceId: id,
    vendor,
    model,
  }));
  return {
    Timestamp: toNanoseconds(lastReportMs),
    Uptime: Math.max(0, integer((lastReportMs - (facts.host?.bootMs ?? lastReportMs)) / 1000)),
    Memory: {
      Total: integer(memory.memoryTotalBytes),
      Available: integer(memory.memoryAvailableBytes),
      Used: integer(nomadUsedBytes(memory)),
      Free: integer(memory.memoryFreeBytes),
    },
    CPU: host.cores.map(({ index, userPercent, systemPercent, busyPercent }) => ({
      CPU: `cpu${index}`,
      User: userPercent,
      System: systemPercent,
      Idle: 100 - busyPercent,
      TotalPercent: busyPercent,
      TotalTicks: (busyPercent / 100) * coreMhz,
    })),
    CPUTicksConsumed: (host.cpuUsedCores ?? 0) * coreMhz,
    DiskStats: host.filesystems
      .filter(({ sizeBytes }) => sizeBytes !== undefined)
      .map((filesystem) => ({
        Device: filesystem.device,
        Mountpoint: filesystem.mountpoint,
        Size: integer(filesystem.sizeBytes),
        Used: integer(filesystem.usedBytes),
        Available: integer(filesystem.availableBytes),
        UsedPercent: usedPercent(filesystem) ?? 0,
        InodesUsedPercent: filesystem.inodesUsedPercent ?? 0,
      })),
    AllocDirStats: undefined,
    DeviceStats: devices.length > 0 ? toDeviceGroups(readings, lastReportMs) : undefined,
    AllocatedResourceUsage: toNomadUsage(allocatedResourceUsage(attribution), lastReportMs),
  };
}
