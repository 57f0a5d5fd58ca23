import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { GIB, HOUR_MS, KIB, MIB } from '../common/units.js';
import { Facts, type HostSample, type Report, Sample } from '../proto/generated/poolstat/v1/report.js';

/**
 * A value moves by at most `noise` times `max` a report, unless it `hold`s. It is a multiple of `step`, which is what
 * Poolstat's history rounds it to, so that a peer has no more digits to store.
 */
interface Kind {
  max: number;
  step: number;
  noise: number;
  hold?: number;
}

const PERCENT: Kind = { max: 100, step: 0.01, noise: 0.08 };
const WHOLE_PERCENT: Kind = { max: 100, step: 1, noise: 0.15 };
const SLOW_PERCENT: Kind = { max: 100, step: 0.01, noise: 0.002 };
const SLOW_TENTHS: Kind = { ...SLOW_PERCENT, step: 0.1 };
const BYTES: Kind = { max: 512 * GIB, step: MIB, noise: 0.001 };
const DEVICE_BYTES: Kind = { max: 80 * GIB, step: MIB, noise: 0.01, hold: 0.8 };
const RATE: Kind = { max: 2e8, step: KIB, noise: 0.1 };
const LINK_RATE: Kind = { max: 2e10, step: MIB, noise: 0.1 };
const TEMPERATURE: Kind = { max: 90, step: 1, noise: 0.015 };
const WATTS: Kind = { max: 700, step: 0.1, noise: 0.06 };
const COUNT: Kind = { max: 2000, step: 1, noise: 0.01, hold: 0.7 };
const TOTAL: Kind = { max: 2048 * GIB, step: GIB, noise: 0 };
const ERRORS: Kind = { max: 8, step: 1, noise: 0 };

/** Poolstat keeps each of these in its raw history, but a link's values only as sums over the node. */
const HOST = {
  cpuUsedCores: PERCENT,
  memoryUsedBytes: BYTES,
  memoryTotalBytes: TOTAL,
  diskUsedBytes: BYTES,
  diskTotalBytes: TOTAL,
  cpuTotalCores: { ...COUNT, noise: 0 },
  cpuUserCores: PERCENT,
  cpuSystemCores: PERCENT,
  cpuIowaitCores: SLOW_PERCENT,
  load1: PERCENT,
  memoryCacheBytes: BYTES,
  swapUsedBytes: BYTES,
  diskReadBytesPerSecond: RATE,
  diskWriteBytesPerSecond: RATE,
  networkReceiveBytesPerSecond: RATE,
  networkTransmitBytesPerSecond: RATE,
  cpuPressurePercent: SLOW_TENTHS,
  memoryPressurePercent: SLOW_TENTHS,
  ioPressurePercent: SLOW_TENTHS,
  oomKills: ERRORS,
  memoryCorrectedErrors: ERRORS,
  memoryUncorrectedErrors: ERRORS,
  pcieCorrectedErrors: ERRORS,
  pcieUncorrectedErrors: ERRORS,
};
const DEVICE = {
  utilizationPercent: WHOLE_PERCENT,
  memoryUsedBytes: DEVICE_BYTES,
  memoryTotalBytes: TOTAL,
  powerWatts: WATTS,
  memoryActivityPercent: WHOLE_PERCENT,
  temperatureCelsius: TEMPERATURE,
  coreClockMhz: COUNT,
  memoryClockMhz: COUNT,
  memoryTemperatureCelsius: TEMPERATURE,
  smActivityPercent: WHOLE_PERCENT,
  tensorActivityPercent: WHOLE_PERCENT,
};
const LINK = { receiveBytesPerSecond: LINK_RATE, transmitBytesPerSecond: LINK_RATE, errors: ERRORS };
const ALLOCATION = {
  cpuCores: PERCENT,
  cpuUserCores: PERCENT,
  cpuSystemCores: SLOW_PERCENT,
  throttledSeconds: SLOW_TENTHS,
  memoryWorkingSetBytes: BYTES,
  memoryUsageBytes: BYTES,
  memoryRssBytes: BYTES,
  memoryCacheBytes: BYTES,
};

const DEVICES = 8;
/** The nine series that a pool query reads are the first five of the host's and the first four of a device's. */
const QUERIED = { host: 5, device: 4 };
const OWNERS = 20;

export interface FleetColumn extends Kind {
  name: string;
  field: string;
  labels: Record<string, string>;
  /** The part of the fleet's sample that has `field`. */
  target: Record<string, number>;
}

export const QUERIED_NAMES: string[] = [
  ...Object.keys(HOST)
    .slice(0, QUERIED.host)
    .map((field) => `host_${field}`),
  ...Object.keys(DEVICE)
    .slice(0, QUERIED.device)
    .map((field) => `gpu_${field}`),
];

export interface Fleet {
  nodes: number;
  allocations: number;
  /** If given, each allocation ends after this long, and an hour later another takes its place. */
  allocationLifeMs?: number;
  columns: FleetColumn[];
  /** One for all nodes to fill in, so that making reports costs little. */
  sample: Sample;
}

function columnsOf(
  prefix: string,
  kinds: Record<string, Kind>,
  labels: Record<string, string>,
  part: unknown,
): FleetColumn[] {
  const target = part as FleetColumn['target'];
  return Object.entries(kinds).map(([field, kind]) => ({
    name: `${prefix}_${field}`,
    field,
    labels,
    target,
    hold: 0,
    ...kind,
  }));
}

/** With no allocations, a fleet has only the queried series. */
export function fleetOf(nodes: number, allocations: number): Fleet {
  const up = { state: 'up', recentErrors: 0 };
  const ports = Array.from({ length: DEVICES }, (_, at) => ({
    ...up,
    id: `mlx5_${at}/1`,
    kind: 'infiniband',
    rateGbps: 400,
    width: 4,
  }));
  const deviceLinks = [
    { ...up, id: 'nvlink', kind: 'nvlink', rateGbps: 3824.928, width: 18 },
    { ...up, id: 'pcie', kind: 'pcie', rateGbps: 504.1, width: 16 },
  ];
  const hasLinks = allocations > 0;
  const sample = Sample.create({
    host: {
      cpuTotalCores: 128,
      filesystems: [{ device: '/dev/nvme0n1p2', mountpoint: '/' }],
      links: hasLinks ? ports : [],
    },
    devices: Array.from({ length: DEVICES }, () => ({ health: 'ok', links: hasLinks ? deviceLinks : [] })),
    allocations: Array.from({ length: allocations }, () => ({ usage: {} })),
  });
  const all = [
    ...columnsOf('host', HOST, {}, sample.host),
    ...sample.devices.flatMap((device, at) => columnsOf('gpu', DEVICE, { gpu: `${at}` }, device)),
    ...sample.allocations.flatMap(({ usage }, at) => columnsOf('alloc', ALLOCATION, { alloc: `job-${at}` }, usage)),
    ...sample.host!.links.flatMap((link) => columnsOf('link', LINK, { link: link.id }, link)),
    ...sample.devices.flatMap(({ links }, at) =>
      links.flatMap((link) => columnsOf('link', LINK, { gpu: `${at}`, link: link.id }, link)),
    ),
  ];
  const columns = allocations > 0 ? all : all.filter(({ name }) => QUERIED_NAMES.includes(name));
  return { nodes, allocations, columns, sample };
}

function uuidOf(text: string): string {
  return createHash('md5')
    .update(text)
    .digest('hex')
    .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** One node's seeded, bounded random walks. */
export class FleetNode {
  readonly name: string;
  readonly values: Float64Array;
  private readonly levels: Float64Array;
  private readonly deviceIds: string[];
  /** For each place, how many allocations have had it before. Undefined while it is empty. */
  private generations: (number | undefined)[] | undefined;
  private allocationIds: string[] = [];
  private seed: number;

  constructor(
    private readonly fleet: Fleet,
    private readonly index: number,
  ) {
    this.name = `node-${index}`;
    this.seed = parseInt(uuidOf(this.name).slice(0, 8), 16) || 1;
    this.levels = Float64Array.from(fleet.columns, () => this.random());
    this.values = new Float64Array(fleet.columns.length);
    this.deviceIds = Array.from({ length: DEVICES }, (_, at) => `GPU-${uuidOf(`${index} gpu ${at}`)}`);
  }

  step(): Float64Array {
    const { levels, values } = this;
    this.fleet.columns.forEach(({ max, step, noise, hold = 0 }, at) => {
      if (this.random() >= hold)
        levels[at] = Math.min(1, Math.abs(levels[at]! + (this.random() - this.random()) * noise));
      // A total is never below what is used of it.
      const units = Math.round(((noise === 0 ? 0.25 + 0.75 * levels[at]! : levels[at]!) * max) / step);
      values[at] = step < 1 ? units / Math.round(1 / step) : units * step;
    });
    return values;
  }

  /** Takes a step, and gives it as a report. It has the facts if they are new. Its sample lasts until the fleet's next report. */
  report(fromMs: number, toMs: number): Report {
    const values = this.step();
    const { columns, sample } = this.fleet;
    columns.forEach(({ field, target }, at) => (target[field] = values[at]!));
    const host = sample.host as HostSample & Record<keyof typeof HOST, number>;
    host.memoryAvailableBytes = host.memoryTotalBytes - host.memoryUsedBytes;
    const disk = host.filesystems[0]!;
    disk.sizeBytes = host.diskTotalBytes;
    disk.usedBytes = host.diskUsedBytes;
    disk.availableBytes = host.diskTotalBytes - host.diskUsedBytes;
    sample.devices.forEach((device, at) => (device.id = this.deviceIds[at]!));
    const isChanged = this.moveAllocationsTo(toMs);
    sample.allocations.forEach((allocation, at) => (allocation.id = this.allocationIds[at] ?? ''));
    const allocations = sample.allocations.filter((_, at) => this.generations![at] !== undefined);
    return { fromMs, toMs, facts: isChanged ? this.facts() : undefined, sample: { ...sample, allocations } };
  }

  /** Says whether any has begun or ended. */
  private moveAllocationsTo(timeMs: number): boolean {
    const { allocations, allocationLifeMs } = this.fleet;
    const generations = Array.from({ length: allocations }, (_, at) => {
      if (allocationLifeMs === undefined) return 0;
      const periodMs = allocationLifeMs + HOUR_MS;
      const shiftedMs = timeMs + (at / allocations) * periodMs;
      return shiftedMs % periodMs < allocationLifeMs ? Math.floor(shiftedMs / periodMs) : undefined;
    });
    if (isDeepStrictEqual(generations, this.generations)) return false;
    this.generations = generations;
    this.allocationIds = generations.map((generation, at) => uuidOf(`${this.index} allocation ${at} ${generation}`));
    return true;
  }

  /** Each of the first allocations holds a device, so that the ledger has its full work to do. */
  private facts(): Facts {
    return Facts.create({
      host: { hostname: this.name, cpuTotalMhz: 320_000 },
      devices: this.deviceIds.map((id, index) => ({ id, index, vendor: 'nvidia', model: 'NVIDIA H100 80GB HBM3' })),
      allocations: this.allocationIds.flatMap((id, at) => {
        const generation = this.generations![at];
        if (generation === undefined) return [];
        const team = `team-${(this.index + at) % OWNERS}`;
        const job = `job-${this.index >> 2}-${at}${generation ? `-${generation}` : ''}`;
        const names = {
          id,
          runtime: 'kubernetes',
          name: `${job}-${this.index}`,
          jobId: job,
          jobName: job,
          owner: team,
          namespace: team,
        };
        const devices = at < DEVICES ? [{ deviceId: this.deviceIds[at] }] : [];
        return { ...names, devices, reserved: { cpuCores: 8, memoryBytes: 32 * GIB } };
      }),
    });
  }

  private random(): number {
    this.seed ^= this.seed << 13;
    this.seed ^= this.seed >>> 17;
    this.seed ^= this.seed << 5;
    return (this.seed >>> 0) / 2 ** 32;
  }
}

export function nodesOf(fleet: Fleet): FleetNode[] {
  return Array.from({ length: fleet.nodes }, (_, index) => new FleetNode(fleet, index));
}

/** A stretch of history: `reports` reports a node, the last ending at `endMs`. */
export interface Span {
  endMs: number;
  intervalMs: number;
  reports: number;
}
