import { floorTo, MIB, MINUTE_MS } from '../../../common/units.js';
import { type Holder, type Holding, lacksCpu, lacksMemory } from '../totals/attribution.js';
import { isScheduled } from '../../../proto/device-users.js';

/** Every time zone's day begins on a multiple of this. */
export const LEDGER_STEP_MS = 15 * MINUTE_MS;

/** Places in a row of the ledger. They are stored, so only add to the end. */
export enum LedgerSum {
  CoreMs,
  ReservedCoreMs,
  MibSeconds,
  ReservedMibSeconds,
  /** Held time is the sum of these three, so they cannot disagree with it. */
  BusyDeviceMs,
  IdleDeviceMs,
  UnknownDeviceMs,
  EnergyJoules,
  /** Held time for which there was a power reading. */
  MeteredDeviceMs,
  // The rest qualify the sums above. A row grows to hold one only when it is not 0, so they cost a healthy site nothing.
  /** The part of held time that is an estimate. */
  EstimatedDeviceMs,
  /** This and the next three are the time of an allocation or an unmanaged user, whatever it holds. */
  EstimatedAllocationMs,
  UnknownCpuMs,
  UnknownMemoryMs,
  /** Its scheduler could not be asked, so the reservation is the cgroup's, or none. */
  UnconfirmedReservationMs,
}

export function emptyLedgerSums(): number[] {
  return [0, 0, 0, 0, 0, 0, 0, 0, 0];
}

/** What a row of the ledger is for. Its name is this as JSON. */
export type LedgerKey = [owner: string, group: string, namespace: string, model: string];

/** A span, cut where it crosses a step of the ledger. */
export function ledgerParts(fromMs: number, toMs: number): { stepMs: number; durationMs: number }[] {
  const parts = [];
  for (let stepMs = floorTo(fromMs, LEDGER_STEP_MS); stepMs < toMs; stepMs += LEDGER_STEP_MS) {
    parts.push({ stepMs, durationMs: Math.min(toMs, stepMs + LEDGER_STEP_MS) - Math.max(fromMs, stepMs) });
  }
  return parts;
}

export function chargeCompute(sums: number[], holder: Holder, durationMs: number): void {
  const { usage, memoryUsedBytes, reservedCores, facts } = holder;
  const mibSecondsPerByte = durationMs / 1000 / MIB;
  sums[LedgerSum.CoreMs]! += Math.round((usage.cpuCores ?? 0) * durationMs);
  sums[LedgerSum.ReservedCoreMs]! += Math.round((reservedCores ?? 0) * durationMs);
  sums[LedgerSum.MibSeconds]! += Math.round((memoryUsedBytes ?? 0) * mibSecondsPerByte);
  sums[LedgerSum.ReservedMibSeconds]! += Math.round((facts.reserved?.memoryBytes ?? 0) * mibSecondsPerByte);
  if (holder.inDoubt) qualify(sums, LedgerSum.EstimatedAllocationMs, durationMs);
  if (lacksCpu(holder)) qualify(sums, LedgerSum.UnknownCpuMs, durationMs);
  if (lacksMemory(holder)) qualify(sums, LedgerSum.UnknownMemoryMs, durationMs);
  if (facts.reservedEstimated || (!facts.reserved && isScheduled(facts)))
    qualify(sums, LedgerSum.UnconfirmedReservationMs, durationMs);
}

function qualify(sums: number[], at: number, durationMs: number): void {
  while (sums.length <= at) sums.push(0);
  sums[at]! += durationMs;
}

/** Rounded down, so that a device's shares never make more than an hour an hour. */
export function heldMs({ fraction }: Holding, durationMs: number): number {
  return Math.floor(fraction * durationMs + 1e-6);
}

export function chargeDevice(sums: number[], holding: Holding, durationMs: number): void {
  const held = heldMs(holding, durationMs);
  const { activity } = holding;
  sums[
    activity === 'busy'
      ? LedgerSum.BusyDeviceMs
      : activity === 'idle'
        ? LedgerSum.IdleDeviceMs
        : LedgerSum.UnknownDeviceMs
  ]! += held;
  if (holding.inDoubt) qualify(sums, LedgerSum.EstimatedDeviceMs, held);
  const { powerWatts } = holding.device.sample;
  if (powerWatts === undefined) return;
  sums[LedgerSum.EnergyJoules]! += Math.round((powerWatts * held) / 1000);
  sums[LedgerSum.MeteredDeviceMs]! += held;
}
