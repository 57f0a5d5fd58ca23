import { formatTime, type Zone } from '../../../common/formats/time-zone.js';
import { formatDuration } from '../../../common/units.js';
import type { AllocationRecord } from '../../../proto/generated/poolstat/v1/jobs.js';
import type { LedgerTotals } from '../../../proto/generated/poolstat/v1/usage.js';
import {
  type Column,
  factsOf,
  numberColumn,
  section,
  showBytes,
  shown,
  statusColumn,
  tableOf,
  timeColumn,
} from '../../render/columns.js';
import { identityColumns, identityFacts } from '../allocations/views.js';

type Figures = Omit<LedgerTotals, 'notes'>;

/** The ledger's figures. CSV always has them all; a brief table has device-hours, idle hours and core-hours. */
export function ledgerColumns<Row>(
  totalsOf: (row: Row) => Figures | undefined,
  detail: 'brief' | 'full',
): Column<Row>[] {
  const column = (
    title: string | undefined,
    name: string,
    amount: (totals: Figures) => number | undefined,
  ): Column<Row> =>
    numberColumn(title, name, (row) => {
      const totals = totalsOf(row);
      return totals && amount(totals);
    });
  const inFull = (title: string): string | undefined => (detail === 'full' ? title : undefined);
  return [
    column('DEVICE-H', 'deviceHoursHeld', (totals) => totals.deviceHours?.held),
    column(inFull('BUSY-H'), 'deviceHoursBusy', (totals) => totals.deviceHours?.busy),
    column('IDLE-H', 'deviceHoursIdle', (totals) => totals.deviceHours?.idle),
    column(inFull('UNKNOWN-H'), 'deviceHoursUnknown', (totals) => totals.deviceHours?.unknown),
    column('CORE-H', 'coreHours', (totals) => totals.coreHours),
    column(inFull('RSVD CORE-H'), 'reservedCoreHours', (totals) => totals.reservedCoreHours),
    column(inFull('GIB-H'), 'memoryGibHours', (totals) => totals.memoryGibHours),
    column(inFull('RSVD GIB-H'), 'reservedMemoryGibHours', (totals) => totals.reservedMemoryGibHours),
    column(inFull('KWH'), 'energyKwh', (totals) => totals.energyKwh),
  ];
}

/** The hours that qualify the figures. They are for CSV, at the end of a row; a table has notes in their place. */
export function qualifierColumns<Row>(totalsOf: (row: Row) => Figures | undefined): Column<Row>[] {
  const names = [
    'estimatedDeviceHours',
    'estimatedAllocationHours',
    'unknownCpuHours',
    'unknownMemoryHours',
    'unconfirmedReservationHours',
  ] as const;
  return names.map((name) => numberColumn(undefined, name, (row) => totalsOf(row)?.[name]));
}

export function totalsSection(totals: LedgerTotals | undefined): string {
  return section(
    'Totals',
    tableOf(
      [totals],
      ledgerColumns((row) => row, 'full'),
    ),
  );
}

interface Span {
  state: string;
  startMs: number;
  endMs?: number | undefined;
}

/** Of a job whose nodes fell silent, nobody knows how long it ran. */
function durationOf({ state, startMs, endMs }: Span): string | undefined {
  const untilMs = endMs ?? (state === 'running' ? Date.now() : undefined);
  return untilMs === undefined ? undefined : formatDuration(Math.max(0, untilMs - startMs));
}

export function spanColumns<Row extends Span>(zone: Zone): Column<Row>[] {
  return [
    statusColumn('STATE', 'state', (row) => row.state),
    timeColumn('START', 'start', (row) => row.startMs, zone),
    timeColumn(undefined, 'end', (row) => row.endMs, zone),
    { title: 'RAN FOR', value: durationOf },
  ];
}

export function spanFacts(span: Span, zone: Zone): [string, string | undefined][] {
  return [
    ['State', span.state],
    ['Start', formatTime(span.startMs, zone)],
    ['End', span.endMs === undefined ? '' : formatTime(span.endMs, zone)],
    ['Ran For', durationOf(span)],
  ];
}

export function recordColumns(zone: Zone): Column<AllocationRecord>[] {
  return [
    ...identityColumns<AllocationRecord>(),
    ...spanColumns<AllocationRecord>(zone),
    numberColumn(undefined, 'reservedCpuCores', (record) => record.reserved?.cpuCores),
    numberColumn(undefined, 'reservedMemoryBytes', (record) => record.reserved?.memoryBytes),
    numberColumn(undefined, 'peakCpuCores', (record) => record.peakCpuCores),
    numberColumn('PEAK MEM', 'peakMemoryBytes', (record) => record.peakMemoryBytes, showBytes),
    ...ledgerColumns<AllocationRecord>((record) => record.totals, 'brief'),
    ...qualifierColumns<AllocationRecord>((record) => record.totals),
  ];
}

export function describeRecord(record: AllocationRecord, zone: Zone): string {
  const { reserved, peakCpuCores, peakMemoryBytes } = record;
  return (
    factsOf([
      ...identityFacts(record),
      ...spanFacts(record, zone),
      ['Cores', `${shown(peakCpuCores)} at most, ${shown(reserved?.cpuCores)} reserved`],
      ['Memory', `${shown(peakMemoryBytes, showBytes)} at most, ${shown(reserved?.memoryBytes, showBytes)} reserved`],
    ]) + totalsSection(record.totals)
  );
}
