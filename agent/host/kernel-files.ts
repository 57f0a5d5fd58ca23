import { closeSync, existsSync, openSync, readdirSync, readvSync, statfsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { errnoOf, messageOf } from '../../common/errors.js';

/** The kernel lacks the file, or its cgroup or process has just ended. */
const ABSENT = new Set(['ENOENT', 'ENODEV', 'ESRCH', 'ENOTDIR', 'EOPNOTSUPP', 'ENOTSUP']);
const MAX_FILE_BYTES = 16 * 2 ** 20;
/** statfs types of proc, cgroup, cgroup2 and sysfs. */
const KERNEL_FILESYSTEMS = new Set([0x9fa0, 0x27e0eb, 0x63677270, 0x62656572]);

const buffer = Buffer.allocUnsafeSlow(64 * 1024);
/** For `readvSync`, which spends less on checking its arguments than `readSync`. */
const buffers = [buffer];

export function isAbsence(error: unknown): boolean {
  return ABSENT.has(errnoOf(error) ?? '');
}

export function describeReadFailure(path: string, error: unknown): string {
  return `cannot read ${path}: ${errnoOf(error) ?? messageOf(error)}`;
}

/** False for a copy of such a tree, in which a file can be replaced under an open descriptor. */
export function isKernelFilesystem(path: string): boolean {
  try {
    return KERNEL_FILESYSTEMS.has(statfsSync(path).type);
  } catch {
    return false;
  }
}

/** Where the files of the host whose /proc or /sys is mounted at `root` are. */
export function hostRootOf(root: string): string {
  if (root !== '/proc' && existsSync(join(root, '1/root/etc'))) return join(root, '1/root');
  return /^(proc|sys)$/.test(basename(root)) ? dirname(root) : root;
}

/** Where the host's /etc, /run and /var are: as given, or else beside its /proc or /sys. */
export function findHostRoot(
  { procRoot, sysRoot }: { procRoot: string; sysRoot: string },
  given: string | undefined,
): string {
  return given ?? hostRootOf(procRoot === '/proc' ? sysRoot : procRoot);
}

/** The kernel reports no size. It gives a `record` whole, in a single read, and a `table` a page or so at a time. */
type Form = 'record' | 'table';

function readOpen(descriptor: number, form: Form): string {
  if (form === 'record') return buffer.toString('latin1', 0, readvSync(descriptor, buffers, 0));
  let text = '';
  while (text.length < MAX_FILE_BYTES) {
    const length = readvSync(descriptor, buffers, text.length);
    if (length === 0) break;
    text += buffer.toString('latin1', 0, length);
  }
  return text;
}

/** Reads the kernel's files through one buffer. Absence is quiet, and any other failure is kept for `takeFailure`. */
export class KernelFiles {
  private held = 0;
  private failure: string | undefined;
  /** Rises with each failure, so that a caller can tell an absent file from an unreadable one. */
  failureCount = 0;

  constructor(private readonly maxHeld: number) {}

  /** One character a byte: see `decodeUtf8`. */
  read(path: string, form: Form = 'table'): string | undefined {
    const descriptor = this.open(path);
    if (descriptor === undefined) return undefined;
    try {
      return readOpen(descriptor, form);
    } catch (error) {
      return this.fail(path, error);
    } finally {
      closeSync(descriptor);
    }
  }

  list(folder: string): string[] {
    try {
      return readdirSync(folder);
    } catch (error) {
      return this.fail(folder, error) ?? [];
    }
  }

  /** For a file that is read at every sample. */
  hold(path: string, form: Form): HeldFile {
    let descriptor: number | undefined;
    let absent = false;
    const close = (): void => {
      if (descriptor === undefined) return;
      closeSync(descriptor);
      descriptor = undefined;
      this.held--;
    };
    const read = (): string | undefined => {
      if (descriptor === undefined) {
        if (absent) return undefined;
        if (this.held >= this.maxHeld) return this.read(path, form);
        const failuresBefore = this.failureCount;
        descriptor = this.open(path);
        absent = descriptor === undefined && this.failureCount === failuresBefore;
        if (descriptor === undefined) return undefined;
        this.held++;
      }
      try {
        return readOpen(descriptor, form);
      } catch (error) {
        close();
        return this.fail(path, error);
      }
    };
    return { read, close, lookAgain: () => void (absent = false) };
  }

  fail(path: string, error: unknown): undefined {
    if (isAbsence(error)) return undefined;
    this.failure = describeReadFailure(path, error);
    this.failureCount++;
    return undefined;
  }

  /** The latest failure since the last call. */
  takeFailure(): string | undefined {
    const { failure } = this;
    this.failure = undefined;
    return failure;
  }

  private open(path: string): number | undefined {
    try {
      return openSync(path, 'r');
    } catch (error) {
      return this.fail(path, error);
    }
  }
}

export interface HeldFile {
  read(): string | undefined;
  /** A failed open is costly, so a file that was absent is tried again only after this. */
  lookAgain(): void;
  close(): void;
}

export function decodeUtf8(text: string): string {
  return Buffer.from(text, 'latin1').toString();
}

/** A count, or undefined for anything else ("max", "-1", nothing). */
export function parseCount(text: string | undefined): number | undefined {
  const count = text === undefined ? NaN : parseFloat(text);
  return count >= 0 && count < Infinity ? count : undefined;
}

/** The count on the line that begins with `key`, which ends in its separator: "anon " or "MemFree:". */
export function countAfter(text: string | undefined, key: string): number | undefined {
  if (text === undefined) return undefined;
  let at = text.indexOf(key);
  while (at > 0 && text[at - 1] !== '\n') at = text.indexOf(key, at + 1);
  if (at < 0) return undefined;
  const end = text.indexOf('\n', at);
  return parseCount(text.slice(at + key.length, end < 0 ? undefined : end));
}

/** The numbers of a list such as "0-3,8". */
export function parseRanges(text: string): number[] {
  return text.split(',').flatMap((range) => {
    const [, first, last = first] = /^\s*(\d{1,5})(?:-(\d{1,5}))?\s*$/.exec(range) ?? [];
    if (first === undefined) return [];
    return Array.from({ length: Number(last) - Number(first) + 1 }, (_, offset) => Number(first) + offset);
  });
}
