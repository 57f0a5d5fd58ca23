import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { errnoOf, messageOf } from '../../../common/errors.js';
import type { ToolFailure } from '../device.js';

// Huawei's driver gives each chip to the first mount namespace that opens it, until that namespace ends, and Huawei's
// tools open every chip. Only the host's namespace and a fully privileged root are exempt. The rule is uda_cur_is_admin
// in the driver's uda_access.c.

/** Capabilities 0 to 37. */
const ALL_CAPABILITIES = (1n << 38n) - 1n;
const SYS_ADMIN = 1n << 21n;
/** The kernel gives its first PID namespace this number. */
const HOST_PID_NAMESPACE = 'pid:[4026531836]';

export type Position =
  | { kind: 'exempt' }
  | { kind: 'claiming'; why: string }
  /** With root's powers in a PID namespace, as under WSL or LXC: its process 1 may or may not be in the host's mounts. */
  | { kind: 'nested'; why: string };

/** Where a process stands under the driver's rule. It takes no privilege. What cannot be told counts as claiming. */
export function positionOf(procRoot: string, pid: number | 'self'): Position {
  const folder = join(procRoot, String(pid));
  try {
    const status = readIfThere(join(folder, 'status')) ?? '';
    const mounts = readFileSync(join(folder, 'mountinfo'), 'utf8');
    if (isPrivilegedRoot(status, readIfThere(join(folder, 'uid_map')), mounts)) return { kind: 'exempt' };
    // A mount's id belongs to one namespace.
    const [ownId] = mountIds(mounts);
    if (!mountIds(readFileSync(join(procRoot, '1/mountinfo'), 'utf8')).some((id) => id === ownId)) {
      return { kind: 'claiming', why: 'it has a mount namespace of its own and is not fully privileged' };
    }
    // Only a process's own link can be read without privilege. Another process is judged from where we are.
    if (isInHostPidNamespace(procRoot)) return { kind: 'exempt' };
    const why = 'it is in a container that is not fully privileged';
    return { kind: capabilities(status, 'CapBnd') & SYS_ADMIN ? 'nested' : 'claiming', why };
  } catch (error) {
    return { kind: 'claiming', why: `its mount namespace cannot be compared with the host's (${messageOf(error)})` };
  }
}

export const CLAIM_REMEDY =
  'run poolstat-agent install again and take any Protect*, Private* and *Paths lines out of your own unit files, or make its container privileged; if the chips were given to the agent on purpose, set --claim-ascend-chips';

/** The `refusal` of every tool of Huawei's. */
export function claimGuard(procRoot: string, devRoot: string): () => ToolFailure | undefined {
  let isExempt = false;
  return () => {
    if (isExempt) return undefined;
    // A saved or made-up /proc does not show this process. Then only real chips are at stake.
    const showsUs = ['self/status', '1/mountinfo'].some((name) => existsSync(join(procRoot, name)));
    if (!showsUs && !mayHaveChips('/dev')) return undefined;
    const position = positionOf(showsUs ? procRoot : '/proc', 'self');
    isExempt = position.kind === 'exempt';
    if (position.kind === 'exempt') return undefined;
    if (position.kind === 'nested' && !mayHaveChips('/dev') && !mayHaveChips(devRoot)) return undefined;
    return {
      kind: 'would-claim-chips',
      severity: 'warning',
      message: `the agent runs none of Huawei's tools, which could lock other containers out of the Ascend chips: ${position.why}`,
      remedy: CLAIM_REMEDY,
    };
  };
}

function isPrivilegedRoot(status: string, uidMap: string | undefined, mounts: string): boolean {
  // The tool is a child, and gets no more than the bounding set.
  const inherited = capabilities(status, 'CapEff') & capabilities(status, 'CapBnd');
  // Capabilities in a user namespace, as a rootless container has them, count for nothing.
  const isHostUser = uidMap === undefined || /^\s*0\s+0\s+4294967295\s*$/.test(uidMap);
  const memoryCgroup = mounts.split('\n').findLast((line) => line.split(' ')[4] === '/sys/fs/cgroup/memory');
  const isReadOnly = / ro[, ]/.test(`${memoryCgroup} `);
  return (
    /^Uid:\s+0\s/m.test(status) && isHostUser && (inherited & ALL_CAPABILITIES) === ALL_CAPABILITIES && !isReadOnly
  );
}

function capabilities(status: string, set: string): bigint {
  return BigInt(`0x${new RegExp(`^${set}:\\s+([\\da-f]+)`, 'm').exec(status)?.[1] ?? 0}`);
}

function mountIds(mountinfo: string): string[] {
  return mountinfo.match(/^\d+/gm) ?? [];
}

function isInHostPidNamespace(procRoot: string): boolean {
  try {
    return readlinkSync(join(procRoot, 'self/ns/pid')) === HOST_PID_NAMESPACE;
  } catch (error) {
    // A kernel without PID namespaces has no such link.
    if (errnoOf(error) === 'ENOENT') return true;
    throw error;
  }
}

function mayHaveChips(folder: string): boolean {
  try {
    return readdirSync(folder).some((name) => name.includes('davinci'));
  } catch (error) {
    return errnoOf(error) !== 'ENOENT';
  }
}

function readIfThere(path: string): string | undefined {
  return existsSync(path) ? readFileSync(path, 'utf8') : undefined;
}
