import { MIB, MINUTE_MS, scaleKnown } from '../../../common/units.js';
import { termsOf } from '../allocation-index.js';
import { type Fate, takeBeginning, takeSample } from '../endings/ending.js';
import type { Holder, Holding } from '../totals/attribution.js';
import { emptyLedgerSums, heldMs } from './ledger-sums.js';
import type { Piece } from './pieces.js';

/** An outline has at most this many steps. When it is full, its step doubles. */
const OUTLINE_STEPS = 48;

/** A weighted mean for each step of an outline: the sum of value times seconds, then the seconds. */
export type Track = number[];

export interface DeviceLedger {
  id: string;
  index?: number;
  model: string;
  sums: number[];
  /** Since the device was last busy: the time measured idle, and the held share of that time. */
  idleSpellMs: number;
  idleSpellHeldMs: number;
  peakMib?: number;
  utilization: Track;
  /** Tracks of one step: the whole life. */
  powerWatts: Track;
  clockMhz: Track;
  /** Its real activity over the whole life, with a step for each of DEVICE_FIGURES. Absent if it gave none. */
  work?: Track;
}

/** The latest time in which an allocation's devices read as busy and did no work. Work ends it. */
export interface Spin {
  fromMs: number;
  toMs: number;
  /** The signs of work that could be read, and showed none. */
  signs: WorkSign[];
}

export type WorkSign = 'tensor' | 'memory' | 'links';

/** A link that an allocation could use, over the reports in which it was down or degraded. */
export interface TroubledLink {
  deviceId: string;
  id: string;
  kind: string;
  wasDown: boolean;
  troubledMs: number;
  toMs: number;
  /** As in AllocationLedger, but of that time. */
  pace?: Track;
}

/** One allocation's record in the ledger, as stored. Names and reservations are the latest. */
export interface AllocationLedger extends Fate {
  id: string;
  node: string;
  runtime: string;
  name: string;
  namespace: string;
  jobId: string;
  jobName: string;
  owner: string;
  group: string;
  queue: string;
  /** All that it has been listed under in the index of running allocations. */
  terms: string[];
  startMs: number;
  endMs: number;
  reservedCores?: number;
  reservedBytes?: number;
  suspended?: boolean;
  peakMillicores?: number;
  peakMib?: number;
  /** The kinds of fault that it met. Absent if it began in a store of format 1, where only the events tell. */
  faultKinds?: string[];
  sums: number[];
  /** Its sums by time and by row of the totals, for the part of a day that it has reached. */
  pieces?: Piece[];
  /** How far its earlier pieces go, and their sum. They are stored apart. */
  filed?: { untilMs: number; sums: number[] };
  stepMs: number;
  millicores: Track;
  mib: Track;
  devices: DeviceLedger[];
  /** Tracks of one step. The traffic of the host's ports, whoever caused it, in MiB/s. */
  hostPortsMib?: Track;
  /** The tensor activity of its busy devices while no link was in trouble. */
  pace?: Track;
  spin?: Spin;
  troubledLinks?: TroubledLink[];
}

export function openLedger(node: string, { facts, group }: Holder, startMs: number): AllocationLedger {
  const { id, runtime, name, namespace, jobId, jobName, owner, queue } = facts;
  return {
    id,
    node,
    runtime,
    name,
    namespace,
    jobId,
    jobName,
    owner,
    group,
    queue,
    terms: [],
    startMs,
    endMs: startMs,
    sums: emptyLedgerSums(),
    stepMs: MINUTE_MS,
    millicores: [],
    mib: [],
    devices: [],
  };
}

/** Takes in a holder's facts, and gives the search terms that are new. */
export function rename(ledger: AllocationLedger, { facts, group, reservedCores }: Holder): string[] {
  const { runtime, name, namespace, jobId, jobName, owner, queue } = facts;
  Object.assign(ledger, { runtime, name, namespace, jobId, jobName, owner, queue, group });
  ledger.suspended = facts.suspended;
  takeBeginning(ledger, facts);
  // It is charged for no cores meanwhile, but its record keeps those that it runs on.
  if (!facts.suspended) ledger.reservedCores = reservedCores;
  ledger.reservedBytes = facts.reserved?.memoryBytes;
  const added = termsOf(facts).filter((term) => !ledger.terms.includes(term));
  ledger.terms.push(...added);
  return added;
}

export function deviceLedgerOf(ledger: AllocationLedger, { device: { facts } }: Holding): DeviceLedger {
  for (const device of ledger.devices) if (device.id === facts.id) return device;
  const { id, index, model } = facts;
  const tracks = { utilization: [], powerWatts: [], clockMhz: [] };
  ledger.devices.push({ id, index, model, sums: emptyLedgerSums(), idleSpellMs: 0, idleSpellHeldMs: 0, ...tracks });
  return ledger.devices.at(-1)!;
}

/** Takes one report into the peaks, the outline and the idle spells. */
export function outline(ledger: AllocationLedger, holder: Holder, fromMs: number, toMs: number): void {
  takeSample(ledger, holder.sample);
  while (toMs - ledger.startMs > ledger.stepMs * OUTLINE_STEPS) coarsen(ledger);
  const step = Math.floor((toMs - 1 - ledger.startMs) / ledger.stepMs);
  const seconds = Math.ceil((toMs - fromMs) / 1000);
  const millicores = scaleKnown(holder.usage.cpuCores, 1000);
  const mib = scaleKnown(holder.memoryUsedBytes, 1 / MIB);
  ledger.peakMillicores = peak(ledger.peakMillicores, millicores);
  ledger.peakMib = peak(ledger.peakMib, mib);
  track(ledger.millicores, step, millicores, seconds);
  track(ledger.mib, step, mib, seconds);

  for (const holding of holder.holdings) {
    const device = deviceLedgerOf(ledger, holding);
    device.peakMib = peak(device.peakMib, scaleKnown(holding.memoryBytes, 1 / MIB));
    track(device.utilization, step, holding.utilizationPercent, seconds);
    track(device.powerWatts, 0, holding.device.sample.powerWatts, seconds);
    track(device.clockMhz, 0, holding.device.sample.coreClockMhz, seconds);
    // An unknown reading neither ends a spell nor lengthens it.
    if (holding.activity === 'busy') device.idleSpellMs = device.idleSpellHeldMs = 0;
    if (holding.activity !== 'idle') continue;
    device.idleSpellMs += toMs - fromMs;
    device.idleSpellHeldMs += heldMs(holding, toMs - fromMs);
  }
}

/** The mean of each step; undefined where nothing was measured. */
export function meansOf(values: Track): (number | undefined)[] {
  return Array.from({ length: values.length / 2 }, (_, step) => {
    const seconds = values[2 * step + 1];
    return seconds ? values[2 * step]! / seconds : undefined;
  });
}

export function overallMean(values: Track): number | undefined {
  let [sum, seconds] = [0, 0];
  for (let at = 0; at < values.length; at += 2) [sum, seconds] = [sum + values[at]!, seconds + values[at + 1]!];
  return seconds > 0 ? sum / seconds : undefined;
}

function peak(highest: number | undefined, value: number | undefined): number | undefined {
  return value === undefined ? highest : Math.max(highest ?? 0, Math.round(value));
}

export function track(values: Track, step: number, value: number | undefined, seconds: number): void {
  if (value === undefined) return;
  while (values.length <= 2 * step) values.push(0, 0);
  values[2 * step]! += Math.round(value * seconds);
  values[2 * step + 1]! += seconds;
}

function coarsen(ledger: AllocationLedger): void {
  ledger.stepMs *= 2;
  for (const values of [ledger.millicores, ledger.mib, ...ledger.devices.map(({ utilization }) => utilization)]) {
    const fine = values.splice(0);
    for (let at = 0; at < fine.length; at += 4) {
      values.push(fine[at]! + (fine[at + 2] ?? 0), fine[at + 1]! + (fine[at + 3] ?? 0));
    }
  }
}
