import { statSync } from 'node:fs';
import type { CgroupUsage } from '../../proto/generated/poolstat/v1/report.js';
import { type HeldFile, isAbsence, type KernelFiles } from '../host/kernel-files.js';
import { parseProcessTimes, TICK_SECONDS } from '../host/process-stat.js';
import { activityFiles, type CpuTotals, readCpu, type ReadCgroupFile, readMemory } from './cgroup-files.js';
import type { CgroupLayout } from './cgroup-layout.js';
import { mendMemory, workingSetOn } from './cgroup-memory.js';
import { type Folder, processesIn } from './cgroup-tree.js';

export interface MeterHost {
  layout: CgroupLayout;
  files: KernelFiles;
  procRoot: string;
  cpuCount: number;
  /** All that the kernel counts, and the NUMA nodes of it that are devices' memory. */
  memory: { totalBytes: number; deviceNodes: number[] };
  /** False for a copied tree, whose process lists mean nothing. */
  isLive: boolean;
}

const ZERO: CpuTotals = { total: 0, user: 0, system: 0 };
/** The kernel brings a running task's time up to date only now and then. */
const CPU_SLACK = 1.1;
const MAX_SUMMED_PROCESSES = 512;

/** A folder that we may not look at is not gone. */
function isGone(location: string): boolean {
  try {
    return statSync(location, { throwIfNoEntry: false }) === undefined;
  } catch (error) {
    return isAbsence(error);
  }
}

/** Measures one cgroup, from sample to sample. */
export class CgroupMeter {
  usage: CgroupUsage = {};
  /** It has ended, or it has no process and used no CPU in the span. */
  vacant = false;
  /** It has no CPU counter, so its CPU is the sum over its processes. */
  summingProcesses = false;
  /** Its memory is unknown because the kernel's figures cannot be true. */
  hasImpossibleMemory = false;
  private readonly held: Record<keyof CgroupLayout, Record<string, HeldFile | undefined>> = {
    memory: {},
    cpuacct: {},
    cpu: {},
    cpuset: {},
    freezer: {},
  };
  private readonly heldFiles: HeldFile[] = [];
  private last: CpuTotals | undefined;
  private cpuText: string | undefined;
  private memoryText: string | undefined;
  /** v1's cpu.stat while it has never counted a period: with no quota it cannot change. */
  private unthrottledText: string | undefined;
  private reads = 0;
  private knownOccupied = false;

  constructor(
    private readonly folder: Folder,
    private readonly host: MeterHost,
  ) {}

  read(spanSeconds: number): void {
    const { layout } = this.host;
    // A runtime makes a cgroup in one hierarchy after another, and enables its controllers later still.
    if (this.reads === 1 || this.reads === 2) this.lookAgain();
    const names = activityFiles(layout);
    const cpuText = this.readFile('cpuacct', names.cpu);
    const memoryText = this.readFile('memory', names.memory);
    const isStill = cpuText !== undefined && cpuText === this.cpuText && memoryText === this.memoryText;
    if (isStill && this.knownOccupied && this.usage.cpuCores === 0) return;
    this.cpuText = cpuText;
    this.memoryText = memoryText;

    const read: ReadCgroupFile = (controller, name) => {
      if (controller === 'cpuacct' && name === names.cpu) return cpuText;
      if (name === 'cpu.stat' && layout.cpu?.version === 1) return this.readThrottling(controller);
      return name === names.memory ? memoryText : this.readFile(controller, name);
    };
    const cpu = readCpu(layout, read);
    const usage = (this.usage = this.readMemory(read));
    usage.throttledPeriods = cpu.throttledPeriods;
    usage.throttledSeconds = cpu.throttledSeconds;
    if ((!cpu.totals || usage.memoryUsageBytes === undefined) && isGone(this.folder.location)) {
      this.vacant = true;
      return;
    }
    if (this.summingProcesses === Boolean(cpu.totals)) this.last = undefined;
    this.summingProcesses = !cpu.totals;
    this.takeRates(cpu.totals ?? this.sumProcesses(), spanSeconds);
    this.reads++;

    // A process cannot exit without using CPU, so an idle cgroup is looked into only once.
    if (usage.cpuCores || !this.host.isLive) this.vacant = this.knownOccupied = false;
    else if (!this.knownOccupied) {
      const { files } = this.host;
      const failuresBefore = files.failureCount;
      this.vacant = processesIn(files, this.folder)?.length === 0 && files.failureCount === failuresBefore;
      this.knownOccupied = !this.vacant;
    }
  }

  /** Forgets what was found absent or unthrottled, and that the cgroup had processes. */
  lookAgain(): void {
    this.knownOccupied = false;
    this.unthrottledText = undefined;
    for (const file of this.heldFiles) file.lookAgain();
  }

  close(): void {
    for (const file of this.heldFiles) file.close();
  }

  private readMemory(read: ReadCgroupFile): CgroupUsage {
    const { layout, memory } = this.host;
    const { usage, inactiveBytes } = readMemory(layout, read);
    this.hasImpossibleMemory = !mendMemory(usage, inactiveBytes, memory.totalBytes);
    if (usage.memoryWorkingSetBytes && memory.deviceNodes.length > 0 && layout.memory?.version === 2) {
      const onDevices = workingSetOn(memory.deviceNodes, read('memory', 'memory.numa_stat'));
      usage.memoryWorkingSetBytes = Math.max(0, usage.memoryWorkingSetBytes - onDevices);
    }
    return usage;
  }

  private readFile(controller: keyof CgroupLayout, name: string): string | undefined {
    return (this.held[controller][name] ??= this.hold(controller, name))?.read();
  }

  private hold(controller: keyof CgroupLayout, name: string): HeldFile | undefined {
    const hierarchy = this.host.layout[controller];
    const file = hierarchy && this.host.files.hold(`${hierarchy.folder}${this.folder.path}/${name}`, 'record');
    if (file) this.heldFiles.push(file);
    return file;
  }

  private readThrottling(controller: keyof CgroupLayout): string | undefined {
    const text = this.unthrottledText ?? this.readFile(controller, 'cpu.stat');
    if (this.host.isLive && text?.startsWith('nr_periods 0\n')) this.unthrottledText = text;
    return text;
  }

  private takeRates(now: CpuTotals | undefined, spanSeconds: number): void {
    // All the CPU of a cgroup made during the span belongs to the span, unless it is more than the span could hold.
    const fits = now !== undefined && now.total <= spanSeconds * this.host.cpuCount * CPU_SLACK;
    const before = this.folder.isNewborn && fits ? ZERO : this.last;
    this.last = now;
    if (!now || !before || now.total < before.total || spanSeconds <= 0) return;
    const rate = (from: number | undefined, to: number | undefined): number | undefined =>
      from === undefined || to === undefined ? undefined : Math.max(0, to - from) / spanSeconds;
    this.usage.cpuCores = rate(before.total, now.total);
    this.usage.cpuUserCores = rate(before.user, now.user);
    this.usage.cpuSystemCores = rate(before.system, now.system);
  }

  /**
   * For a cgroup with no CPU counter, as raw_exec's is where cpuacct is mounted apart.
   * A process's figures take in those of the children that it has reaped, so the sum survives their exit.
   */
  private sumProcesses(): CpuTotals | undefined {
    const { files, procRoot } = this.host;
    const pids = processesIn(files, this.folder);
    if (!pids || pids.length > MAX_SUMMED_PROCESSES) return undefined;
    let totals: { user: number; system: number } | undefined;
    for (const pid of pids) {
      const times = parseProcessTimes(files.read(`${procRoot}/${pid}/stat`) ?? '');
      if (!times) continue;
      totals ??= { user: 0, system: 0 };
      totals.user += times.user + times.childUser;
      totals.system += times.system + times.childSystem;
    }
    if (!totals) return undefined;
    const { user, system } = totals;
    return { total: (user + system) * TICK_SECONDS, user: user * TICK_SECONDS, system: system * TICK_SECONDS };
  }
}
