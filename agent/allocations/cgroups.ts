import { cpus } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { SECOND_MS } from '../../common/units.js';
import type { CgroupUsage, Resources } from '../../proto/generated/poolstat/v1/report.js';
import { readTotalMhz } from '../host/cpu-speed.js';
import { parseCpuTimes } from '../host/cpu.js';
import { DeviceMemoryNodes } from '../host/device-memory.js';
import { isKernelFilesystem, KernelFiles } from '../host/kernel-files.js';
import { parseMeminfo } from '../host/memory.js';
import { type CgroupSettings, readSettings } from './cgroup-files.js';
import { type CgroupLayout, findCgroupLayout, hasSignOfCgroups } from './cgroup-layout.js';
import { CgroupMeter, type MeterHost } from './cgroup-meter.js';
import { CgroupTree, type Folder, type PlacedFolder, processesIn } from './cgroup-tree.js';
import type { PathRules } from './place.js';

/** An allocation's or a task's cgroup, as of the latest sample. */
export interface Cgroup {
  readonly folder: PlacedFolder;
  readonly usage: CgroupUsage;
  /** Its own. A cpuset of all the host's CPUs is kept, as it can be a reservation. */
  readonly settings: CgroupSettings;
  /** The tightest of its own and those above it. */
  readonly limits: Resources;
  readonly meter: Readonly<Pick<CgroupMeter, 'summingProcesses' | 'hasImpossibleMemory'>>;
  pids(): number[];
  /** Whether it is frozen, or a signal has stopped one of its first processes. */
  isStopped(): boolean;
}

interface Tracked extends Cgroup {
  meter: CgroupMeter;
  usage: CgroupUsage;
  settings: CgroupSettings;
  limits: Resources;
  /** For how many samples in a row it has been in use. */
  age: number;
}

/** Limits are read at a cgroup's first two samples. Then all are read together, at one sample in this many. */
const SETTINGS_EVERY = 30;
/** The event loop gets a turn after this many cgroups, as v1's memory.stat can be slow. */
const BATCH = 64;
/** Beyond this, or half the process's allowance, files are opened for each read. */
const MAX_HELD_DESCRIPTORS = 8192;
const MAX_PROCESSES_CHECKED = 16;
/** For a host whose own total is unknown. */
const MAX_MEMORY_BYTES = 2 ** 56;

const lower = (a: number | undefined, b: number | undefined): number | undefined =>
  a === undefined ? b : Math.min(a, b ?? a);

/** The host's allocations' cgroups and their counters. */
export class Cgroups {
  readonly layout: CgroupLayout;
  readonly tree: CgroupTree;
  readonly files: KernelFiles;
  readonly cpuCount: number;
  readonly coreMhz: number | undefined;
  /** Why no tree was found on a host that has one. */
  private readonly unreachable: string | undefined;
  private readonly host: MeterHost;
  private readonly deviceMemory: DeviceMemoryNodes;
  private readonly tracked = new Map<PlacedFolder, Tracked>();
  private folders: readonly PlacedFolder[] = [];
  private occupied: Cgroup[] = [];
  private lastMs: number | undefined;
  private reads = 0;
  private closed = false;

  constructor(
    private readonly procRoot: string,
    sysRoot: string,
    rules: PathRules,
  ) {
    this.deviceMemory = new DeviceMemoryNodes(procRoot, sysRoot);
    const probe = new KernelFiles(0);
    this.layout = findCgroupLayout(probe, procRoot, sysRoot);
    if (Object.keys(this.layout).length === 0) {
      const missing = `the host has cgroups, but none are under ${sysRoot}`;
      this.unreachable = probe.takeFailure() ?? (hasSignOfCgroups(probe, procRoot, rules) ? missing : undefined);
    }
    const isLive = Object.values(this.layout).some(({ folder }) => isKernelFilesystem(folder));
    const allowance = Number(/^Max open files +(\d+)/m.exec(probe.read('/proc/self/limits') ?? '')?.[1] ?? 1024);
    this.files = new KernelFiles(isLive ? Math.min(allowance / 2, MAX_HELD_DESCRIPTORS) : 0);
    this.tree = new CgroupTree(this.layout, this.files, rules);
    const online = [...parseCpuTimes(probe.read(join(procRoot, 'stat')) ?? '').keys()];
    this.cpuCount = online.length || cpus().length;
    this.coreMhz = (readTotalMhz(procRoot, sysRoot, online) ?? NaN) / online.length || undefined;
    this.host = {
      layout: this.layout,
      files: this.files,
      procRoot,
      cpuCount: this.cpuCount,
      memory: { totalBytes: MAX_MEMORY_BYTES, deviceNodes: [] },
      isLive,
    };
  }

  /** All that the kernel counts. */
  get memoryBytes(): number {
    return this.host.memory.totalBytes;
  }

  /** Measures them all, and gives those in use, outer ones first. The same list while they and their limits stand. */
  async read(nowMs: number): Promise<readonly Cgroup[]> {
    if (this.unreachable !== undefined) throw new Error(this.unreachable);
    const isTurn = this.reads++ % SETTINGS_EVERY === 0;
    if (isTurn) await this.followHostMemory();
    const folders = this.tree.scan();
    const spanSeconds = (nowMs - (this.lastMs ?? nowMs)) / SECOND_MS;
    this.lastMs = nowMs;
    if (folders !== this.folders) this.forgetAllBut(new Set((this.folders = folders)));

    const settingsByPath = new Map<string, CgroupSettings>();
    const occupied: Cgroup[] = [];
    let changed = false;
    let count = 0;
    for (const folder of folders) {
      if (++count % BATCH === 0) await setImmediate();
      if (this.closed) return [];
      const cgroup = this.tracked.get(folder) ?? this.track(folder);
      if (isTurn) cgroup.meter.lookAgain();
      cgroup.meter.read(spanSeconds);
      cgroup.usage = cgroup.meter.usage;
      if (cgroup.meter.vacant) {
        cgroup.age = 0;
        continue;
      }
      if (cgroup.age++ < 2 || isTurn) changed = this.updateSettings(cgroup, settingsByPath) || changed;
      changed ||= this.occupied[occupied.length] !== cgroup;
      occupied.push(cgroup);
    }
    return changed || occupied.length !== this.occupied.length ? (this.occupied = occupied) : this.occupied;
  }

  close(): void {
    this.closed = true;
    this.forgetAllBut(new Set());
  }

  private async followHostMemory(): Promise<void> {
    const files = new KernelFiles(0);
    const totalBytes = parseMeminfo(files.read(join(this.procRoot, 'meminfo'))).memoryTotalBytes ?? MAX_MEMORY_BYTES;
    this.host.memory = { totalBytes, deviceNodes: (await this.deviceMemory.at(totalBytes)) ?? [] };
  }

  private isStopped(folder: Folder): boolean {
    const files = new KernelFiles(0);
    const { freezer } = this.layout;
    const isFrozen = ({ path }: Folder): boolean =>
      freezer?.version === 1
        ? files.read(`${freezer.folder}${path}/freezer.state`)?.startsWith('FROZEN') === true
        : freezer !== undefined && files.read(`${freezer.folder}${path}/cgroup.freeze`)?.startsWith('1') === true;
    const pids = processesIn(files, folder)?.slice(0, MAX_PROCESSES_CHECKED) ?? [];
    return (
      [folder, ...folder.children.values()].some(isFrozen) ||
      pids.some((pid) => /^State:\s+T/m.test(files.read(`${this.procRoot}/${pid}/status`) ?? ''))
    );
  }

  private forgetAllBut(kept: Set<PlacedFolder>): void {
    for (const [folder, { meter }] of this.tracked) {
      if (kept.has(folder)) continue;
      meter.close();
      this.tracked.delete(folder);
    }
  }

  private track(folder: PlacedFolder): Tracked {
    const pids = (): number[] => processesIn(this.files, folder) ?? [];
    const meter = new CgroupMeter(folder, this.host);
    const cgroup = {
      folder,
      pids,
      isStopped: () => this.isStopped(folder),
      meter,
      usage: {},
      settings: {},
      limits: {},
      age: 0,
    };
    this.tracked.set(folder, cgroup);
    return cgroup;
  }

  /** True if they changed. */
  private updateSettings(cgroup: Tracked, settingsByPath: Map<string, CgroupSettings>): boolean {
    const settingsAt = (path: string): CgroupSettings => {
      const settings =
        settingsByPath.get(path) ??
        readSettings(this.layout, (controller, name) => {
          const hierarchy = this.layout[controller];
          return hierarchy && this.files.read(`${hierarchy.folder}${path}/${name}`, 'record');
        });
      settingsByPath.set(path, settings);
      return settings;
    };
    const limits: Resources = {};
    // The ceiling that all of a node's pods share is no pod's own.
    const shared = /kubepods(\.slice)?$|^$/;
    for (let path = cgroup.folder.path; !shared.test(path); path = path.slice(0, path.lastIndexOf('/'))) {
      const { quotaCores, cpusetCores = Infinity, memoryLimitBytes } = settingsAt(path);
      const pinnedCores = cpusetCores < this.cpuCount ? cpusetCores : undefined;
      limits.cpuCores = lower(limits.cpuCores, lower(quotaCores, pinnedCores));
      limits.memoryBytes = lower(limits.memoryBytes, memoryLimitBytes);
    }
    const settings = settingsAt(cgroup.folder.path);
    if (JSON.stringify([settings, limits]) === JSON.stringify([cgroup.settings, cgroup.limits])) return false;
    cgroup.settings = settings;
    cgroup.limits = limits;
    return true;
  }
}
