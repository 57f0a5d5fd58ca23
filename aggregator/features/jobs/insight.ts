import { roundedTo } from '../../../common/formats/quantities.js';
import { formatBytes, MIB } from '../../../common/units.js';
import type { Advice, JobDevice, Outlier } from '../../../proto/generated/poolstat/v1/jobs.js';
import type { AllocationLedger } from '../../model/ledger/allocation-ledger.js';
import { LedgerSum } from '../../model/ledger/ledger-sums.js';

/** A job whose typical device does less than this has no pace for another to lag behind. */
const WORKING_PERCENT = 20;
const MARGIN = 1.2;

const SIGNS = [
  { field: 'meanUtilizationPercent', name: 'utilisation', unit: '%', below: 0.85 },
  { field: 'meanPowerWatts', name: 'power', unit: ' W', below: 0.85 },
  { field: 'meanClockMhz', name: 'clock', unit: ' MHz', below: 0.9 },
] as const;

function median(values: number[]): number | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted.length === 0 ? undefined : (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

/** Compares each device with the median of the job's others of its model. */
export function findOutliers(devices: JobDevice[]): Outlier[] {
  const outliers: Outlier[] = [];
  for (const model of new Set(devices.map((device) => device.model))) {
    const peers = devices.filter((device) => device.model === model);
    // Among many devices one makes no difference to the median, and leaving each out in turn would be slow.
    const typicalOf = (field: (typeof SIGNS)[number]['field']): ((device: JobDevice) => number | undefined) => {
      const among = (some: JobDevice[]): number | undefined => median(some.flatMap((peer) => peer[field] ?? []));
      const ofAll = among(peers);
      return (device) => (peers.length > 16 ? ofAll : among(peers.filter((peer) => peer !== device)));
    };
    const typical = SIGNS.map(({ field }) => typicalOf(field));
    for (const device of peers) {
      if ((typical[0]!(device) ?? 0) < WORKING_PERCENT) continue;
      const reasons = SIGNS.flatMap(({ field, name, unit, below }, sign) => {
        const [own, usual] = [device[field], typical[sign]!(device)];
        if (own === undefined || usual === undefined || own >= below * usual) return [];
        return `${name} ${Math.round(own)}${unit} against a median of ${Math.round(usual)}${unit}`;
      });
      if (reasons.length > 0)
        outliers.push({ node: device.node, deviceId: device.deviceId, index: device.index, reasons });
    }
  }
  return outliers.sort((a, b) => b.reasons.length - a.reasons.length);
}

export function advise(ledgers: AllocationLedger[]): Advice {
  const most = (of: (ledger: AllocationLedger) => number | undefined): number | undefined =>
    ledgers.flatMap((ledger) => of(ledger) ?? []).reduce<number | undefined>((a, b) => Math.max(a ?? 0, b), undefined);
  const [peakMillicores, peakMib] = [most((ledger) => ledger.peakMillicores), most((ledger) => ledger.peakMib)];
  const [reservedCores, reservedBytes] = [
    most((ledger) => ledger.reservedCores),
    most((ledger) => ledger.reservedBytes),
  ];
  const cpuCores =
    peakMillicores === undefined ? undefined : Math.max(1, Math.ceil((peakMillicores * MARGIN) / 100)) / 10;
  const memoryBytes = peakMib === undefined ? undefined : Math.max(1, Math.ceil((peakMib * MARGIN) / 16)) * 16 * MIB;
  const held = most(({ devices }) => devices.length) ?? 0;
  // A device that could not be read gets the benefit of the doubt.
  const needed =
    most(
      ({ devices }) =>
        devices.filter(({ sums }) => sums[LedgerSum.BusyDeviceMs] || !sums[LedgerSum.IdleDeviceMs]).length,
    ) ?? 0;

  const notes: string[] = [];
  if (cpuCores !== undefined && reservedCores !== undefined && reservedCores > 1.5 * cpuCores) {
    notes.push(
      `reserved ${roundedTo(reservedCores, 2)} cores and used at most ${roundedTo(peakMillicores! / 1000, 2)}`,
    );
  }
  if (memoryBytes !== undefined && reservedBytes !== undefined) {
    const figures = `reserved ${formatBytes(reservedBytes)} of memory and used at most ${formatBytes(peakMib! * MIB)}`;
    if (reservedBytes > 1.5 * memoryBytes) notes.push(figures);
    else if (peakMib! * MIB > 0.95 * reservedBytes) notes.push(`${figures}, which leaves no margin`);
  }
  if (needed < held) notes.push(`held ${held} device(s) and made only ${needed} busy`);
  return { cpuCores, memoryBytes, devices: held > 0 ? needed : undefined, notes };
}
