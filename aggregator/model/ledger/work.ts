// What an allocation's record keeps of real activity and links. None of it is billed.
import { isLinkInTrouble, type LinkReach } from '../../../common/formats/links.js';
import { addKnown, MIB, MINUTE_MS, scaleKnown, SECOND_MS } from '../../../common/units.js';
import type { DeviceSample, LinkSample } from '../../../proto/generated/poolstat/v1/report.js';
import type { Holder, Holding, NodeAttribution } from '../totals/attribution.js';
import { trafficBytesPerSecond } from '../totals/links.js';
import { type AllocationLedger, deviceLedgerOf, type Track, track, type WorkSign } from './allocation-ledger.js';
import type { Span } from './day-parts.js';

/** A kernel that waits in a collective keeps its device wholly busy. */
const SPINNING_PERCENT = 80;
/** Waiting moves a little memory and traffic too. */
const LEAST_WORK = { tensorPercent: 1, memoryPercent: 2, linksMib: 10 };
/** A spin outlasts this long without readings. */
const SPIN_GAP_MS = 2 * MINUTE_MS;
const MAX_TROUBLED_LINKS = 32;

function trafficMib(links: LinkSample[], reach: LinkReach): number | undefined {
  return scaleKnown(trafficBytesPerSecond(links, reach), 1 / MIB);
}

type Figure = [name: string, read: (sample: DeviceSample) => number | undefined, scale: number];

/** A figure's place here is its step in a device's `work`, so add new ones at the end. `scale` gives its name's unit. */
export const DEVICE_FIGURES = [
  ['tensorActivityPercent', (sample) => sample.tensorActivityPercent, 1],
  ['memoryBandwidthPercent', (sample) => sample.memoryBandwidthPercent, 1],
  ['smActivityPercent', (sample) => sample.smActivityPercent, 1],
  ['vectorActivityPercent', (sample) => sample.vectorActivityPercent, 1],
  ['peerLinkBytesPerSecond', ({ links }) => trafficMib(links, 'peers'), MIB],
  ['pcieBytesPerSecond', ({ links }) => trafficMib(links, 'host'), MIB],
  ['devicePortBytesPerSecond', ({ links }) => trafficMib(links, 'fabric'), MIB],
] as const satisfies Figure[];

/** The readings of a device that others use too are not this holder's. */
const isOwn = ({ device }: Holding): boolean => device.holdings.length === 1;

/** Takes one report into the records of its holders of devices. What a host does not give takes no room. */
export function recordWork(node: NodeAttribution, span: Span, ledgerOf: (holder: Holder) => AllocationLedger): void {
  const seconds = Math.ceil((span.toMs - span.fromMs) / SECOND_MS);
  const holders = node.holders.filter(({ holdings }) => holdings.length > 0);
  const hostPortsMib = trafficMib(node.host.links, 'fabric');
  for (const holder of holders) {
    const [ledger, { holdings }] = [ledgerOf(holder), holder];
    recordFigures(ledger, holdings, seconds);
    if (hostPortsMib !== undefined) track((ledger.hostPortsMib ??= []), 0, hostPortsMib, seconds);
    recordSpin(ledger, holdings, holders.length === 1 ? hostPortsMib : undefined, span);
    for (const paced of recordTroubles(ledger, holdings, node, span) ?? [ledger]) recordPace(paced, holdings, seconds);
  }
}

function recordFigures(ledger: AllocationLedger, holdings: Holding[], seconds: number): void {
  for (const holding of holdings.filter(isOwn)) {
    const device = deviceLedgerOf(ledger, holding);
    DEVICE_FIGURES.forEach(([, read], step) => {
      const value = read(holding.device.sample);
      if (value !== undefined) track((device.work ??= []), step, value, seconds);
    });
  }
}

function recordPace(record: { pace?: Track }, holdings: Holding[], seconds: number): void {
  for (const holding of holdings) {
    const pace = holding.device.sample.tensorActivityPercent;
    if (pace !== undefined && isOwn(holding) && holding.activity === 'busy')
      track((record.pace ??= []), 0, pace, seconds);
  }
}

/** Whether each sign that can be read shows work. */
function signsOfWork(sample: DeviceSample): [WorkSign, boolean][] {
  const linksMib = addKnown(trafficMib(sample.links, 'peers'), trafficMib(sample.links, 'fabric'));
  const memoryPercent = sample.memoryBandwidthPercent ?? sample.memoryActivityPercent;
  const tensorPercent = sample.tensorActivityPercent;
  const signs: [WorkSign, boolean][] = [];
  if (tensorPercent !== undefined) signs.push(['tensor', tensorPercent >= LEAST_WORK.tensorPercent]);
  if (memoryPercent !== undefined) signs.push(['memory', memoryPercent >= LEAST_WORK.memoryPercent]);
  if (linksMib !== undefined) signs.push(['links', linksMib >= LEAST_WORK.linksMib]);
  return signs;
}

/** When a job hangs, some ranks spin while the one that they wait for is idle or has lost its device. */
function recordSpin(ledger: AllocationLedger, holdings: Holding[], portsMib: number | undefined, span: Span): void {
  const active = holdings.filter(({ activity, device }) => activity !== 'idle' && device.sample.health !== 'failed');
  const readings = active.map(({ device }) => signsOfWork(device.sample));
  if ((portsMib ?? 0) >= LEAST_WORK.linksMib || readings.some((signs) => signs.some(([, shows]) => shows))) {
    ledger.spin = undefined;
    return;
  }
  const isSpinning = (holding: Holding, at: number): boolean =>
    isOwn(holding) &&
    (holding.device.sample.utilizationPercent ?? 0) >= SPINNING_PERCENT &&
    // Without tensor activity, it takes both of the other signs.
    (readings[at]![0]?.[0] === 'tensor' || readings[at]!.length === 2);
  if (active.length === 0 || !active.every(isSpinning)) return;
  const { spin } = ledger;
  const fromMs = spin && span.fromMs - spin.toMs <= SPIN_GAP_MS ? spin.fromMs : span.fromMs;
  ledger.spin = { fromMs, toMs: span.toMs, signs: readings[0]!.map(([sign]) => sign) };
}

/** Gives the records of the links that are in trouble, or undefined if all is well. */
function recordTroubles(
  ledger: AllocationLedger,
  holdings: Holding[],
  { host }: NodeAttribution,
  { fromMs, toMs }: Span,
): { pace?: Track }[] | undefined {
  if (!host.links.some(isLinkInTrouble) && !holdings.some(({ device }) => device.sample.links.some(isLinkInTrouble)))
    return undefined;
  let records: { pace?: Track }[] | undefined;
  for (const { id: deviceId, links } of [
    { id: '', links: host.links },
    ...holdings.map(({ device }) => device.sample),
  ]) {
    for (const { id, kind, state } of links.filter((link) => isLinkInTrouble(link) && link.partOf === undefined)) {
      const known = (ledger.troubledLinks ??= []);
      records ??= [];
      let record = known.find((one) => one.deviceId === deviceId && one.id === id);
      if (!record && known.length >= MAX_TROUBLED_LINKS) continue;
      if (!record) known.push((record = { deviceId, id, kind, wasDown: false, troubledMs: 0, toMs }));
      record.wasDown ||= state === 'down';
      record.troubledMs += toMs - fromMs;
      record.toMs = toMs;
      records.push(record);
    }
  }
  return records;
}
