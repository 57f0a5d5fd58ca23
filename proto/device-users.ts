import type { AllocationFacts, DeviceProcess, DeviceSample } from './generated/poolstat/v1/report.js';

/** The processes on a device, by whether they are there to use it. The agent's checks and the bills both go by this. */
export interface DeviceUsers {
  tenants: readonly DeviceProcess[];
  /** Work may be going on under a pid that does not say whose it is: an MPS server's, or one that we cannot see. */
  hasUnnamedWork: boolean;
}

/** The kernel keeps this much of a process's name. */
const NAME_LENGTH = 15;
const kernelNames = (...names: string[]): Set<string> => new Set(names.map((name) => name.slice(0, NAME_LENGTH)));

/** They run their clients' work, which the tool may then show under their pid. */
const PROXIES = kernelNames('nvidia-cuda-mps-server', 'nvidia-cuda-mps-control');

const DAEMONS = kernelNames(
  ...['nv-hostengine', 'dcgm-exporter', 'nvidia-persistenced', 'nv-fabricmanager', 'nvidia-imex', 'nvidia-powerd'],
  ...['nvidia-gridd', 'nvidia-vgpu-mgr', 'nvidia-device-plugin', 'gpu-feature-discovery', 'mps-control-daemon'],
  ...['nvidia-smi', 'nvidia_gpu_exporter', 'nvtop', 'nvitop', 'gpustat', 'gpud', 'vGPUmonitor'],
  ...['npu-smi', 'npu-exporter', 'device-plugin', 'noded', 'hccn_tool'],
);

/** A name stays a number where the host's passwd file cannot be read. */
const SYSTEM_USERS = new Set(['root', '0', 'nvidia-persistenced', 'nvidia-dcgm']);

const SCHEDULERS = new Set(['nomad', 'kubernetes', 'slurm']);

/** Too little memory to run anything in. An MPS server takes about 30 MiB. */
const TRIFLE_BYTES = 128 * 2 ** 20;
/** Leaves room for a profiling monitor's own context. */
const DAEMON_BYTES = 2 ** 30;
const WORKING_PERCENT = 5;

/** A share of a device below this is as good as none. */
export const NEGLIGIBLE_FRACTION = 0.05;

/** A scheduler grants devices. A container engine only gives access to them. */
export function isScheduled({ runtime }: AllocationFacts): boolean {
  return SCHEDULERS.has(runtime);
}

export function isDaemonName(name: string): boolean {
  return DAEMONS.has(name) || PROXIES.has(name);
}

export function isSystemUser(user: string): boolean {
  return SYSTEM_USERS.has(user);
}

type FindAllocation = (id: string) => AllocationFacts | undefined;
type Guise = 'tenant' | 'display' | 'unseen' | 'daemon';

/**
 * `grantees` are the allocations that have reserved the device. Anyone can take a daemon's name, so a name only counts
 * while the process behaves like that daemon.
 */
export function usersOfDevice(
  device: DeviceSample,
  grantees: readonly AllocationFacts[],
  findAllocation: FindAllocation,
): DeviceUsers {
  if (device.processes.length === 0) return { tenants: device.processes, hasUnnamedWork: false };
  const guiseOf = (process: DeviceProcess): Guise => {
    const allocation = findAllocation(process.allocationId);
    if (allocation && grantees.includes(allocation)) return 'tenant';
    if (!allocation && process.graphicsOnly) return 'display';
    if (allocation?.infrastructure || isDaemonName(process.name)) return 'daemon';
    // It is in another PID namespace, or hidden from us. On a reserved device it is most likely the grantee's.
    const isUnseen = !(process.allocationId || process.formerAllocationId || process.user || process.name);
    return isUnseen && grantees.length > 0 ? 'unseen' : 'tenant';
  };
  const guises = device.processes.map(guiseOf);
  const plainTenants = device.processes.filter((_, at) => guises[at] === 'tenant');
  let hasUnnamedWork = guises.includes('unseen');
  if (!guises.includes('daemon')) return { tenants: plainTenants, hasUnnamedWork };

  const others = {
    exist: grantees.length + plainTenants.length > 0,
    names: [...grantees.map(({ owner }) => owner), ...plainTenants.map(({ user }) => user)],
  };
  const tenants = [...plainTenants];
  for (const process of device.processes.filter((_, at) => guises[at] === 'daemon')) {
    const verdict = judgeDaemon(process, findAllocation(process.allocationId), device, others);
    if (verdict === 'tenant') tenants.push(process);
    hasUnnamedWork ||= verdict === 'works-for-others';
  }
  return { tenants, hasUnnamedWork };
}

function judgeDaemon(
  { name, user, memoryBytes, utilizationPercent = 0, formerAllocationId }: DeviceProcess,
  allocation: AllocationFacts | undefined,
  device: DeviceSample,
  others: { exist: boolean; names: string[] },
): 'serves' | 'works-for-others' | 'tenant' {
  // A tenant can be root in its own container, but not on the host.
  const isOnHost = allocation ? allocation.runtime === 'systemd' : formerAllocationId === '';
  const isTrusted = allocation?.infrastructure || (isOnHost && isSystemUser(user));
  const heldBytes = memoryBytes ?? (isTrusted ? 0 : Infinity);
  const isSmall = heldBytes <= (isTrusted || isSystemUser(user) ? DAEMON_BYTES : TRIFLE_BYTES);
  if (isSmall && utilizationPercent < WORKING_PERCENT) {
    // Not every tool measures a process's work. Then a busy device with nobody else on it gives the process away.
    const isOnlySuspect = !others.exist && (device.utilizationPercent ?? 0) >= WORKING_PERCENT;
    return isOnlySuspect && !isTrusted ? 'tenant' : 'serves';
  }
  // An MPS server runs as the user of its clients.
  const isGenuine = isTrusted || heldBytes <= TRIFLE_BYTES || (isOnHost && user !== '' && others.names.includes(user));
  return PROXIES.has(name) && isGenuine && others.exist ? 'works-for-others' : 'tenant';
}

/**
 * The grantee for which a process outside its cgroup works: a container that a job started, or a shell in which
 * the job's owner has logged in.
 */
export function granteeBehind(
  process: DeviceProcess,
  allocation: AllocationFacts | undefined,
  grantees: readonly AllocationFacts[],
): AllocationFacts | undefined {
  if (allocation && (isScheduled(allocation) || grantees.includes(allocation))) return undefined;
  const owner = allocation ? allocation.owner : process.user;
  return owner === '' ? undefined : grantees.find((grantee) => grantee.owner === owner && isScheduled(grantee));
}
