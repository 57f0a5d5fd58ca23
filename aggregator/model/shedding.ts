import { HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { type AllocationLedger, overallMean, type Track } from './ledger/allocation-ledger.js';

/** What is given up when Redis is nearly full, in that order. Each step takes the oldest `sliceMs` of it. */
export const DETAILS = [
  { name: 'raw', title: 'raw history', sliceMs: 5 * MINUTE_MS },
  { name: 'outlines', title: 'outlines of finished jobs', sliceMs: HOUR_MS },
  { name: '5m', title: '5-minute history', sliceMs: HOUR_MS },
] as const;

export type Detail = (typeof DETAILS)[number]['name'];

/** Fractions of Redis's memory limit. */
const SHED_FROM = 0.9;
const SHED_DOWN_TO = 0.85;
/** Redis stops growing at its limit. So far beyond it, the limit itself is wrong, and must cost no history. */
export const MISTAKEN_LIMIT_FROM = 2;

export interface Memory {
  /** Without buffers, which come and go. */
  dataBytes: number;
  maxBytes: number | undefined;
}

/** Once it has begun it goes on to a lower mark, so that it does not start and stop with every report. */
export function needsShedding({ dataBytes, maxBytes }: Memory, hasBegun: boolean): boolean {
  if (!maxBytes) return false;
  return dataBytes >= (hasBegun ? SHED_DOWN_TO : SHED_FROM) * maxBytes && dataBytes < MISTAKEN_LIMIT_FROM * maxBytes;
}

/** The same record with an outline of one step, its whole life. Every total, mean and peak stays as it was. */
export function flattenOutline(ledger: AllocationLedger): AllocationLedger {
  const lifeMs = ledger.endMs - ledger.startMs;
  if (lifeMs <= ledger.stepMs) return ledger;
  return {
    ...ledger,
    stepMs: lifeMs,
    millicores: asOneStep(ledger.millicores),
    mib: asOneStep(ledger.mib),
    devices: ledger.devices.map((device) => ({ ...device, utilization: asOneStep(device.utilization) })),
  };
}

function asOneStep(track: Track): Track {
  if (overallMean(track) === undefined) return [];
  return [0, 1].map((half) => track.reduce((sum, value, at) => (at % 2 === half ? sum + value : sum), 0));
}
