import { quote } from '../../common/errors.js';
import { granteeBehind, isScheduled, NEGLIGIBLE_FRACTION, usersOfDevice } from '../../proto/device-users.js';
import type {
  AllocationFacts,
  DeviceFacts,
  DeviceProcess,
  DeviceReservation,
  DeviceSample,
} from '../../proto/generated/poolstat/v1/report.js';
import type { Disagreement, Reading } from './disagreement.js';

interface Grant extends DeviceReservation {
  allocation: AllocationFacts;
}

/** One device, with its grants beside the processes that are using it. */
interface DeviceUse {
  id: string;
  name: string;
  facts: DeviceFacts | undefined;
  grants: Grant[];
  users: { process: DeviceProcess; allocation: AllocationFacts | undefined }[];
}

/** Compares the grants of devices with the processes on them. */
export function checkDeviceGrants({ sample, facts }: Reading): Disagreement[] {
  const byId = new Map(facts.allocations.map((allocation) => [allocation.id, allocation]));
  const grants = facts.allocations.flatMap((allocation) => allocation.devices.map((one) => ({ ...one, allocation })));
  const useOf = (device: DeviceSample): DeviceUse => {
    const { id } = device;
    const known = facts.devices.find((one) => one.id === id);
    const own = grants.filter(({ deviceId }) => deviceId === id);
    const { tenants } = usersOfDevice(device, granteesOf(own), (allocationId) => byId.get(allocationId));
    const users = tenants
      .filter(({ exited }) => !exited)
      .map((process) => ({ process, allocation: byId.get(process.allocationId) }));
    return { id, name: `device ${known?.index ?? id}`, facts: known, grants: own, users };
  };
  const devices = sample.devices.map(useOf);
  // Where a scheduler could not be asked, a missing grant says nothing.
  const granting = new Set(grants.map(({ allocation }) => allocation.runtime));
  const hasKnownGrants = (allocation: AllocationFacts): boolean =>
    isScheduled(allocation) &&
    (granting.has(allocation.runtime) || (allocation.reserved !== undefined && !allocation.reservedEstimated));
  return [
    ...devices.flatMap((device) => ungrantedUse(device, hasKnownGrants)),
    ...facts.allocations.flatMap(unknownDevice),
    ...devices.flatMap(overbooking),
    ...devices.flatMap(guesses),
  ];
}

const granteesOf = (grants: Grant[]): AllocationFacts[] => [...new Set(grants.map(({ allocation }) => allocation))];

function ungrantedUse(device: DeviceUse, hasKnownGrants: (allocation: AllocationFacts) => boolean): Disagreement[] {
  const { id, name, grants } = device;
  const shareOf = ({ fraction, sliceId }: Grant): number => {
    const slices = device.facts?.slices ?? [];
    const slice = slices.find((one) => one.id === sliceId);
    return fraction ?? (slice ? (slice.fraction ?? 1 / slices.length) : 1);
  };
  const scheduled = grants.filter(({ allocation }) => isScheduled(allocation));
  const isFull = scheduled.reduce((sum, grant) => sum + shareOf(grant), 0) > 1 - NEGLIGIBLE_FRACTION;

  const whatIsWrong = (process: DeviceProcess, allocation: AllocationFacts | undefined): string | undefined => {
    const covers = ({ sliceId }: Grant): boolean => !sliceId || !process.sliceId || sliceId === process.sliceId;
    const own = grants.filter((grant) => grant.allocation === allocation);
    if (own.some(covers) || allocation?.suspended) return undefined;
    if (own.length > 0) return `a slice of ${name} that its allocation was not granted`;
    if (allocation && hasKnownGrants(allocation)) return `${name}, which its allocation was not granted`;
    // A container that a job started is the job's own.
    if (allocation && granteeBehind(process, allocation, granteesOf(grants))) return undefined;
    const isTaken = isFull || (process.sliceId !== '' && scheduled.some(({ sliceId }) => sliceId === process.sliceId));
    return isTaken ? `${name}, and is outside the allocations that were granted it` : undefined;
  };
  const found = new Map<string, Disagreement>();
  for (const { process, allocation } of device.users) {
    const wrong = whatIsWrong(process, allocation);
    const key = `${id} ${allocation?.id ?? process.user}`;
    if (wrong === undefined || found.has(key)) continue;
    found.set(key, {
      kind: 'ungranted-use',
      key,
      message: `a process uses ${wrong}`,
      allocations: allocation ? [allocation] : [],
      // What it was granted may be the mistake.
      deviceIds: [id, ...(allocation?.devices.map(({ deviceId }) => deviceId) ?? [])],
    });
  }
  return [...found.values()];
}

function unknownDevice(allocation: AllocationFacts): Disagreement[] {
  const { id, runtime, unmatchedDeviceId } = allocation;
  if (unmatchedDeviceId === undefined) return [];
  const message = `${runtime} granted the device ${quote(unmatchedDeviceId)}, which is none of this host's`;
  return [{ kind: 'unknown-device', key: id, message, allocations: [allocation], deviceIds: [] }];
}

function overbooking({ id, name, grants }: DeviceUse): Disagreement[] {
  const over = grants.filter(({ overbookedFraction }) => overbookedFraction !== undefined);
  // A suspended job makes room for the one that took its place.
  if (over.length === 0 || over.some(({ allocation }) => allocation.suspended)) return [];
  const percent = Math.round(100 * over.reduce((sum, { overbookedFraction }) => sum + overbookedFraction!, 0));
  const message = `the grants of ${name} add up to ${percent}% of it`;
  return [{ kind: 'overbooked-device', key: id, message, allocations: granteesOf(over), deviceIds: [id] }];
}

function guesses({ id, name, grants }: DeviceUse): Disagreement[] {
  return grants
    .filter(({ guess }) => guess !== undefined)
    .map(({ allocation, guess, shareIsGuessed }) => ({
      kind: 'guessed-device',
      // A process shows which device was granted, but not how much of it, so `guessesBorneOut` never has the first key.
      key: shareIsGuessed ? `share of ${grantKey(id, allocation.id)}` : grantKey(id, allocation.id),
      message: shareIsGuessed
        ? `it is only a guess how much of ${name} ${allocation.runtime} granted: ${guess}`
        : `it is only a guess that ${allocation.runtime} granted ${name}: ${guess}`,
      allocations: [allocation],
      deviceIds: [id],
    }));
}

const grantKey = (deviceId: string, allocationId: string): string => `${deviceId} ${allocationId}`;

/** The keys of the guesses that a process of the allocation would bear out. */
export function guessesBorneOut({ sample }: Reading): string[] {
  return sample.devices.flatMap(({ id, processes }) => processes.map(({ allocationId }) => grantKey(id, allocationId)));
}
