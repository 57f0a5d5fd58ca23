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
import { gatherClaims } from './claims.js';
import { addUsage, memoryUsedBytes, UNKNOWN_USAGE, usageOf } from './cgroup-usage.js';
import { type Activity, activityOf, divideDevice, type Share } from './device-shares.js';

const UNMANAGED = 'unmanaged';

/** An allocation, or one Unix user's use of devices outside every allocation. */
export interface Holder {
  facts: AllocationFacts;
  /** Undefined for unmanaged use. */
  sample: AllocationSample | undefined;
  usage: CgroupUsage;
  /** Without the cache that can be reclaimed. Every view of "used" memory reads this. */
  memoryUsedBytes: number | undefined;
  reservedCores: number | undefined;
  /** The sources disagree about it or about a device that it holds, so the ledger marks its time as estimated. */
  inDoubt: boolean;
  group: string;
  holdings: Holding[];
}

export interface Holding extends Share {
  holder: Holder;
  device: DeviceAttribution;
  /** No report covers its time; the reports on both sides show it. */
  isBridged?: boolean;
}

export interface DeviceAttribution {
  facts: DeviceFacts;
  sample: DeviceSample;
  /** The processes that are on it to use it, and not to serve or watch its users. */
  tenants: readonly DeviceProcess[];
  state: 'allocated' | 'unavailable' | 'free';
  /** Only an allocated device has one. */
  activity: Activity | undefined;
  holdings: Holding[];
}

/** One report of one node, with everything attributed. Every total is read from this. */
export interface NodeAttribution {
  host: HostSample;
  /** The speed of one core in Nomad's unit. */
  coreMhz: number | undefined;
  /** The allocations, then the unmanaged users. */
  holders: Holder[];
  allocationCount: number;
  /** The node may have allocations that the report does not list. */
  allocationsUnknown: boolean;
  /** That, or its scheduler gives it no new work. */
  noneIsFree: boolean;
  devices: DeviceAttribution[];
  deviceCounts: DeviceCounts;
  /** Sums over the allocations. With none they are 0; with some, unknown only if unknown for all. */
  reserved: Resources;
  used: Resources;
}

const UNKNOWN_HOST = HostSample.create();

export function attributeReport(
  node: string,
  sample: Sample,
  facts: KnownFacts,
  timeMs: number,
  policy: Policy,
): NodeAttribution {
  const host = sample.host ?? UNKNOWN_HOST;
  const totalMhz = facts.scheduling?.cpuTotalMhz ?? facts.host?.cpuTotalMhz;
  const coreMhz = totalMhz && host.cpuTotalCores ? totalMhz / host.cpuTotalCores : undefined;

  const holders = sample.allocations.map((allocation): Holder => {
    const known = facts.allocations.get(allocation.id) ?? AllocationFacts.create({ id: allocation.id });
    const usage = usageOf(allocation);
    return {
      facts: known,
      sample: allocation,
      usage,
      memoryUsedBytes: memoryUsedBytes(usage, host.memoryTotalBytes),
      inDoubt: false,
      reservedCores: known.reserved?.cpuCores ?? scaleKnown(known.reserved?.cpuMhz, coreMhz && 1 / coreMhz),
      group: groupOf(known, timeMs, policy),
      holdings: [],
    };
  });
  const allocationsUnknown = sample.allocationsUnknown === true;
  const { reserved, used } = sumAllocations(holders, coreMhz, allocationsUnknown);

  const claims = gatherClaims(
    sample.devices.map((reading) => ({
      sample: reading,
      facts: facts.devices.get(reading.id) ?? DeviceFacts.create({ id: reading.id }),
    })),
    holders.map((holder) => holder.facts),
    unmanagedUsers(node, holders, (known) => groupOf(known, timeMs, policy)),
  );
  const noneIsFree = allocationsUnknown || Boolean(facts.scheduling?.unschedulableReason);

  const devices = claims.map(
    ({ sample: reading, facts: known, byHolder, tenants, hasUnnamedWork }): DeviceAttribution => {
      const allocated = byHolder.size > 0;
      const device: DeviceAttribution = {
        facts: known,
        sample: reading,
        tenants,
        state: allocated ? 'allocated' : noneIsFree || reading.health === 'failed' ? 'unavailable' : 'free',
        activity: allocated ? activityOf(reading.utilizationPercent, policy.busyPercent) : undefined,
        holdings: [],
      };
      if (!allocated) return device;
      const ids = [...byHolder.keys()];
      divideDevice(reading, known, [...byHolder.values()], hasUnnamedWork, policy.busyPercent).forEach((share, at) => {
        const { fraction, grantedFraction, utilizationPercent, memoryBytes, estimated, activity, inDoubt } = share;
        const holder = holders.find((one) => one.facts.id === ids[at])!;
        const holding = {
          fraction,
          grantedFraction,
          utilizationPercent,
          memoryBytes,
          estimated,
          activity,
          inDoubt,
          holder,
          device,
        };
        device.holdings.push(holding);
        holder.holdings.push(holding);
      });
      return device;
    },
  );
  markDoubts(holders, sample);

  const allocationCount = sample.allocations.length;
  const deviceCounts = countDevices(devices, ({ sample }) => sample.health);
  return {
    host,
    coreMhz,
    holders,
    allocationCount,
    allocationsUnknown,
    noneIsFree,
    devices,
    deviceCounts,
    reserved,
    used,
  };
}

/** Gives the id of the holder of a process outside every allocation, and adds the holder to `holders` if it is new. */
function unmanagedUsers(
  node: string,
  holders: Holder[],
  groupOfUser: (facts: AllocationFacts) => string,
): (process: DeviceProcess) => string {
  /** A process is listed on each of its devices. */
  let countedPids: Set<number> | undefined;
  return ({ pid, user, cpuCores, hostMemoryBytes }) => {
    const id = `${UNMANAGED}:${user}@${node}`;
    let holder = holders.find(({ facts }) => facts.id === id);
    if (!holder) {
      const facts = AllocationFacts.create({ id, runtime: UNMANAGED, name: `${UNMANAGED} use`, owner: user });
      const group = groupOfUser(facts);
      const unknown = { usage: UNKNOWN_USAGE, memoryUsedBytes: undefined, reservedCores: undefined };
      holder = { facts, sample: undefined, ...unknown, inDoubt: false, group, holdings: [] };
      holders.push(holder);
    }
    countedPids ??= new Set();
    if (!countedPids.has(pid)) holder.usage = addUsage(holder.usage, { cpuCores, memoryRssBytes: hostMemoryBytes });
    countedPids.add(pid);
    holder.memoryUsedBytes = holder.usage.memoryRssBytes;
    return id;
  };
}

const isInDoubt = ({ inDoubt }: Holding): boolean => inDoubt;

/** Marks what the agent's problems name, what it could only repeat, and the holders of every share that is in doubt. */
function markDoubts(holders: Holder[], { problems, allocationsUnknown = false }: Sample): void {
  if (problems.length === 0 && !allocationsUnknown && !holders.some(({ holdings }) => holdings.some(isInDoubt))) return;
  const subjects = problems.flatMap((problem) => problem.subjects ?? []);
  const deviceIds = new Set(subjects.flatMap((one) => one.deviceIds));
  const allocationIds = new Set(subjects.flatMap((one) => one.allocationIds));
  const isEveryone = allocationsUnknown || subjects.some(({ everyAllocation }) => everyAllocation);
  for (const holder of holders) {
    for (const holding of holder.holdings) {
      holding.inDoubt ||= allocationsUnknown || deviceIds.has(holding.device.facts.id);
      holder.inDoubt ||= holding.inDoubt;
    }
    holder.inDoubt ||= isEveryone || allocationIds.has(holder.facts.id);
  }
}

/** The running allocations of which a sum of CPU or memory leaves out all or a part. Undefined for none. */
export function countUnmeasured({ holders }: NodeAttribution): number | undefined {
  let count = 0;
  for (const holder of holders) if (holder.sample && (lacksCpu(holder) || lacksMemory(holder))) count++;
  return count || undefined;
}

/** Its CPU use is unknown, or is the sum of only some of its tasks. */
export function lacksCpu({ usage, sample }: Holder): boolean {
  return usage.cpuCores === undefined || lacksInTask(sample, (task) => task.cpuCores);
}

export function lacksMemory(holder: Holder): boolean {
  return holder.memoryUsedBytes === undefined || lacksInTask(holder.sample, memoryUsedBytes);
}

function lacksInTask(sample: AllocationSample | undefined, of: (usage: CgroupUsage) => number | undefined): boolean {
  return sample !== undefined && !sample.usage && sample.tasks.some(({ usage }) => !usage || of(usage) === undefined);
}

export function reservedMhzOf(holder: Holder, coreMhz: number | undefined): number | undefined {
  return holder.facts.reserved?.cpuMhz ?? scaleKnown(holder.reservedCores, coreMhz);
}

function sumAllocations(
  allocations: Holder[],
  coreMhz: number | undefined,
  mayBeMore: boolean,
): Pick<NodeAttribution, 'reserved' | 'used'> {
  const none = allocations.length === 0 && !mayBeMore ? 0 : undefined;
  const reserved: Resources = { cpuCores: none, cpuMhz: none, memoryBytes: none, diskBytes: none };
  const used: Resources = { cpuCores: none, cpuMhz: undefined, memoryBytes: none, diskBytes: undefined };
  for (const holder of allocations) {
    reserved.cpuCores = addKnown(reserved.cpuCores, holder.reservedCores);
    reserved.cpuMhz = addKnown(reserved.cpuMhz, reservedMhzOf(holder, coreMhz));
    reserved.memoryBytes = addKnown(reserved.memoryBytes, holder.facts.reserved?.memoryBytes);
    reserved.diskBytes = addKnown(reserved.diskBytes, holder.facts.reserved?.diskBytes);
    used.cpuCores = addKnown(used.cpuCores, holder.usage.cpuCores);
    used.memoryBytes = addKnown(used.memoryBytes, holder.memoryUsedBytes);
  }
  used.cpuMhz = scaleKnown(used.cpuCores, coreMhz);
  return { reserved, used };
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
