import { close, constants, fstatSync, open, read, readlinkSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { formatBytes, MIB } from '../../common/units.js';
import { isAbsence } from '../host/kernel-files.js';

const MAX_BYTES = 8 * MIB;
const CHUNK_BYTES = 16_384;
/** The kernel's own limit. */
const MAX_LINKS = 40;

// These cost about half as much as a FileHandle's. Neither may be synchronous, as a runtime's disk can hang.
const [openFile, readChunk] = [promisify(open), promisify(read)];

function linkTarget(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch {
    // It is no link, or whoever opens the path will meet the same error.
    return undefined;
  }
}

/**
 * Where we find a path of the host. Links are followed as the host would follow them: left to the kernel, an absolute
 * one would lead into our own container.
 */
export function hostPath(hostRoot: string, ...parts: string[]): string {
  if (hostRoot === '/') return join('/', ...parts);
  const ahead = parts.flatMap((part) => part.split('/'));
  let reached = '/';
  for (let links = 0; ahead.length > 0;) {
    const next = join(reached, ahead.shift()!);
    const target = next === '/' ? undefined : linkTarget(join(hostRoot, next));
    if (target === undefined) {
      reached = next;
      continue;
    }
    if (++links > MAX_LINKS) throw new Error(`${join(hostRoot, ...parts)} leads through too many links`);
    if (isAbsolute(target)) reached = '/';
    ahead.unshift(...target.split('/'));
  }
  return join(hostRoot, reached);
}

/** Reads a file that a workload's owner may control, and so may be a pipe or endless. Undefined if it is absent. */
export async function readHostFile(path: string, maxBytes: number = MAX_BYTES): Promise<string | undefined> {
  let file: number | undefined;
  try {
    file = await openFile(path, constants.O_RDONLY | constants.O_NONBLOCK);
    // Opening it has just brought this into the kernel's memory.
    const stats = fstatSync(file);
    if (!stats.isFile()) return undefined;
    if (stats.size > maxBytes) throw new Error(`${path} is larger than ${formatBytes(maxBytes)}`);
    // The kernel's files have no size, and are read until they end.
    const chunks: Buffer[] = [];
    for (let left = stats.size || maxBytes; left > 0;) {
      const buffer = Buffer.allocUnsafe(stats.size ? left : CHUNK_BYTES);
      const { bytesRead } = await readChunk(file, buffer, 0, buffer.length, null);
      if (bytesRead === 0) break;
      if (bytesRead === stats.size) return buffer.toString();
      chunks.push(buffer.subarray(0, bytesRead));
      left -= bytesRead;
    }
    return Buffer.concat(chunks).toString();
  } catch (error) {
    if (isAbsence(error)) return undefined;
    throw error;
  } finally {
    if (file !== undefined) close(file, () => undefined);
  }
}

export async function readHostJson<T>(path: string, maxBytes?: number): Promise<T | undefined> {
  const text = await readHostFile(path, maxBytes);
  try {
    return text === undefined ? undefined : ((JSON.parse(text) as T | null) ?? undefined);
  } catch {
    // The parser's own message quotes the file, which may hold secrets.
    throw new Error(`${path} is not JSON`);
  }
}

/** Only the named variables of a process, as the rest holds secrets. Its workload can forge any of them. */
export async function readVariables(procRoot: string, pid: number, names: RegExp): Promise<Map<string, string>> {
  const text = await readHostFile(`${procRoot}/${pid}/environ`).catch(() => undefined);
  const variables = new Map<string, string>();
  for (const entry of text?.split('\0') ?? []) {
    const name = entry.slice(0, entry.indexOf('='));
    // A copy, as a slice would keep the whole environment in memory.
    if (names.test(name)) variables.set(name, Buffer.from(entry.slice(name.length + 1)).toString());
  }
  return variables;
}
