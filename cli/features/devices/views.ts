import { counted } from '../../../common/formats/quantities.js';
import type { Device, DeviceHolder } from '../../../proto/generated/poolstat/v1/devices.js';
import type { Problem } from '../../../proto/generated/poolstat/v1/report.js';
import type { DeviceCounts } from '../../../proto/generated/poolstat/v1/usage.js';
import {
  type Column,
  numberColumn,
  partColumns,
  showBytes,
  showCelsius,
  showPercent,
  showWatts,
  statusColumn,
  textColumn,
} from '../../render/columns.js';
import { briefList, shortId } from '../../render/words.js';

function describeHolder({ allocationId, name, owner }: DeviceHolder): string {
  const what = allocationId ? name || shortId(allocationId) : 'unmanaged';
  return owner ? `${what} (${owner})` : what;
}

export const DEVICE_COLUMNS: Column<Device>[] = [
  textColumn('NODE', 'node', (device) => device.node),
  textColumn(undefined, 'pool', (device) => device.pool),
  textColumn('INDEX', 'index', (device) => device.index),
  textColumn(undefined, 'id', (device) => device.id),
  textColumn(undefined, 'vendor', (device) => device.vendor),
  textColumn('MODEL', 'model', (device) => device.model),
  statusColumn('HEALTH', 'health', (device) => device.health),
  textColumn(undefined, 'healthReason', (device) => device.healthReason),
  statusColumn('STATE', 'state', (device) => device.state),
  statusColumn('ACTIVITY', 'activity', (device) => device.activity),
  numberColumn('UTIL', 'utilizationPercent', (device) => device.utilizationPercent, showPercent),
  ...partColumns<Device>(
    'MEMORY',
    ['memoryUsedBytes', (device) => device.memoryUsedBytes],
    ['memoryTotalBytes', (device) => device.memoryTotalBytes],
    showBytes,
  ),
  numberColumn('TEMP', 'temperatureCelsius', (device) => device.temperatureCelsius, showCelsius),
  numberColumn('POWER', 'powerWatts', (device) => device.powerWatts, showWatts),
  {
    title: 'HELD BY',
    name: 'holders',
    value: (device) => device.holders.map(describeHolder).join(', '),
    text: (device) => briefList(device.holders.map(describeHolder), 2),
  },
];

export function describeDeviceCounts({
  total,
  allocated,
  busy,
  idle,
  free,
  unavailable,
  failed,
}: DeviceCounts): string {
  if (total === 0) return 'no devices';
  const states = `${allocated} allocated (${busy} busy, ${idle} idle), ${free} free, ${unavailable} unavailable`;
  return `${counted(total, 'device')}: ${states}; ${failed} failed`;
}

/** With its kind and the allocations that it touches, where it has them. */
export function describeProblem({ kind, message, subjects }: Problem): string {
  const ids = subjects?.allocationIds.map(shortId) ?? [];
  return `${kind ? `${kind}: ` : ''}${message}${ids.length > 0 ? `; allocations: ${briefList(ids, 3)}` : ''}`;
}
