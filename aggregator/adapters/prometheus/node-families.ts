import { scaleKnown, SECOND_MS } from '../../../common/units.js';
import type { Allocation } from '../../../proto/generated/poolstat/v1/allocations.js';
import type { DeviceCell } from '../../../proto/generated/poolstat/v1/devices.js';
import type { FilesystemSample } from '../../../proto/generated/poolstat/v1/report.js';
import type { CurrentNode } from '../../features/nodes/current.js';
import type { DeviceAccount, Holder, Holding } from '../../model/totals/account.js';
import { hostMemoryUsedBytes } from '../../model/totals/host.js';
import { by, families, type MetricFamily, flag, ratioOf, type Reading } from './exposition.js';

const HERTZ_PER_MHZ = 1e6;

const inSeconds = (timeMs: number | undefined): number | undefined => timeMs && timeMs / SECOND_MS;

/** All that a silent node has. */
export const NODE_STATUS: MetricFamily<CurrentNode>[] = families('poolstat_node', [
  ['up', '1 while its reports arrive on time.', ({ status }) => status === 'ready'],
  [
    'status',
    'Its status: ready, late, down or maintenance.',
    ({ record, status }) => flag({ status: record.state === 'active' ? status : record.state }),
  ],
  ['last_report_timestamp_seconds', 'The time of its newest report.', (node) => inSeconds(node.lastReportMs)],
]);

const eachFilesystem =
  (read: (filesystem: FilesystemSample) => number | undefined) =>
  ({ account }: CurrentNode): Reading =>
    account.host.filesystems.map((filesystem) => [{ mountpoint: filesystem.mountpoint }, read(filesystem)]);

export const NODE: MetricFamily<CurrentNode>[] = families('poolstat_node', [
  [
    'info',
    'What the node runs.',
    ({ record, facts: { host } }) =>
      flag({ agent_version: record.agentVersion, os: host?.os, kernel: host?.kernel, arch: host?.architecture }),
  ],
  [
    'unschedulable',
    '1 while its scheduler gives it no new work.',
    ({ facts }) => facts.scheduling && facts.scheduling.unschedulableReason !== '',
  ],
  ['allocations', 'Running allocations.', ({ account }) => account.allocationCount],
  ['cpu_capacity_cores', 'Logical CPUs.', ({ account }) => account.host.cpuTotalCores],
  ['cpu_used_cores', 'CPU in use, in allocations or not.', ({ account }) => account.host.cpuUsedCores],
  ['cpu_reserved_cores', 'CPU granted to allocations.', ({ account }) => account.reserved.cpuCores],
  ['allocations_cpu_used_cores', 'CPU in use by allocations.', ({ account }) => account.used.cpuCores],
  ['memory_capacity_bytes', 'Memory.', ({ account }) => account.host.memoryTotalBytes],
  ['memory_used_bytes', 'Memory that is not available.', ({ account }) => hostMemoryUsedBytes(account.host)],
  ['memory_reserved_bytes', 'Memory granted to allocations.', ({ account }) => account.reserved.memoryBytes],
  ['allocations_memory_used_bytes', 'Memory in use by allocations.', ({ account }) => account.used.memoryBytes],
  ['swap_used_bytes', 'Swap in use.', ({ account }) => account.host.swapUsedBytes],
  ['load1', 'The load average over a minute.', ({ account }) => account.host.load1],
  [
    'pressure_ratio',
    'The share of time in which some task was stalled on a resource.',
    ({ account: { host } }) =>
      by('resource', {
        cpu: ratioOf(host.cpuPressurePercent),
        memory: ratioOf(host.memoryPressurePercent),
        io: ratioOf(host.ioPressurePercent),
      }),
  ],
  [
    'disk_bytes_per_second',
    'Disk traffic.',
    ({ account: { host } }) =>
      by('direction', { read: host.diskReadBytesPerSecond, write: host.diskWriteBytesPerSecond }),
  ],
  [
    'network_bytes_per_second',
    'Network traffic.',
    ({ account: { host } }) =>
      by('direction', { receive: host.networkReceiveBytesPerSecond, transmit: host.networkTransmitBytesPerSecond }),
  ],
  ['filesystem_size_bytes', "A local filesystem's size.", eachFilesystem((one) => one.sizeBytes)],
  ['filesystem_used_bytes', 'Space in use.', eachFilesystem((one) => one.usedBytes)],
  ['filesystem_available_bytes', 'Space left for users.', eachFilesystem((one) => one.availableBytes)],
  ['filesystem_inodes_used_ratio', 'Inodes in use.', eachFilesystem((one) => ratioOf(one.inodesUsedPercent))],
]);

/** It has no holders, so that a device's series cannot name a job, and outlast every job. */
type Device = Pick<DeviceAccount, 'facts' | 'sample'> & { cell: DeviceCell };

export const DEVICE: MetricFamily<Device>[] = families('poolstat_device', [
  [
    'info',
    'Where the device sits, and its driver.',
    ({ facts }) =>
      flag({
        vendor: facts.vendor,
        index: facts.index,
        pci_bus_id: facts.pciBusId,
        driver_version: facts.driverVersion,
      }),
  ],
  [
    'state',
    'Its state: allocated (with the activity busy, idle or unknown), unavailable or free.',
    ({ cell: { state, activity } }) => flag({ state, activity }),
  ],
  ['health', 'Its health: ok, warning, failed or unknown.', ({ cell: { health } }) => flag({ health })],
  ['utilization_ratio', 'Utilisation.', ({ sample }) => ratioOf(sample.utilizationPercent)],
  ['memory_capacity_bytes', 'Device memory.', ({ sample }) => sample.memoryTotalBytes],
  ['memory_used_bytes', 'Device memory in use.', ({ sample }) => sample.memoryUsedBytes],
  ['temperature_celsius', 'Temperature.', ({ sample }) => sample.temperatureCelsius],
  ['power_watts', 'Power drawn.', ({ sample }) => sample.powerWatts],
  ['power_limit_watts', 'The limit on its power.', ({ sample }) => sample.powerLimitWatts],
  ['core_clock_hertz', "Its cores' clock.", ({ sample }) => scaleKnown(sample.coreClockMhz, HERTZ_PER_MHZ)],
  [
    'throttled',
    'A reason why its clocks are held down.',
    ({ sample }) => sample.throttleReasons.map((reason) => [{ reason }, 1]),
  ],
  [
    'ecc_errors_total',
    'ECC errors since the driver loaded.',
    ({ sample }) => by('kind', { corrected: sample.eccCorrectedErrors, uncorrected: sample.eccUncorrectedErrors }),
  ],
]);

type HeldAllocation = Allocation & Pick<Holder, 'holdings'>;

const eachHolding =
  (read: (holding: Holding) => number | undefined) =>
  ({ holdings }: HeldAllocation): Reading =>
    holdings.map((holding) => [{ device: holding.device.facts.id }, read(holding)]);

export const ALLOCATION: MetricFamily<HeldAllocation>[] = families('poolstat_allocation', [
  [
    'info',
    'Whose the allocation is.',
    ({ runtime, name, namespace, jobId, jobName, owner, queue, group }) =>
      flag({ runtime, name, namespace, job_id: jobId, job_name: jobName, owner, queue, group }),
  ],
  ['start_timestamp_seconds', 'When it started.', ({ startedMs }) => inSeconds(startedMs)],
  ['cpu_reserved_cores', 'CPU granted.', ({ reserved }) => reserved?.cpuCores],
  ['cpu_used_cores', 'CPU in use.', ({ used }) => used?.cpuCores],
  ['memory_reserved_bytes', 'Memory granted.', ({ reserved }) => reserved?.memoryBytes],
  ['memory_used_bytes', 'Memory in use.', ({ used }) => used?.memoryBytes],
  ['device_held_ratio', 'Its share of a device.', eachHolding((held) => held.fraction)],
  [
    'device_utilization_ratio',
    "Its part of the device's utilisation.",
    eachHolding((held) => ratioOf(held.utilizationPercent)),
  ],
  ['device_memory_used_bytes', "Its part of the device's memory in use.", eachHolding((held) => held.memoryBytes)],
]);
