import { addKnown, scaleKnown } from '../../../common/units.js';
import {
  AllocationFacts,
  type AllocationSample,
  type CgroupUsage,
  DeviceFacts,
  type DeviceProcess,
  type DeviceSample,
  HostSample,
  type Resources,
  type Sample,
} from '../../../proto/generated/poolstat/v1/report.js';
import type { DeviceCounts } from '../../../proto/generated/poolstat/v1/usage.js';
import type { KnownFacts } from '../../../proto/known-facts.js';
import { groupOf, type Policy } from '../policy.js';
import { addUsage, memoryInUseBytes, UNKNOWN_USAGE, usageOf } from './cgroup-usage.js';
import { type Activity, activityOf, type Claim, divideDevice, type Share, sliceFraction } from './device-shares.js';

export const UNMANAGED = 'unmanaged';

/** An allocation, or one Unix user's use of devices outside every allocation. */
export interface Holder {
  facts: AllocationFacts;
  /** Undefined for unmanaged use. */
  sample: AllocationSample | undefined;
  usage: CgroupUsage;
  reservedCores: number | undefined;
  group: string;
  holdings: Holding[];
}

export interface Holding extends Share {
  holder: Holder;
  device: DeviceAccount;
}

export interface DeviceAccount {
  facts: DeviceFacts;
  sample: DeviceSample;
  state: 'allocated' | 'unavailable' | 'free';
  /** Only an allocated device has one. */
  activity: Activity | undefined;
  holdings: Holding[];
}

/** One report of one node, with everything attributed. Every total is read from this. */
export interface NodeAccount {
  host: HostSample;
  /** The speed of one core in Nomad's unit. */
  coreMhz: number | undefined;
  /** The allocations, then the unmanaged users. */
  holders: Holder[];
  allocationCount: number;
  /** The node may have allocations that the report does not list. */
  allocationsUnknown: boolean;
  devices: DeviceAccount[];
  deviceCounts: DeviceCounts;
  /** Sums over the allocations. With none they are 0; with some, unknown only if unknown for all. */
  reserved: Resources;
  used: Resources;
}

const UNKNOWN_HOST = HostSample.create();

export function accountNode(
  node: string,
  sample: Sample,
  facts: KnownFacts,
  timeMs: number,
  policy: Policy,
): NodeAccount {
  const host = sample.host ?? UNKNOWN_HOST;
  const totalMhz = facts.scheduling?.cpuTotalMhz ?? facts.host?.cpuTotalMhz;
  const coreMhz = totalMhz && host.cpuTotalCores ? totalMhz / host.cpuTotalCores : undefined;

  const holders = sample.allocations.map((allocation): Holder => {
    const known = facts.allocations.get(allocation.id) ?? AllocationFacts.create({ id: allocation.id });
    return {
      facts: known,
      sample: allocation,
      usage: usageOf(allocation),
      reservedCores: known.reserved?.cpuCores ?? scaleKnown(known.reserved?.cpuMhz, coreMhz && 1 / coreMhz),
      group: groupOf(known, timeMs, policy),
      holdings: [],
    };
  });
  const allocationsUnknown = sample.allocationsUnknown === true;
  const { reserved, used } = sumAllocations(holders, coreMhz, allocationsUnknown);

  const unmanagedUse = unmanagedUsers(node, holders, (known) => groupOf(known, timeMs, policy));
  const reserving = holders.filter((holder) => holder.facts.devices.length > 0);
  const noneIsFree = allocationsUnknown || Boolean(facts.scheduling?.unschedulableReason);

  const devices = sample.devices.map((reading): DeviceAccount => {
    const known = facts.devices.get(reading.id) ?? DeviceFacts.create({ id: reading.id });
    const claims = claimsOn(reading, known, reserving, holders, unmanagedUse);
    const allocated = claims.holders.length > 0;
    const device: DeviceAccount = {
      facts: known,
      sample: reading,
      state: allocated ? 'allocated' : noneIsFree || reading.health === 'failed' ? 'unavailable' : 'free',
      activity: allocated ? activityOf(reading.utilizationPercent, policy.busyPercent) : undefined,
      holdings: [],
    };
    if (!allocated) return device;
    divideDevice(reading, known, claims.claims, policy.busyPercent).forEach((share, at) => {
      const { fraction, utilizationPercent, memoryBytes, estimated, activity } = share;
      const holder = claims.holders[at]!;
      const holding: Holding = { fraction, utilizationPercent, memoryBytes, estimated, activity, holder, device };
      device.holdings.push(holding);
      holder.holdings.push(holding);
    });
    return device;
  });

  const allocationCount = sample.allocations.length;
  const deviceCounts = countDevices(devices, ({ sample }) => sample.health);
  return { host, coreMhz, holders, allocationCount, allocationsUnknown, devices, deviceCounts, reserved, used };
}

/** Gives the holder of a process outside every allocation, and adds it to `holders` if it is new. */
function unmanagedUsers(
  node: string,
  holders: Holder[],
  groupOfUser: (facts: AllocationFacts) => string,
): (process: DeviceProcess) => Holder {
  /** A process is listed on each of its devices. */
  let countedPids: Set<number> | undefined;
  return ({ pid, user, cpuCores, hostMemoryBytes }) => {
    const id = `${UNMANAGED}:${user}@${node}`;
    let holder = holders.find(({ facts }) => facts.id === id);
    if (!holder) {
      const facts = AllocationFacts.create({ id, runtime: UNMANAGED, name: `${UNMANAGED} use`, owner: user });
      const group = groupOfUser(facts);
      holder = { facts, sample: undefined, usage: UNKNOWN_USAGE, reservedCores: undefined, group, holdings: [] };
      holders.push(holder);
    }
    countedPids ??= new Set();
    if (!countedPids.has(pid)) holder.usage = addUsage(holder.usage, { cpuCores, memoryRssBytes: hostMemoryBytes });
    countedPids.add(pid);
    return holder;
  };
}

export function reservedMhzOf(holder: Holder, coreMhz: number | undefined): number | undefined {
  return holder.facts.reserved?.cpuMhz ?? scaleKnown(holder.reservedCores, coreMhz);
}

function sumAllocations(
  allocations: Holder[],
  coreMhz: number | undefined,
  mayBeMore: boolean,
): Pick<NodeAccount, 'reserved' | 'used'> {
  const none = allocations.length === 0 && !mayBeMore ? 0 : undefined;
  const reserved: Resources = { cpuCores: none, cpuMhz: none, memoryBytes: none, diskBytes: none };
  const used: Resources = { cpuCores: none, cpuMhz: undefined, memoryBytes: none, diskBytes: undefined };
  for (const holder of allocations) {
    reserved.cpuCores = addKnown(reserved.cpuCores, holder.reservedCores);
    reserved.cpuMhz = addKnown(reserved.cpuMhz, reservedMhzOf(holder, coreMhz));
    reserved.memoryBytes = addKnown(reserved.memoryBytes, holder.facts.reserved?.memoryBytes);
    reserved.diskBytes = addKnown(reserved.diskBytes, holder.facts.reserved?.diskBytes);
    used.cpuCores = addKnown(used.cpuCores, holder.usage.cpuCores);
    used.memoryBytes = addKnown(used.memoryBytes, memoryInUseBytes(holder.usage));
  }
  used.cpuMhz = scaleKnown(used.cpuCores, coreMhz);
  return { reserved, used };
}

/** Who has reserved a device or has processes on it. The two lists run in step. */
function claimsOn(
  reading: DeviceSample,
  facts: DeviceFacts,
  reserving: Holder[],
  everyone: Holder[],
  unmanagedUse: (process: DeviceProcess) => Holder,
): { holders: Holder[]; claims: Claim[] } {
  const holders: Holder[] = [];
  const claims: Claim[] = [];
  const claimOf = (holder: Holder): Claim => {
    const at = holders.indexOf(holder);
    if (at >= 0) return claims[at]!;
    holders.push(holder);
    claims.push({ reservedFraction: undefined, reservedSlices: [], processes: [] });
    return claims.at(-1)!;
  };
  for (const holder of reserving) {
    for (const { deviceId, sliceId, fraction } of holder.facts.devices) {
      if (deviceId !== reading.id) continue;
      const claim = claimOf(holder);
      const granted = fraction ?? sliceFraction(facts, sliceId) ?? 1;
      claim.reservedFraction = Math.min(1, (claim.reservedFraction ?? 0) + granted);
      if (sliceId !== '') claim.reservedSlices.push(sliceId);
    }
  }
  for (const process of reading.processes) {
    const isItsOwn = (holder: Holder): boolean => holder.facts.id === process.allocationId;
    const allocation = holders.find(isItsOwn) ?? everyone.find(isItsOwn);
    if (allocation || !process.graphicsOnly) claimOf(allocation ?? unmanagedUse(process)).processes.push(process);
  }
  return { holders, claims };
}

export function emptyDeviceCounts(): DeviceCounts {
  return { total: 0, allocated: 0, unavailable: 0, free: 0, busy: 0, idle: 0, failed: 0 };
}

export function countDevices<Device extends { state: string; activity?: string }>(
  devices: Device[],
  healthOf: (device: Device) => string,
): DeviceCounts {
  const counts = emptyDeviceCounts();
  for (const device of devices) {
    const { state, activity } = device;
    counts.total++;
    if (state === 'allocated') counts.allocated++;
    else if (state === 'free') counts.free++;
    else counts.unavailable++;
    if (activity === 'busy') counts.busy++;
    if (activity === 'idle') counts.idle++;
    if (healthOf(device) === 'failed') counts.failed++;
  }
  return counts;
}
