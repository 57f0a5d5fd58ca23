import { addKnown } from '../../../common/units.js';
import type { DeviceFacts, DeviceProcess, DeviceSample } from '../../../proto/generated/poolstat/v1/report.js';

export type Activity = 'busy' | 'idle' | 'unknown';

/** One holder's stake in one device. */
export interface Claim {
  /** The share that its scheduler granted; undefined for use without a reservation. */
  reservedFraction: number | undefined;
  reservedSlices: string[];
  processes: DeviceProcess[];
}

/** The part of a device that falls to one claim. */
export interface Share {
  fraction: number;
  utilizationPercent: number | undefined;
  memoryBytes: number | undefined;
  estimated: boolean;
  activity: Activity;
}

export function activityOf(utilizationPercent: number | undefined, busyPercent: number): Activity {
  return utilizationPercent === undefined ? 'unknown' : utilizationPercent >= busyPercent ? 'busy' : 'idle';
}

export function sliceFraction(facts: DeviceFacts, sliceId: string): number | undefined {
  if (sliceId === '') return undefined;
  const slice = facts.slices.find(({ id }) => id === sliceId);
  return slice && (slice.fraction ?? 1 / facts.slices.length);
}

/** Divides a device among its claims. No figure's shares add up to more than the device's own. */
export function divideDevice(sample: DeviceSample, facts: DeviceFacts, claims: Claim[], busyPercent: number): Share[] {
  const activity = activityOf(sample.utilizationPercent, busyPercent);
  const [only] = claims;
  // Nearly every device is reserved by one allocation, and then there is nothing to divide.
  if (claims.length === 1 && only?.reservedFraction !== undefined) {
    const own = memoryOf(sample, only, 1);
    const memoryBytes = own === undefined ? own : Math.min(own, sample.memoryUsedBytes ?? own);
    return [
      {
        fraction: only.reservedFraction,
        utilizationPercent: sample.utilizationPercent,
        memoryBytes,
        estimated: false,
        activity,
      },
    ];
  }
  const fractions = heldFractions(facts, claims);
  const { percents, estimated } = utilizations(sample, claims, fractions);
  const memories = fit(
    claims.map((claim, at) => memoryOf(sample, claim, claims.length === 1 ? 1 : fractions[at]!)),
    sample.memoryUsedBytes,
  );
  return claims.map((_, at) => ({
    fraction: fractions[at]!,
    utilizationPercent: percents[at],
    memoryBytes: memories[at],
    estimated,
    // On a busy device, a holder that does none of the work is idle.
    activity: activity === 'busy' && percents[at] === 0 && claims.length > 1 ? 'idle' : activity,
  }));
}

function sum(values: (number | undefined)[]): number | undefined {
  return values.reduce(addKnown, undefined);
}

/** Scales values down, if need be, so that they add up to no more than the whole. */
function fit<Value extends number | undefined>(values: Value[], whole: number | undefined): Value[] {
  const total = sum(values) ?? 0;
  if (whole === undefined || total <= whole) return values;
  return values.map((value) => (value === undefined ? value : (((value / total) * whole) as Value)));
}

/** Reservations come first. What they leave goes to those who use the device without one. */
function heldFractions(facts: DeviceFacts, claims: Claim[]): number[] {
  const reserved = fit(
    claims.map(({ reservedFraction }) => reservedFraction ?? 0),
    1,
  );
  if (claims.every(({ reservedFraction }) => reservedFraction !== undefined)) return reserved;
  const wanted = claims.map(({ reservedFraction, processes }) => {
    if (reservedFraction !== undefined) return 0;
    const slices = new Set(processes.map(({ sliceId }) => sliceId));
    return Math.min(1, sum([...slices].map((id) => sliceFraction(facts, id) ?? 1)) ?? 1);
  });
  return fit(wanted, Math.max(0, 1 - sum(reserved)!)).map((unreserved, at) => unreserved + reserved[at]!);
}

function utilizations(
  { utilizationPercent: whole, processes }: DeviceSample,
  claims: Claim[],
  fractions: number[],
): { percents: (number | undefined)[]; estimated: boolean } {
  if (claims.length === 1) return { percents: [whole], estimated: false };
  const working = claims.filter((claim) => claim.processes.length > 0).length;
  if (working > 1 && processes.some((process) => process.utilizationPercent)) {
    // The tool prints no figure for a process that did no work.
    const measured = claims.map((claim) => sum(claim.processes.map((process) => process.utilizationPercent)) ?? 0);
    return { percents: fit(measured, whole ?? 100), estimated: false };
  }
  if (whole === undefined) return { percents: claims.map(() => undefined), estimated: false };
  const weights = working > 0 ? claims.map((claim) => (claim.processes.length > 0 ? 1 : 0)) : fractions;
  const total = sum(weights) || 1;
  return { percents: weights.map((weight) => (whole * weight) / total), estimated: working !== 1 };
}

function memoryOf(sample: DeviceSample, claim: Claim, fraction: number): number | undefined {
  const ofProcesses = sum(claim.processes.map(({ memoryBytes }) => memoryBytes));
  if (ofProcesses !== undefined) return ofProcesses;
  if (sample.processesKnown && claim.processes.length === 0) return 0;
  if (claim.reservedSlices.length > 0) {
    return sum(sample.slices.filter(({ id }) => claim.reservedSlices.includes(id)).map((s) => s.memoryUsedBytes));
  }
  // With no figure for its processes, only a sole holder's memory is known.
  return fraction === 1 ? sample.memoryUsedBytes : undefined;
}
