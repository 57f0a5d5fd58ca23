// Where each counter of the catalogue is read from. One that is no field and has no formula does not compile.
import {
  ALLOCATION_COUNTERS,
  type Counter,
  DEVICE_COUNTERS,
  LINK_COUNTERS,
  NODE_COUNTERS,
} from '../../../common/formats/counters.js';
import { scaleKnown } from '../../../common/units.js';
import type { DeviceSample, LinkSample } from '../../../proto/generated/poolstat/v1/report.js';
import { countUnmeasured, type Holder, type NodeAttribution } from '../totals/attribution.js';
import { diskBytes, fullestDiskPercent, hostMemoryUsedBytes } from '../totals/host.js';
import { linkTotals } from '../totals/links.js';

type Read<Source> = (source: Source) => number | undefined;

export interface ReadableCounter<Source> extends Counter {
  read: Read<Source>;
}

/** The node's counters that the agent does not send as they are. */
const NODE_FORMULAS = {
  memoryUsedBytes: ({ host }) => hostMemoryUsedBytes(host),
  diskUsedBytes: ({ host }) => diskBytes(host, 'usedBytes'),
  diskTotalBytes: ({ host }) => diskBytes(host, 'sizeBytes'),
  fullestDiskPercent: ({ host }) => fullestDiskPercent(host),
  reservedCores: ({ reserved }) => reserved.cpuCores,
  reservedMemoryBytes: ({ reserved }) => reserved.memoryBytes,
  allocationsUsedCores: ({ used }) => used.cpuCores,
  allocationsUsedMemoryBytes: ({ used }) => used.memoryBytes,
  allocationCount: ({ allocationCount }) => allocationCount,
  unmeasuredAllocationCount: countUnmeasured,
  devicesTotal: ({ deviceCounts }) => deviceCounts.total,
  devicesAllocated: ({ deviceCounts }) => deviceCounts.allocated,
  devicesUnavailable: ({ deviceCounts }) => deviceCounts.unavailable,
  devicesBusy: ({ deviceCounts }) => deviceCounts.busy,
  devicesIdle: ({ deviceCounts }) => deviceCounts.idle,
  devicesFailed: ({ deviceCounts }) => deviceCounts.failed,
  cpuTotalMhz: ({ host, coreMhz }) => scaleKnown(host.cpuTotalCores, coreMhz),
  fabricReceiveBytesPerSecond: (node) => linkTotals(node).fabric.receiveBytesPerSecond,
  fabricTransmitBytesPerSecond: (node) => linkTotals(node).fabric.transmitBytesPerSecond,
  peerLinkReceiveBytesPerSecond: (node) => linkTotals(node).peers.receiveBytesPerSecond,
  peerLinkTransmitBytesPerSecond: (node) => linkTotals(node).peers.transmitBytesPerSecond,
  pcieReceiveBytesPerSecond: (node) => linkTotals(node).host.receiveBytesPerSecond,
  pcieTransmitBytesPerSecond: (node) => linkTotals(node).host.transmitBytesPerSecond,
  linksInTrouble: (node) => linkTotals(node).inTrouble,
  recentLinkErrors: (node) => linkTotals(node).recentErrors,
} satisfies Record<string, Read<NodeAttribution>>;

const hasFormula = (name: string): name is keyof typeof NODE_FORMULAS => name in NODE_FORMULAS;

export const NODE_READINGS = NODE_COUNTERS.map(({ name, ...counter }): ReadableCounter<NodeAttribution> => ({
  ...counter,
  name,
  read: hasFormula(name) ? NODE_FORMULAS[name] : ({ host }) => host[name],
}));

export const DEVICE_READINGS = DEVICE_COUNTERS.map(({ name, ...counter }): ReadableCounter<DeviceSample> => ({
  ...counter,
  name,
  read: (sample) => sample[name],
}));

export const LINK_READINGS = LINK_COUNTERS.map(({ name, ...counter }): ReadableCounter<LinkSample> => ({
  ...counter,
  name,
  read: (link) => link[name],
}));

export const ALLOCATION_READINGS = ALLOCATION_COUNTERS.map(({ name, ...counter }): ReadableCounter<Holder> => ({
  ...counter,
  name,
  read: name === 'memoryBytes' ? (holder) => holder.memoryUsedBytes : ({ usage }) => usage[name],
}));
