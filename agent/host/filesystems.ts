import type { StatsFs } from 'node:fs';
import { errnoOf, messageOf } from '../../common/errors.js';
import { settlesWithin } from '../../common/wait.js';
import type { FilesystemSample } from '../../proto/generated/poolstat/v1/report.js';
import { isAbsence } from './kernel-files.js';
import type { Mount } from './mounts.js';

type Statfs = (
  mountpoint: string,
) => Promise<Pick<StatsFs, 'bsize' | 'blocks' | 'bfree' | 'bavail' | 'files' | 'ffree'>>;

/** Images, which are always full, and shared filesystems, which can hang and are not this host's. */
const SKIPPED_TYPE =
  /^(squashfs|erofs|iso9660|udf|cramfs|autofs|tmpfs|devtmpfs|overlay|gpfs|gfs2|ocfs2|lustre|fuse(\..*)?)$/;
const CONTAINER_STORAGE =
  /^\/(proc|sys|dev|snap|var\/lib\/(docker|containerd|containers\/storage|kubelet\/(pods|plugins))|run\/(containerd|docker|k3s))\//;
const MAX_FILESYSTEMS = 64;
const STUCK_MS = 2000;
/** A stuck call holds one of Node's four file threads, and the spool needs some. */
const MAX_STUCK = 2;

/** Each local filesystem once, at its plainest mountpoint. */
export function localFilesystems(mounts: readonly Mount[]): Mount[] {
  const local = mounts
    .filter(({ source, type }) => (/^\/[^/]/.test(source) || /^(zfs|ubifs)$/.test(type)) && !SKIPPED_TYPE.test(type))
    .filter(
      ({ mountpoint, source, type }) =>
        !CONTAINER_STORAGE.test(mountpoint) && !(type === 'zfs' && source.includes('@')),
    )
    .sort((a, b) => rankOf(a) - rankOf(b) || a.mountpoint.length - b.mountpoint.length);
  const bySource = new Map<string, Mount>();
  for (const mount of local) if (!bySource.has(mount.source)) bySource.set(mount.source, mount);
  return [...bySource.values()];
}

/** A ZFS pool is one filesystem, however many datasets it has. */
function deviceOf({ type, source }: Mount): string {
  return type === 'zfs' ? source.split('/')[0]! : source;
}

function rankOf({ mountpoint, root }: Mount): number {
  return mountpoint === '/' ? 0 : root === '/' ? 1 : 2;
}

/** Each ZFS dataset reports its own use and the whole pool's free space. */
function mergeZfsPools(measured: [Mount, FilesystemSample][]): FilesystemSample[] {
  const merged = new Map<string, FilesystemSample>();
  for (const [mount, sample] of measured) {
    const device = deviceOf(mount);
    const pool = merged.get(device);
    if (!pool) merged.set(device, { ...sample, device });
    else if (pool.usedBytes === undefined || sample.usedBytes === undefined) {
      merged.set(device, { device, mountpoint: pool.mountpoint });
    } else {
      pool.usedBytes += sample.usedBytes;
      pool.availableBytes = Math.max(pool.availableBytes!, sample.availableBytes!);
      pool.sizeBytes = pool.usedBytes + pool.availableBytes;
    }
  }
  return [...merged.values()];
}

/** Measures filesystems in the background, one at a time. One that hangs is skipped until its call returns. */
export class Filesystems {
  samples: FilesystemSample[] = [];
  failures: string[] = ['its filesystems have not been measured yet'];
  private readonly stuck = new Set<string>();
  private round: Promise<void> | undefined;

  constructor(
    private readonly statfs: Statfs,
    private readonly stuckMs: number = STUCK_MS,
  ) {}

  /** Joins the round in progress, if there is one. */
  refresh(mounts: readonly Mount[]): Promise<void> {
    return (this.round ??= this.measureAll(mounts).finally(() => (this.round = undefined)));
  }

  private async measureAll(mounts: readonly Mount[]): Promise<void> {
    const measured: [Mount, FilesystemSample][] = [];
    const failures: string[] = [];
    const devices = [...new Set(mounts.map(deviceOf))];
    const listed = new Set(devices.slice(0, MAX_FILESYSTEMS));
    if (devices.length > listed.size) {
      failures.push(`only ${listed.size} of its ${devices.length} filesystems are reported, so disk totals are short`);
    }
    for (const mount of mounts.filter((one) => listed.has(deviceOf(one)))) {
      const unknown = { device: mount.source, mountpoint: mount.mountpoint };
      try {
        measured.push([mount, { ...unknown, ...(await this.measure(mount.mountpoint)) }]);
      } catch (error) {
        if (isAbsence(error)) continue;
        measured.push([mount, unknown]);
        // Other users' private mounts are normal.
        if (errnoOf(error) !== 'EACCES') failures.push(`cannot measure ${mount.mountpoint}: ${messageOf(error)}`);
      }
    }
    this.samples = mergeZfsPools(measured);
    this.failures = failures;
  }

  private async measure(mountpoint: string): Promise<Partial<FilesystemSample>> {
    if (this.stuck.has(mountpoint)) throw new Error('it does not answer');
    if (this.stuck.size >= MAX_STUCK) throw new Error('too many other filesystems do not answer');
    this.stuck.add(mountpoint);
    const call = this.statfs(mountpoint).finally(() => this.stuck.delete(mountpoint));
    if (!(await settlesWithin(call, this.stuckMs))) throw new Error('it does not answer');
    const { bsize, blocks, bfree, bavail, files, ffree } = await call;
    return {
      sizeBytes: blocks * bsize,
      usedBytes: Math.max(0, blocks - bfree) * bsize,
      availableBytes: Math.min(bavail, blocks) * bsize,
      inodesUsedPercent: files > 0 && ffree <= files ? (100 * (files - ffree)) / files : undefined,
    };
  }
}
