import { floorTo, MIB, MINUTE_MS } from '../../../common/units.js';
import type { Holder, Holding } from '../totals/account.js';
import { memoryNeededBytes } from '../totals/cgroup-usage.js';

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

export function chargeCompute(sums: number[], { usage, reservedCores, facts }: Holder, durationMs: number): void {
  const mibSecondsPerByte = durationMs / 1000 / MIB;
  sums[LedgerSum.CoreMs]! += Math.round((usage.cpuCores ?? 0) * durationMs);
  sums[LedgerSum.ReservedCoreMs]! += Math.round((reservedCores ?? 0) * durationMs);
  sums[LedgerSum.MibSeconds]! += Math.round((memoryNeededBytes(usage) ?? 0) * mibSecondsPerByte);
  sums[LedgerSum.ReservedMibSeconds]! += Math.round((facts.reserved?.memoryBytes ?? 0) * mibSecondsPerByte);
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
  const { powerWatts } = holding.device.sample;
  if (powerWatts === undefined) return;
  sums[LedgerSum.EnergyJoules]! += Math.round((powerWatts * held) / 1000);
  sums[LedgerSum.MeteredDeviceMs]! += held;
}
