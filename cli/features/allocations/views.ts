import { formatTime, type Zone } from '../../../common/formats/time-zone.js';
import { scaleKnown } from '../../../common/units.js';
import type { Allocation, Task } from '../../../proto/generated/poolstat/v1/allocations.js';
import type { DeviceStats, ResourceUsage } from '../../../proto/generated/poolstat/v1/usage.js';
import {
  type Column,
  factsOf,
  linesOf,
  numberColumn,
  partColumns,
  section,
  showBytes,
  shown,
  shownOf,
  showPercent,
  showSeconds,
  tableSection,
  textColumn,
  timeColumn,
} from '../../render/columns.js';
import { shortDeviceId, shortId } from '../../render/words.js';

/** What running allocations and the ledger's records both have. */
type Identity = Pick<
  Allocation,
  'id' | 'node' | 'pool' | 'runtime' | 'name' | 'namespace' | 'jobId' | 'jobName' | 'owner' | 'group' | 'queue'
>;

export function identityColumns<Row extends Identity>(): Column<Row>[] {
  return [
    { title: 'ID', name: 'id', value: (row) => row.id, text: (row) => shortId(row.id) },
    textColumn('NODE', 'node', (row) => row.node),
    textColumn(undefined, 'pool', (row) => row.pool),
    textColumn('RUNTIME', 'runtime', (row) => row.runtime),
    textColumn('NAME', 'name', (row) => row.name),
    textColumn(undefined, 'namespace', (row) => row.namespace),
    textColumn(undefined, 'jobId', (row) => row.jobId),
    textColumn(undefined, 'jobName', (row) => row.jobName),
    textColumn('OWNER', 'owner', (row) => row.owner),
    textColumn(undefined, 'group', (row) => row.group),
    textColumn(undefined, 'queue', (row) => row.queue),
  ];
}

export function identityFacts(row: Identity): [string, string][] {
  return [
    ['ID', row.id],
    ['Name', row.name],
    ['Node', row.node],
    ['Pool', row.pool],
    ['Runtime', row.runtime],
    ['Namespace', row.namespace],
    ['Job', row.jobName && row.jobName !== row.jobId ? `${row.jobName} (${row.jobId})` : row.jobId],
    ['Owner', row.owner],
    ['Group', row.group],
    ['Queue', row.queue],
  ];
}

const nameOf = ({ name, suspended }: Allocation): string => (suspended ? `${name} (suspended)` : name);

export function allocationColumns(zone: Zone): Column<Allocation>[] {
  return [
    ...identityColumns<Allocation>().map((column) => (column.name === 'name' ? { ...column, text: nameOf } : column)),
    ...partColumns<Allocation>(
      'CORES USED/RSVD',
      ['usedCpuCores', (row) => row.used?.cpuCores],
      ['reservedCpuCores', (row) => row.reserved?.cpuCores],
    ),
    ...partColumns<Allocation>(
      'MEMORY USED/RSVD',
      ['usedMemoryBytes', (row) => row.used?.memoryBytes],
      ['reservedMemoryBytes', (row) => row.reserved?.memoryBytes],
      showBytes,
    ),
    textColumn(undefined, 'reservedEstimated', (row) => row.reservedEstimated),
    numberColumn('DEVICES', 'heldDevices', (row) => row.heldDevices),
    timeColumn('STARTED', 'started', (row) => row.startedMs, zone),
    textColumn(undefined, 'nodeStatus', (row) => row.nodeStatus),
  ];
}

function usageColumn(
  title: string,
  amount: (usage: ResourceUsage) => number | undefined,
  show?: (amount: number) => string,
): Column<Task> {
  return { title, value: ({ resourceUsage }) => shown(resourceUsage && amount(resourceUsage), show) };
}

const TASK_COLUMNS: Column<Task>[] = [
  { title: 'TASK', value: (task) => task.name },
  usageColumn('CORES', ({ cpuStats }) => scaleKnown(cpuStats?.percent, 0.01)),
  usageColumn(
    'MHZ',
    ({ cpuStats }) => cpuStats?.totalTicksMhz,
    (mhz) => mhz.toFixed(0),
  ),
  usageColumn('THROTTLED', ({ cpuStats }) => scaleKnown(cpuStats?.throttledTimeNs, 1e-9), showSeconds),
  usageColumn('MEMORY', ({ memoryStats }) => memoryStats?.usageBytes, showBytes),
  usageColumn('RSS', ({ memoryStats }) => memoryStats?.rssBytes, showBytes),
  usageColumn('CACHE', ({ memoryStats }) => memoryStats?.cacheBytes, showBytes),
  usageColumn('SWAP', ({ memoryStats }) => memoryStats?.swapBytes, showBytes),
  usageColumn('PEAK', ({ memoryStats }) => memoryStats?.maxUsageBytes, showBytes),
];

const SHARE_COLUMNS: Column<DeviceStats>[] = [
  { title: 'DEVICE', value: (share) => shortDeviceId(share.deviceId) },
  { title: 'MODEL', value: (share) => share.model },
  { title: 'HELD', value: (share) => showPercent(share.heldFraction * 100) },
  {
    title: 'UTIL',
    value: (share) => shown(share.utilizationPercent, showPercent) + (share.estimated ? ' (estimate)' : ''),
  },
  { title: 'MEMORY', value: (share) => shownOf(share.memoryUsedBytes, share.memoryTotalBytes, showBytes) },
];

export function describeAllocation(allocation: Allocation, zone: Zone): string {
  const { used, reserved, reservedEstimated, limits, startedMs, nodeStatus, lastReportMs } = allocation;
  const amounts = [
    { label: 'Used', resources: used },
    { label: reservedEstimated ? 'Reserved (estimate)' : 'Reserved', resources: reserved },
    { label: 'Limit', resources: limits },
  ];
  return (
    factsOf([
      ...identityFacts(allocation),
      [
        'State',
        nodeStatus === 'ready'
          ? allocation.suspended
            ? 'suspended'
            : 'running'
          : `unknown: its node is ${nodeStatus}, last heard at ${formatTime(lastReportMs, zone)}`,
      ],
      ['Started', startedMs && formatTime(startedMs, zone)],
    ]) +
    tableSection('Resources', amounts, [
      { title: ' ', value: ({ label }) => label },
      { title: 'CORES', value: ({ resources }) => shown(resources?.cpuCores) },
      { title: 'MHZ', value: ({ resources }) => resources?.cpuMhz?.toFixed(0) },
      { title: 'MEMORY', value: ({ resources }) => shown(resources?.memoryBytes, showBytes) },
    ]) +
    tableSection('Tasks', allocation.tasks, TASK_COLUMNS) +
    tableSection('Devices', allocation.resourceUsage?.deviceStats ?? [], SHARE_COLUMNS) +
    section('Labels', linesOf(Object.entries(allocation.labels).map(([key, label]) => `${key}=${label}`)))
  );
}
