// The CSV columns of the ledger's figures. Programs read them by position too, so add only at the end of a row.
import type { UsageRow } from '../../proto/generated/poolstat/v1/ledger.js';
import type { LedgerTotals } from '../../proto/generated/poolstat/v1/usage.js';

export type Figures = Omit<LedgerTotals, 'notes'>;
export type Columns<Row> = Record<string, (row: Row) => number | undefined>;

export const FIGURE_COLUMNS = {
  deviceHoursHeld: (row) => row.deviceHours?.held,
  deviceHoursBusy: (row) => row.deviceHours?.busy,
  deviceHoursIdle: (row) => row.deviceHours?.idle,
  deviceHoursUnknown: (row) => row.deviceHours?.unknown,
  coreHours: (row) => row.coreHours,
  reservedCoreHours: (row) => row.reservedCoreHours,
  memoryGibHours: (row) => row.memoryGibHours,
  reservedMemoryGibHours: (row) => row.reservedMemoryGibHours,
  energyKwh: (row) => row.energyKwh,
} satisfies Columns<Figures>;

/** The hours that qualify the figures. They end a row. */
export const QUALIFIER_COLUMNS = {
  estimatedDeviceHours: (row) => row.estimatedDeviceHours,
  estimatedAllocationHours: (row) => row.estimatedAllocationHours,
  unknownCpuHours: (row) => row.unknownCpuHours,
  unknownMemoryHours: (row) => row.unknownMemoryHours,
  unconfirmedReservationHours: (row) => row.unconfirmedReservationHours,
} satisfies Columns<Figures>;

const USAGE_COLUMNS: Columns<UsageRow> = {
  ...FIGURE_COLUMNS,
  cost: (row) => row.cost,
  idleCost: (row) => row.idleCost,
  unpricedDeviceHours: (row) => row.unpricedDeviceHours,
  ...QUALIFIER_COLUMNS,
};

/** A header, then the rows. There is no total, which a spreadsheet would add in again. */
export function usageCsv(rows: UsageRow[]): (string | number | undefined)[][] {
  // The JSON API spells unknown as null.
  const cells = rows.map((row) => [row.key, ...Object.values(USAGE_COLUMNS).map((read) => read(row) ?? undefined)]);
  return [['key', ...Object.keys(USAGE_COLUMNS)], ...cells];
}
