import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { hostRootOf, isKernelFilesystem, type KernelFiles } from '../host/kernel-files.js';
import { readMounts } from '../host/mounts.js';
import { type PathRules, placesOfText } from './place.js';

export interface Hierarchy {
  folder: string;
  version: 1 | 2;
}

const CONTROLLERS = ['memory', 'cpuacct', 'cpu', 'cpuset', 'freezer'] as const;

/** The hierarchy of each controller. On a hybrid host they differ. */
export type CgroupLayout = Partial<Record<(typeof CONTROLLERS)[number], Hierarchy>>;

interface Candidate extends Hierarchy {
  controllers: string[];
}

function fromMounts(files: KernelFiles, procRoot: string, sysRoot: string): Candidate[] {
  const isUsual = (mountpoint: string): number => Number(mountpoint.startsWith('/sys/'));
  return readMounts(files, procRoot)
    .filter(({ type }) => type === 'cgroup' || type === 'cgroup2')
    .filter(({ mountpoint }) => isUsual(mountpoint) || sysRoot === '/sys')
    .sort((a, b) => isUsual(b.mountpoint) - isUsual(a.mountpoint) || a.mountpoint.length - b.mountpoint.length)
    .map(({ mountpoint, type, options }): Candidate => {
      const folder = isUsual(mountpoint) ? join(sysRoot, mountpoint.slice(5)) : join(hostRootOf(procRoot), mountpoint);
      return { folder, version: type === 'cgroup' ? 1 : 2, controllers: options };
    })
    .filter(({ folder }) => isKernelFilesystem(folder));
}

/** By the folders' usual names. */
function fromFolders(files: KernelFiles, root: string): Candidate[] {
  let names: string[];
  try {
    names = readdirSync(root);
  } catch (error) {
    return files.fail(root, error) ?? [];
  }
  if (names.length === 0) return [];
  const separate = names
    .map((name): Candidate => ({ folder: join(root, name), version: 1, controllers: name.split(',') }))
    .filter(({ controllers }) => CONTROLLERS.some((controller) => controllers.includes(controller)));
  if (separate.length === 0 || names.includes('cgroup.controllers')) {
    return [{ folder: root, version: 2, controllers: [] }];
  }
  const unified = join(root, 'unified');
  return existsSync(unified) ? [...separate, { folder: unified, version: 2, controllers: [] }] : separate;
}

/** Empty on a host without cgroups. */
export function findCgroupLayout(files: KernelFiles, procRoot: string, sysRoot: string): CgroupLayout {
  const mounted = fromMounts(files, procRoot, sysRoot);
  const candidates = mounted.length > 0 ? mounted : fromFolders(files, join(sysRoot, 'fs/cgroup'));
  const unified = candidates.find(({ version }) => version === 2);
  const layout: CgroupLayout = {};
  for (const controller of CONTROLLERS) {
    const found = candidates.find(({ version, controllers }) => version === 1 && controllers.includes(controller));
    const hierarchy = found ?? unified;
    if (hierarchy) layout[controller] = hierarchy;
  }
  return layout;
}

/** Whether the host has cgroups, by what /proc says, even if their tree cannot be reached. */
export function hasSignOfCgroups(files: KernelFiles, procRoot: string, rules: PathRules): boolean {
  if (readMounts(files, procRoot).some(({ type }) => type.startsWith('cgroup'))) return true;
  const pids = existsSync(procRoot) ? readdirSync(procRoot).filter((name) => /^\d+$/.test(name)) : [];
  return pids.some((pid) => placesOfText(files.read(join(procRoot, pid, 'cgroup')) ?? '', rules).length > 0);
}

export function describeLayout(layout: CgroupLayout): string {
  const versions = new Set(Object.values(layout).map(({ version }) => version));
  return versions.size > 1 ? 'hybrid cgroups' : `cgroup v${[...versions].join()}`;
}
