import { type DeviceUsers, granteeBehind, usersOfDevice } from '../../../proto/device-users.js';
import type {
  AllocationFacts,
  DeviceFacts,
  DeviceProcess,
  DeviceSample,
} from '../../../proto/generated/poolstat/v1/report.js';
import { type Claim, sliceFraction } from './device-shares.js';

/** Everyone who has reserved one device or uses it. */
export interface DeviceClaims extends DeviceUsers {
  sample: DeviceSample;
  facts: DeviceFacts;
  /** By the id of the allocation, or of the unmanaged user. */
  byHolder: Map<string, Claim>;
}

/** Sets the grants beside the processes, for each device. `unmanagedId` names the holder of a process in no allocation. */
export function gatherClaims(
  devices: { sample: DeviceSample; facts: DeviceFacts }[],
  allocations: AllocationFacts[],
  unmanagedId: (process: DeviceProcess) => string,
): DeviceClaims[] {
  if (devices.length === 0) return [];
  const granteesOf = granteesByDevice(allocations);
  let byId: Map<string, AllocationFacts> | undefined;
  const findAllocation = (id: string): AllocationFacts | undefined =>
    (byId ??= new Map(allocations.map((allocation) => [allocation.id, allocation]))).get(id);
  const all = devices.map(({ sample, facts }): DeviceClaims => {
    const byHolder = new Map<string, Claim>();
    const claimOf = (id: string): Claim => byHolder.get(id) ?? byHolder.set(id, emptyClaim()).get(id)!;
    const grantees = granteesOf.get(sample.id) ?? [];
    for (const grantee of grantees) reserve(claimOf(grantee.id), grantee, facts);
    const { tenants, hasUnnamedWork } = usersOfDevice(sample, grantees, findAllocation);
    for (const process of tenants) {
      const allocation = findAllocation(process.allocationId);
      const ownId = allocation?.id ?? unmanagedId(process);
      claimOf(granteeBehind(process, allocation, grantees)?.id ?? ownId).processes.push(process);
    }
    return { sample, facts, byHolder, tenants, hasUnnamedWork };
  });
  if (all.some(hasUseWithoutGrant))
    for (const { id, devices: grants } of allocations) if (grants.length > 0) followProcesses(id, all);
  return all;
}

function granteesByDevice(allocations: AllocationFacts[]): Map<string, AllocationFacts[]> {
  const byDevice = new Map<string, AllocationFacts[]>();
  for (const allocation of allocations) {
    for (const { deviceId } of allocation.devices) {
      const grantees = byDevice.get(deviceId);
      if (!grantees) byDevice.set(deviceId, [allocation]);
      else if (grantees.at(-1) !== allocation) grantees.push(allocation);
    }
  }
  return byDevice;
}

function hasUseWithoutGrant({ byHolder }: DeviceClaims): boolean {
  for (const { reservedFraction } of byHolder.values()) if (reservedFraction === undefined) return true;
  return false;
}

function emptyClaim(): Claim {
  return { reservedFraction: undefined, reservedSlices: [], processes: [], isGuessed: false, worksElsewhere: false };
}

function reserve(claim: Claim, { devices }: AllocationFacts, facts: DeviceFacts): void {
  for (const { deviceId, sliceId, fraction, guess } of devices) {
    if (deviceId !== facts.id) continue;
    const granted = fraction ?? sliceFraction(facts, sliceId) ?? 1;
    claim.reservedFraction = Math.min(1, (claim.reservedFraction ?? 0) + granted);
    if (sliceId !== '') claim.reservedSlices.push(sliceId);
    claim.isGuessed ||= guess !== undefined;
  }
}

/**
 * The kernel outranks a runtime. An allocation that leaves its own device alone and uses another was probably granted
 * that other: a guessed grant moves there, and any other is only marked, as its scheduler may still be blocking it.
 */
function followProcesses(id: string, devices: DeviceClaims[]): void {
  const strays = devices.filter(({ byHolder }) => byHolder.has(id) && byHolder.get(id)!.reservedFraction === undefined);
  for (const { byHolder, sample, hasUnnamedWork } of strays.length > 0 ? devices : []) {
    const unused = byHolder.get(id);
    if (!unused || unused.processes.length > 0 || hasUnnamedWork) continue;
    if (!unused.isGuessed || !sample.processesKnown) {
      unused.worksElsewhere = true;
      continue;
    }
    const used = strays.shift()?.byHolder.get(id);
    if (!used) return;
    used.reservedFraction = unused.reservedFraction;
    used.isGuessed = true;
    byHolder.delete(id);
  }
}
