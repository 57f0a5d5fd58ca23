import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { GIB, KIB } from '../../common/units.js';
import { onCleanup, temporaryDir } from './cleanup.js';

/** A cgroup's steady load and its settings. Change any of them, and call `advance`. */
export interface FixtureCgroup {
  /** Three quarters of it is user time. */
  cpuCores?: number;
  /** Three quarters of it is RSS, and the rest inactive page cache. */
  memoryBytes?: number;
  cpuLimitCores?: number;
  memoryLimitBytes?: number;
  /** cpu.shares on v1, cpu.weight on v2. */
  cpuPriority?: number;
  cpuset?: string;
  /** CPU time used so far. */
  cpuSeconds?: number;
  throttledPeriods?: number;
  /** Each gets a /proc/PID/cgroup. */
  pids?: number[];
  /** On v1, the only hierarchies that have it. */
  only?: string[];
}

export interface FixtureOptions {
  version?: 1 | 2;
  cpus?: number;
  coreMhz?: number;
  memoryTotalBytes?: number;
  memoryUsedBytes?: number;
  /** How busy every CPU is, from 0 to 1. */
  busyShare?: number;
}

const V1_HIERARCHIES = ['memory', 'cpu,cpuacct', 'cpuset'];

/** The cgroup paths of each runtime, on v2. The agent reads them just as well in a v1 tree. */
export const cgroupPaths = {
  nomad: (allocation: string, task: string) => `/nomad.slice/share.slice/${allocation}.${task}.scope`,
  pod: (uid: string) =>
    `/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod${uid.replaceAll('-', '_')}.slice`,
  podContainer: (uid: string, id: string) => `${cgroupPaths.pod(uid)}/cri-containerd-${id}.scope`,
  slurm: (job: number) => `/system.slice/slurmstepd.scope/job_${job}`,
  docker: (id: string) => `/system.slice/docker-${id}.scope`,
  podman: (id: string) => `/machine.slice/libpod-${id}.scope`,
};

export const fixtureUuid = (number: number) => `${number.toString(16).padStart(8, '0')}-aaaa-4bbb-8ccc-dddddddddddd`;
export const fixtureContainerId = (number: number) => number.toString(16).padStart(8, '0').repeat(8);

/**
 * A made-up host for --proc-root and --sys-root (`args`). Its counters move by `advance`, or with the clock after
 * `run`. A cgroup's figures are its own as given: a parent's do not follow from its children's.
 */
export class FixtureHost {
  readonly root = temporaryDir();
  readonly procRoot = join(this.root, 'proc');
  readonly sysRoot = join(this.root, 'sys');
  readonly args = ['--proc-root', this.procRoot, '--sys-root', this.sysRoot];
  readonly options: Required<FixtureOptions>;
  /** The time that has been advanced. */
  elapsedMs = 0;
  private readonly cgroups = new Map<string, FixtureCgroup>();
  private busyTicks = 0;
  private idleTicks = 0;

  constructor(options: FixtureOptions = {}) {
    const usual = { cpus: 8, coreMhz: 2000, memoryTotalBytes: 64 * GIB, memoryUsedBytes: 16 * GIB, busyShare: 0.5 };
    this.options = { version: 2, ...usual, ...options };
    this.write('proc/cpuinfo', `processor\t: 0\ncpu MHz\t\t: ${this.options.coreMhz}.000\n`);
    this.write('proc/loadavg', '1.50 1.00 0.50 2/300 4000\n');
    this.write('proc/self/mountinfo', '20 1 8:1 / / rw - ext4 /dev/sda1 rw\n');
    if (this.options.version === 2) this.write('sys/fs/cgroup/cgroup.controllers', 'cpuset cpu memory\n');
    else for (const name of V1_HIERARCHIES) this.write(`sys/fs/cgroup/${name}/tasks`, '');
    this.advance(0);
  }

  /** Writes any file of the host, such as var/log/pods/…, so that a reader never sees half of it. */
  write(path: string, content: string): void {
    mkdirSync(dirname(join(this.root, path)), { recursive: true });
    writeFileSync(join(this.root, 'writing'), content);
    renameSync(join(this.root, 'writing'), join(this.root, path));
  }

  addCgroup(path: string, cgroup: FixtureCgroup = {}): FixtureCgroup {
    this.cgroups.set(path, cgroup);
    this.writeCgroup(path, cgroup);
    const lines = this.options.version === 2 ? [''] : V1_HIERARCHIES;
    const text = lines.map((name, at) => `${name ? at + 1 : 0}:${name}:${path}\n`).join('');
    for (const pid of cgroup.pids ?? []) this.write(`proc/${pid}/cgroup`, text);
    return cgroup;
  }

  /** Removes those below it too. Its processes stay, as if they had outlived it. */
  removeCgroup(path: string): void {
    for (const known of this.cgroups.keys()) if (`${known}/`.startsWith(`${path}/`)) this.cgroups.delete(known);
    for (const name of this.options.version === 2 ? [''] : V1_HIERARCHIES) {
      rmSync(join(this.sysRoot, 'fs/cgroup', name, path), { recursive: true, force: true });
    }
  }

  /** Gives a pod the names that the kubelet's log folders would. */
  namePod(uid: string, namespace: string, name: string, containers: Record<string, string> = {}): void {
    mkdirSync(join(this.root, 'var/log/pods', `${namespace}_${name}_${uid}`), { recursive: true });
    for (const [container, id] of Object.entries(containers)) {
      this.write(`var/log/containers/${name}_${namespace}_${container}-${id}.log`, '');
    }
  }

  /** Gives a container the files that Docker would. `hostConfig` may hold DeviceRequests. */
  nameContainer(id: string, name: string, labels: Record<string, string> = {}, hostConfig: object = {}): void {
    const folder = `var/lib/docker/containers/${id}`;
    this.write(`${folder}/hostconfig.json`, JSON.stringify(hostConfig));
    this.write(`${folder}/config.v2.json`, JSON.stringify({ Name: `/${name}`, Config: { Labels: labels } }));
  }

  /** Lists a GPU as NVIDIA's driver would. `index` is its place in nvidia-smi's order. */
  addKernelGpu(index: number, { model = 'NVIDIA H100 80GB HBM3' } = {}): void {
    const information = `Model: \t\t ${model}\nDevice Minor: \t ${index}\nGPU Excluded:\t No\n`;
    this.write(`proc/driver/nvidia/gpus/0000:${index + 1}0:00.0/information`, information);
  }

  /** Moves every counter on at its rate. Disks read 1 MiB and write 2 a second; the network takes in 3 and sends 4. */
  advance(seconds: number): void {
    const { cpus, busyShare, memoryTotalBytes, memoryUsedBytes } = this.options;
    this.elapsedMs += seconds * 1000;
    this.busyTicks += 100 * seconds * busyShare;
    this.idleTicks += 100 * seconds * (1 - busyShare);
    const ticks = (times: number) =>
      [0.75 * this.busyTicks, 0, 0.25 * this.busyTicks, this.idleTicks, 0, 0, 0, 0, 0, 0]
        .map((count) => Math.round(count * times))
        .join(' ');
    const cores = Array.from({ length: cpus }, (_, cpu) => `cpu${cpu} ${ticks(1)}\n`).join('');
    this.write('proc/stat', `cpu  ${ticks(cpus)}\n${cores}btime 1700000000\n`);
    const available = memoryTotalBytes - memoryUsedBytes;
    const memory = { MemTotal: memoryTotalBytes, MemFree: available / 2, MemAvailable: available, Buffers: 0 };
    const meminfo = Object.entries({ ...memory, Cached: available / 2, SwapTotal: 0, SwapFree: 0, SReclaimable: 0 });
    this.write('proc/meminfo', meminfo.map(([key, bytes]) => `${key}: ${Math.round(bytes / KIB)} kB\n`).join(''));
    const moved = (mebibytes: number, unit = 1) => Math.round((mebibytes * KIB * KIB * this.elapsedMs) / 1000 / unit);
    this.write('proc/diskstats', `   8       0 sda 1 0 ${moved(1, 512)} 0 1 0 ${moved(2, 512)} 0 0 0 0\n`);
    this.write('proc/net/dev', `Inter-|\n face |\n  eth0: ${moved(3)} 0 0 0 0 0 0 0 ${moved(4)} 0 0 0 0 0 0 0\n`);
    for (const [path, cgroup] of this.cgroups) {
      cgroup.cpuSeconds = (cgroup.cpuSeconds ?? 0) + (cgroup.cpuCores ?? 0) * seconds;
      this.writeCgroup(path, cgroup);
    }
  }

  /** Keeps the counters moving with the clock, until the returned function is called or the test file ends. */
  run(stepMs = 20): () => void {
    let lastMs = performance.now();
    const timer = setInterval(() => {
      const nowMs = performance.now();
      this.advance((nowMs - lastMs) / 1000);
      lastMs = nowMs;
    }, stepMs);
    onCleanup(() => clearInterval(timer));
    return () => clearInterval(timer);
  }

  private readonly written = new WeakMap<FixtureCgroup, Map<string, string>>();

  private writeCgroup(path: string, cgroup: FixtureCgroup): void {
    const files = this.options.version === 2 ? filesOnV2(cgroup) : filesOnV1(cgroup);
    const written = this.written.get(cgroup) ?? new Map();
    this.written.set(cgroup, written);
    for (const [name, content] of Object.entries(files)) {
      const file = join('sys/fs/cgroup', dirname(name), path, name.replace(/.*\//, ''));
      if (cgroup.only?.includes(dirname(name)) === false) continue;
      if (content === undefined || written.get(file) === `${content}\n`) continue;
      written.set(file, `${content}\n`);
      this.write(file, `${content}\n`);
    }
  }
}

type Files = Record<string, string | number | undefined>;

function filesOnV2({ cpuSeconds = 0, memoryBytes = 0, throttledPeriods = 0, ...set }: FixtureCgroup): Files {
  const micros = (share: number) => Math.round(cpuSeconds * 1e6 * share);
  return {
    'cpu.stat': `usage_usec ${micros(1)}\nuser_usec ${micros(0.75)}\nsystem_usec ${micros(0.25)}\nnr_throttled ${throttledPeriods}\nthrottled_usec ${throttledPeriods * 50_000}`,
    'cpu.max': `${set.cpuLimitCores ? set.cpuLimitCores * 100_000 : 'max'} 100000`,
    'cpu.weight': set.cpuPriority,
    'cpuset.cpus': set.cpuset,
    'memory.max': set.memoryLimitBytes ?? 'max',
    'memory.stat': `anon ${0.75 * memoryBytes}\nfile ${memoryBytes / 4}\nkernel 0\nfile_mapped 0\ninactive_file ${memoryBytes / 4}`,
    'memory.swap.current': 0,
    'memory.peak': memoryBytes,
    'memory.current': memoryBytes,
    'cgroup.procs': set.pids?.join('\n'),
  };
}

function filesOnV1({ cpuSeconds = 0, memoryBytes = 0, throttledPeriods = 0, ...set }: FixtureCgroup): Files {
  return {
    'cpu,cpuacct/cpuacct.usage': Math.round(cpuSeconds * 1e9),
    'cpu,cpuacct/cpuacct.stat': `user ${Math.round(cpuSeconds * 75)}\nsystem ${Math.round(cpuSeconds * 25)}`,
    'cpu,cpuacct/cpu.stat': `nr_periods 0\nnr_throttled ${throttledPeriods}\nthrottled_time ${throttledPeriods * 5e7}`,
    'cpu,cpuacct/cpu.cfs_quota_us': set.cpuLimitCores ? set.cpuLimitCores * 100_000 : -1,
    'cpu,cpuacct/cpu.cfs_period_us': 100_000,
    'cpu,cpuacct/cpu.shares': set.cpuPriority,
    'cpuset/cpuset.cpus': set.cpuset,
    'memory/memory.limit_in_bytes': set.memoryLimitBytes ?? '9223372036854771712',
    'memory/memory.stat': `cache 0\nrss 0\ntotal_cache ${memoryBytes / 4}\ntotal_rss ${0.75 * memoryBytes}\ntotal_mapped_file 0\ntotal_swap 0\ntotal_inactive_file ${memoryBytes / 4}`,
    'memory/memory.max_usage_in_bytes': memoryBytes,
    'memory/memory.usage_in_bytes': memoryBytes,
    'memory/cgroup.procs': set.pids?.join('\n'),
  };
}
