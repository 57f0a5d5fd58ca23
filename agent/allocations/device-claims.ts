import type { DeviceFacts, DeviceReservation, SliceFacts } from '../../proto/generated/poolstat/v1/report.js';
import { type Target, targetsOf } from './device-ids.js';

/** A device as a runtime names it. With no amount, the whole of it is claimed. */
export interface DeviceClaim {
  id: string;
  /** The part of its time or its cores that is claimed. */
  share?: number;
  /** The same, from a layer that counts in parts of all the vendor's devices on the host together. */
  shareOfHost?: number;
  /** The claim is as large as its part of the memory or its `share`, whichever is larger. */
  memoryBytes?: number;
  /** A part of the memory below which `memoryBytes` is not believed. */
  leastMemoryShare?: number;
  /** How many allocations have this one grant between them, in even parts. */
  sharedBy?: number;
  /** The claim is on one of the device's slices with this profile, such as "1g.10gb", or one that begins so. */
  profile?: string;
  /** What stands in for it while the host lists no such device or slice. */
  otherwise?: DeviceClaim;
  /** Set when `id` is only our best guess at the device: what was missing, such as "gres.conf was not found". */
  guess?: string;
  /** The same for its amount. Unlike `guess`, a process on the device does not settle this. */
  shareGuess?: string;
  /**
   * Its layer hands out more than the whole on purpose, as with oversubscribed memory or one claim for several pods.
   * Shares are cut down to fit in any case; without this, that is also reported as a disagreement.
   */
  mayOverlap?: boolean;
  /** It holds only what the other grants leave of the device. */
  givesWay?: boolean;
}

/** Parts of a whole device, from 0 to 1. */
interface Stake extends Pick<DeviceClaim, 'guess' | 'shareGuess' | 'mayOverlap' | 'givesWay'> {
  compute: number;
  memory: number;
}

/** Kept beside the reservations, as it is no part of a report. */
const stakes = new WeakMap<DeviceReservation, Stake>();

/** Layers round a share up to a whole percent or MiB, so a full device can come to a little more than 1. */
const ROUNDED_SHARES = 0.02;
/** Rounding is why ten tenths need not make exactly 1. */
const FLOAT_ERROR = 1e-9;

function sizeOf({ device, slice }: Target): number {
  return slice ? (slice.fraction ?? 1 / device.slices.length) : 1;
}

function slicesWithProfile(device: DeviceFacts, profile: string): SliceFacts[] {
  const plain = (text: string): string => text.replace(/[^a-z0-9]/g, '');
  const alike = device.slices.filter((slice) => plain(slice.profile).startsWith(plain(profile)));
  const same = alike.filter((slice) => plain(slice.profile) === plain(profile));
  return same.length > 0 ? same : alike;
}

function stakeIn(target: Target, claim: DeviceClaim, devices: readonly DeviceFacts[]): Stake {
  const { shareOfHost, memoryBytes, shareGuess, mayOverlap, givesWay } = claim;
  const size = sizeOf(target) / (claim.sharedBy ?? 1);
  const terms = { guess: claim.guess ?? target.guess, shareGuess, mayOverlap, givesWay };
  const peers = devices.filter(({ vendor }) => vendor === target.device.vendor);
  const share = shareOfHost === undefined ? claim.share : shareOfHost * peers.length;
  const totalBytes = (target.slice ?? target.device).memoryTotalBytes;
  if (memoryBytes && totalBytes) {
    const memory = Math.max((size * memoryBytes) / totalBytes, size * (claim.leastMemoryShare ?? 0));
    return { ...terms, compute: size * (share ?? 0), memory };
  }
  const compute = size * (share ?? 1);
  if (!memoryBytes) return { ...terms, compute, memory: compute };
  const unsized = 'the grant is an amount of memory, and the size of the device is unknown';
  return { ...terms, compute, memory: 0, shareGuess: shareGuess ?? unsized, mayOverlap: true };
}

function place(claim: DeviceClaim, devices: readonly DeviceFacts[]): { target: Target; stake: Stake }[] {
  const placed = targetsOf(claim.id, devices).flatMap((named) => {
    if (claim.profile === undefined) return { target: named, stake: stakeIn(named, claim, devices) };
    const [slice, ...others] = slicesWithProfile(named.device, claim.profile);
    if (!slice) return [];
    const target = { ...named, slice };
    // Which of several it is may not be known, but each is the same part of the device.
    return { target: others.length > 0 ? named : target, stake: stakeIn(target, claim, devices) };
  });
  if (placed.length > 0 || !claim.otherwise) return placed;
  return place({ ...claim, profile: undefined, otherwise: undefined, ...claim.otherwise }, devices);
}

function addStakes(a: Stake, b: Stake | undefined): Stake {
  if (!b) return a;
  return {
    compute: a.compute + b.compute,
    memory: a.memory + b.memory,
    guess: a.guess ?? b.guess,
    shareGuess: a.shareGuess ?? b.shareGuess,
    mayOverlap: a.mayOverlap || b.mayOverlap,
    givesWay: a.givesWay && b.givesWay,
  };
}

/** Turns one allocation's claims into reservations of our devices, each device or slice once. */
export function resolveClaims(
  claims: readonly DeviceClaim[],
  devices: readonly DeviceFacts[],
): { reservations: DeviceReservation[]; unknownIds: string[] } {
  const held = new Map<DeviceFacts | SliceFacts, { target: Target; stake: Stake }>();
  const unknownIds: string[] = [];
  for (const claim of claims) {
    const placed = place(claim, devices);
    if (placed.length === 0) unknownIds.push(claim.id);
    for (const { target, stake } of placed) {
      const key = target.slice ?? target.device;
      held.set(key, { target, stake: addStakes(stake, held.get(key)?.stake) });
    }
  }
  const reservations = Array.from(held.values(), ({ target, stake }) => {
    const size = sizeOf(target);
    const [compute, memory] = [Math.min(size, stake.compute), Math.min(size, stake.memory)];
    const fraction = Math.max(compute, memory);
    const reservation: DeviceReservation = {
      deviceId: target.device.id,
      sliceId: target.slice?.id ?? '',
      fraction: fraction > size - FLOAT_ERROR ? undefined : fraction,
      guess: stake.shareGuess ?? stake.guess,
      shareIsGuessed: stake.shareGuess === undefined ? undefined : true,
    };
    stakes.set(reservation, { ...stake, compute, memory });
    return reservation;
  });
  const wholes = reservations.filter(({ sliceId, fraction }) => sliceId === '' && fraction === undefined);
  const isInAWhole = ({ deviceId, sliceId }: DeviceReservation): boolean =>
    sliceId !== '' && wholes.some((whole) => whole.deviceId === deviceId);
  return { reservations: reservations.filter((reservation) => !isInAWhole(reservation)), unknownIds };
}

/** One grant may be large in memory and another in compute. They only disagree when either is used up. */
function markOverbooked(held: DeviceReservation[], fractionOf: (reservation: DeviceReservation) => number): void {
  const exclusive = held.filter((reservation) => !stakes.get(reservation)?.mayOverlap);
  const totalOf = (part: 'compute' | 'memory'): number =>
    exclusive.reduce((sum, one) => sum + (stakes.get(one)?.[part] ?? fractionOf(one)), 0);
  if (Math.max(totalOf('compute'), totalOf('memory')) <= 1 + ROUNDED_SHARES) return;
  for (const reservation of exclusive) reservation.overbookedFraction = fractionOf(reservation);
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
  const firm = granted.flat().filter((reservation) => !stakes.get(reservation)?.givesWay);
  const givingWay = granted.flat().filter((reservation) => stakes.get(reservation)?.givesWay);
  for (const device of devices) {
    const fractionOf = ({ fraction, sliceId }: DeviceReservation): number =>
      fraction ?? sizeOf({ device, slice: device.slices.find(({ id }) => id === sliceId) });
    let left = 1;
    for (const rank of [firm, givingWay, accessed.flat()]) {
      const held = rank.filter(({ deviceId }) => deviceId === device.id);
      const total = held.reduce((sum, one) => sum + fractionOf(one), 0);
      if (rank === firm) markOverbooked(held, fractionOf);
      if (total > left + FLOAT_ERROR)
        for (const reservation of held) reservation.fraction = (fractionOf(reservation) * left) / total;
      left = total > left - FLOAT_ERROR ? 0 : left - total;
    }
  }
  for (const list of [...granted, ...accessed])
    list.splice(0, list.length, ...list.filter(({ fraction }) => fraction !== 0));
}
