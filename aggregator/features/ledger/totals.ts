import { formatTimeWithZone, namedZone } from '../../../common/formats/time-zone.js';
import { HOUR_MS } from '../../../common/units.js';
import type { DeviceHours, LedgerTotals } from '../../../proto/generated/poolstat/v1/usage.js';
import { LedgerSum } from '../../model/ledger/ledger-sums.js';
import type { LedgerReading } from './read.js';

const MIB_SECONDS_PER_GIB_HOUR = 1024 * 3600;
const JOULES_PER_KWH = 3_600_000;

export function toDeviceHours(sums: readonly number[]): DeviceHours {
  const hours = (at: LedgerSum): number => (sums[at] ?? 0) / HOUR_MS;
  const [busy, idle, unknown] = [
    hours(LedgerSum.BusyDeviceMs),
    hours(LedgerSum.IdleDeviceMs),
    hours(LedgerSum.UnknownDeviceMs),
  ];
  return { held: busy + idle + unknown, busy, idle, unknown };
}

export function toLedgerTotals(sums: readonly number[]): LedgerTotals {
  return { ...toLedgerFigures(sums), notes: ledgerNotes(sums) };
}

export function toLedgerFigures(sums: readonly number[]): Omit<LedgerTotals, 'notes'> {
  const of = (at: LedgerSum): number => sums[at] ?? 0;
  const deviceHours = toDeviceHours(sums);
  return {
    coreHours: of(LedgerSum.CoreMs) / HOUR_MS,
    reservedCoreHours: of(LedgerSum.ReservedCoreMs) / HOUR_MS,
    memoryGibHours: of(LedgerSum.MibSeconds) / MIB_SECONDS_PER_GIB_HOUR,
    reservedMemoryGibHours: of(LedgerSum.ReservedMibSeconds) / MIB_SECONDS_PER_GIB_HOUR,
    deviceHours,
    energyKwh:
      deviceHours.held > 0 && of(LedgerSum.MeteredDeviceMs) === 0
        ? undefined
        : of(LedgerSum.EnergyJoules) / JOULES_PER_KWH,
    estimatedDeviceHours: of(LedgerSum.EstimatedDeviceMs) / HOUR_MS,
    estimatedAllocationHours: of(LedgerSum.EstimatedAllocationMs) / HOUR_MS,
    unknownCpuHours: of(LedgerSum.UnknownCpuMs) / HOUR_MS,
    unknownMemoryHours: of(LedgerSum.UnknownMemoryMs) / HOUR_MS,
    unconfirmedReservationHours: of(LedgerSum.UnconfirmedReservationMs) / HOUR_MS,
  };
}

export function showHours(amountMs: number): string {
  return amountMs < 0.01 * HOUR_MS ? 'under 0.01' : (amountMs / HOUR_MS).toFixed(2);
}

/** What to say of each sum that qualifies the others, given its hours. */
const NOTES: [LedgerSum, (hours: string) => string][] = [
  [LedgerSum.EstimatedDeviceMs, (hours) => `${hours} device-hours are estimated, as it was in doubt who held a device`],
  [
    LedgerSum.BridgedDeviceMs,
    (hours) =>
      `${hours} device-hours are estimated: there was no report, but those before and after show the same grant`,
  ],
  [
    LedgerSum.EstimatedAllocationMs,
    (hours) => `${hours} allocation-hours are estimated, as a report was missing or the sources failed or disagreed`,
  ],
  [
    LedgerSum.UnknownCpuMs,
    (hours) => `CPU use was unknown for ${hours} allocation-hours, so core-hours may be too low`,
  ],
  [
    LedgerSum.UnknownMemoryMs,
    (hours) => `memory use was unknown for ${hours} allocation-hours, so GiB-hours may be too low`,
  ],
  [
    LedgerSum.UnconfirmedReservationMs,
    (hours) => `the scheduler could not be asked for ${hours} allocation-hours, so reserved amounts may be wrong`,
  ],
  [LedgerSum.UnmeasuredAllocationMs, (hours) => `${hours} allocation-hours were not measured, and are not charged`],
];

/** Anything that qualifies a row's hours, in plain words. */
export function qualifierNotes(sums: readonly number[]): string[] {
  return NOTES.flatMap(([at, note]) => {
    // Bridged time is estimated too, but has a note of its own.
    const amountMs =
      (sums[at] ?? 0) - (at === LedgerSum.EstimatedDeviceMs ? (sums[LedgerSum.BridgedDeviceMs] ?? 0) : 0);
    return amountMs <= 0 ? [] : note(showHours(amountMs));
  });
}

/** The same for all its figures, energy included. */
export function ledgerNotes(sums: readonly number[]): string[] {
  const notes = qualifierNotes(sums);
  const unmeteredHours = toDeviceHours(sums).held - (sums[LedgerSum.MeteredDeviceMs] ?? 0) / HOUR_MS;
  if (unmeteredHours >= 0.005)
    notes.push(`${unmeteredHours.toFixed(2)} device-hours had no power reading and add no energy`);
  return notes;
}

/** Says how much of the pools' device time is in no total. */
export function unmeasuredNotes({ unmeasuredMs, heldOnlyUntilMs }: LedgerReading): string[] {
  const notes: string[] = [];
  if (unmeasuredMs > 0)
    notes.push(
      `${showHours(unmeasuredMs)} device-hours were not measured and are charged to nobody; see poolstat capacity`,
    );
  if (heldOnlyUntilMs !== undefined) {
    const before = formatTimeWithZone(heldOnlyUntilMs, namedZone('UTC'));
    notes.push(`before ${before}, it is not known how many device-hours went unmeasured; see poolstat capacity`);
  }
  return notes;
}
