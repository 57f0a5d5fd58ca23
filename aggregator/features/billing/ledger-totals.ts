import { HOUR_MS } from '../../../common/units.js';
import type { DeviceHours, LedgerTotals } from '../../../proto/generated/poolstat/v1/usage.js';
import { LedgerSum } from '../../model/ledger/ledger-sums.js';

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
  };
}
