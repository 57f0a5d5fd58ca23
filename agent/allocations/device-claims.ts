import type { Vendor } from '../../common/vendors.js';
import type { DeviceFacts, DeviceReservation, SliceFacts } from '../../proto/generated/poolstat/v1/report.js';

/** A device as a runtime names it. */
export interface DeviceClaim {
  id: string;
  /** The part of it that is claimed, where it is shared out by time. */
  share?: number;
  /** Set when `id` is only our best guess at the device: what was missing, such as "gres.conf was not found". */
  guess?: string;
  /**
   * Its layer hands out more than the whole on purpose, as with oversubscribed memory or one claim for several pods.
   * Shares are cut down to fit in any case; without this, that is also reported as a disagreement.
   */
  mayOverlap?: boolean;
}

/** Kept beside the reservations, as it is no part of a report. */
const overlapping = new WeakSet<DeviceReservation>();

/** Layers round a share up to a whole percent or MiB, so a full device can come to a little more than 1. */
const ROUNDED_SHARES = 0.02;

interface Target {
  device: DeviceFacts;
  slice?: SliceFacts;
}

type Find = (devices: Record<Vendor, DeviceFacts[]>, ...parts: string[]) => (Target | undefined)[];

const whole = (device: DeviceFacts | undefined): Target | undefined => device && { device };
const slicesOf = (device: DeviceFacts | undefined): Target[] =>
  device?.slices.map((slice) => ({ device, slice })) ?? [];
const byMinor = (gpus: DeviceFacts[], minor: string): DeviceFacts | undefined =>
  gpus.find((gpu) => (gpu.minorNumber ?? gpu.index) === Number(minor));
const byIndex = (gpus: DeviceFacts[], index: string): DeviceFacts | undefined =>
  gpus.find((gpu, position) => (gpu.index ?? position) === Number(index));
/** Most drivers do not print the physical id. On a host it is then the logical one. */
const byPhysicalId = (npus: DeviceFacts[], id: string): DeviceFacts | undefined =>
  npus.find((npu, position) => (npu.physicalId ?? npu.logicalId ?? npu.index ?? position) === Number(id));
const vnpu = (npus: DeviceFacts[], id: string): Target | undefined =>
  npus.flatMap(slicesOf).find(({ slice }) => /\d+$/.exec(slice!.id)?.[0] === id);

/** Every spelling but our own ids. Those that begin with a vendor and a colon are made by our runtimes. */
const SPELLINGS: [RegExp, Find][] = [
  [/^nvidia:all$/, ({ nvidia }) => nvidia.map(whole)],
  [/^nvidia:(\d+)$/, ({ nvidia }, index) => [whole(byIndex(nvidia, index))]],
  [/^nvidia:(\d+):(\d+)$/, ({ nvidia }, index, slice) => [slicesOf(byIndex(nvidia, index))[Number(slice)]]],
  [/^(?:\/dev\/nvidia|nvidia|gpu-)(\d+)$/, ({ nvidia }, minor) => [whole(byMinor(nvidia, minor))]],
  [
    /^nvidia(\d+)\/gi(\d+)$/,
    ({ nvidia }, minor, gi) =>
      slicesOf(byMinor(nvidia, minor)).filter(({ slice }) => slice!.gpuInstanceId === Number(gi)),
  ],
  [
    /^MIG-(GPU-[\w-]+)\/(\d+)\/(\d+)$/,
    ({ nvidia }, uuid, gi, ci) =>
      slicesOf(nvidia.find(({ id }) => id === uuid)).filter(
        ({ slice }) => slice!.gpuInstanceId === Number(gi) && (slice!.computeInstanceId ?? 0) === Number(ci),
      ),
  ],
  [/^(?:\/dev\/davinci|Ascend\w+-|npu-)(\d+)$/, ({ ascend }, id) => [whole(byPhysicalId(ascend, id))]],
  [/^(?:\/dev\/vdavinci|Ascend\w+-[\w.]+-)(\d+)(?:-\d+)?$/, ({ ascend }, id) => [vnpu(ascend, id)]],
  // Slurm numbers MIG instances in place of their card.
  [
    /^gres:(gpu|npu):(\d+)$/,
    ({ nvidia, ascend }, kind, index) => {
      const cards = kind === 'gpu' && nvidia.length > 0 ? nvidia : ascend;
      const units = cards.flatMap((device) =>
        cards === nvidia && device.slices.length > 0 ? slicesOf(device) : { device },
      );
      return [units[Number(index)]];
    },
  ],
];

function targetsOf(id: string, devices: readonly DeviceFacts[]): Target[] {
  for (const device of devices) {
    if (device.id === id) return [{ device }];
    const slice = device.slices.find((candidate) => candidate.id === id);
    if (slice) return [{ device, slice }];
  }
  const of = (vendor: string): DeviceFacts[] => devices.filter((device) => device.vendor === vendor);
  for (const [spelling, find] of SPELLINGS) {
    const parts = spelling.exec(id)?.slice(1);
    if (parts)
      return find({ nvidia: of('nvidia'), ascend: of('ascend') }, ...parts).filter((found) => found !== undefined);
  }
  return [];
}

/** Turns one allocation's claims into reservations of our devices, each device or slice once. */
export function resolveClaims(
  claims: readonly DeviceClaim[],
  devices: readonly DeviceFacts[],
): { reservations: DeviceReservation[]; unknownIds: string[] } {
  const shares = new Map<DeviceFacts | SliceFacts, Target & Omit<DeviceClaim, 'id'> & { share: number }>();
  const unknownIds: string[] = [];
  for (const { id, share = 1, guess, mayOverlap } of claims) {
    const targets = targetsOf(id, devices);
    if (targets.length === 0) unknownIds.push(id);
    for (const target of targets) {
      const key = target.slice ?? target.device;
      const before = shares.get(key);
      shares.set(key, {
        ...target,
        share: Math.min(1, share + (before?.share ?? 0)),
        guess: guess ?? before?.guess,
        mayOverlap: mayOverlap || before?.mayOverlap,
      });
    }
  }
  const reservations = [...shares.values()]
    .filter(({ device, slice }) => !slice || !shares.has(device))
    .map(({ device, slice, share, guess, mayOverlap }) => {
      const reservation: DeviceReservation = {
        deviceId: device.id,
        sliceId: slice?.id ?? '',
        // Rounding is why ten tenths need not make exactly 1.
        fraction: share > 1 - 1e-9 ? undefined : share * (slice ? sliceFraction(device, slice) : 1),
        guess,
      };
      if (mayOverlap) overlapping.add(reservation);
      return reservation;
    });
  return { reservations, unknownIds };
}

function sliceFraction(device: DeviceFacts, slice: SliceFacts): number {
  return slice.fraction ?? 1 / device.slices.length;
}

/**
 * Changes the lists in place so that no device is held more than once over. What a scheduler granted comes first,
 * and containers that were merely given access share what is left.
 */
export function shareDevices(
  granted: DeviceReservation[][],
  accessed: DeviceReservation[][],
  devices: readonly DeviceFacts[],
): void {
  for (const device of devices) {
    const fractionOf = ({ fraction, sliceId }: DeviceReservation): number => {
      const slice = device.slices.find(({ id }) => id === sliceId);
      return fraction ?? (slice ? sliceFraction(device, slice) : 1);
    };
    let left = 1;
    for (const lists of [granted, accessed]) {
      const held = lists.flat().filter(({ deviceId }) => deviceId === device.id);
      const totalOf = (some: DeviceReservation[]): number => some.reduce((sum, one) => sum + fractionOf(one), 0);
      const total = totalOf(held);
      const exclusive = lists === granted ? held.filter((reservation) => !overlapping.has(reservation)) : [];
      if (totalOf(exclusive) > 1 + ROUNDED_SHARES)
        for (const reservation of exclusive) reservation.overbookedFraction = fractionOf(reservation);
      if (total > left + 1e-9)
        for (const reservation of held) reservation.fraction = (fractionOf(reservation) * left) / total;
      left = total > left - 1e-9 ? 0 : left - total;
    }
  }
  for (const list of accessed) list.splice(0, list.length, ...list.filter(({ fraction }) => fraction !== 0));
}
