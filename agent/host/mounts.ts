import { join } from 'node:path';
import { decodeUtf8, type KernelFiles } from './kernel-files.js';

export interface Mount {
  /** The folder of the filesystem that is mounted: not "/" for a bind mount or a subvolume. */
  root: string;
  mountpoint: string;
  type: string;
  source: string;
  /** The filesystem's options, which all its mounts share. */
  options: string[];
  ownOptions: string[];
}

function unescape(field: string): string {
  if (!/[\\\x80-\xff]/.test(field)) return field;
  return decodeUtf8(field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8))));
}

/**
 * Reads mountinfo ("ID PARENT DEV ROOT POINT OPTIONS [TAGS] - TYPE SOURCE OPTIONS") or the older
 * /proc/mounts ("SOURCE POINT TYPE OPTIONS 0 0"). Of mounts on one point, only the last can be reached.
 */
export function parseMounts(text: string): Mount[] {
  const mounts = new Map<string, Mount>();
  for (const line of text.split('\n')) {
    const fields = line.split(' ');
    const dash = fields.indexOf('-', 6);
    const [root, mountpoint, type, source, options = ''] =
      dash < 0 ? ['/', fields[1], fields[2], fields[0], fields[3]] : [fields[3], fields[4], ...fields.slice(dash + 1)];
    if (root === undefined || !mountpoint?.startsWith('/') || type === undefined || source === undefined) continue;
    mounts.set(mountpoint, {
      root,
      mountpoint: unescape(mountpoint),
      type,
      source: unescape(source),
      options: options.split(','),
      ownOptions: (dash < 0 ? options : fields[5]!).split(','),
    });
  }
  return [...mounts.values()];
}

/** The host's mounts. Where its /proc is mounted into a container, those are process 1's and not ours. */
export function readMounts(files: KernelFiles, procRoot: string): Mount[] {
  const names = [...(procRoot === '/proc' ? [] : ['1/mountinfo']), 'self/mountinfo', 'mounts'];
  for (const name of names) {
    const text = files.read(join(procRoot, name));
    if (text !== undefined) return parseMounts(text);
  }
  return [];
}
