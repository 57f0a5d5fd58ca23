import { constants } from 'node:fs';
import { copyFile, type FileHandle, open, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoOf, messageOf, PoolstatError } from '../../common/errors.js';
import type { Logger } from '../../common/log.js';
import { KIB } from '../../common/units.js';

/** In the private Redis's folder. Redis 7 and later and Valkey use the same names. */
export const MANIFEST_PATH = 'appendonlydir/appendonly.aof.manifest';
/** Only the latest repair's copy is kept. */
const COPY_NAME = 'before-repair.aof';
const READ_BYTES = 64 * KIB;

/** The file that Redis appends to: the last of type "i" among lines such as "file NAME seq 2 type i". */
function newestPartIn(manifest: string): string | undefined {
  return [...manifest.matchAll(/^file (\S+) .*\btype i\b/gm)].at(-1)?.[1];
}

/**
 * A power cut can leave zeros in place of the last writes, and a sound file ends with a newline. This cuts those zeros
 * and nothing else. Redis then drops the command that they cut short, and still refuses damage anywhere before it.
 * It must come before Redis starts, which would load a value that the zeros began in without noticing.
 */
export async function cutZeroTail(folder: string, log: Logger): Promise<void> {
  // Redis itself reports a file that is missing or unreadable.
  const name = newestPartIn(await readFile(join(folder, MANIFEST_PATH), 'utf8').catch(() => ''));
  if (name === undefined) return;
  const path = join(folder, MANIFEST_PATH, '..', name);
  const file = await open(path, 'r+').catch(() => undefined);
  if (!file) return;
  try {
    const { size } = await file.stat();
    const keptBytes = await endOfData(file, size);
    if (keptBytes === size) return;
    const copy = join(folder, COPY_NAME);
    await keepCopy(path, copy);
    await file.truncate(keptBytes);
    await file.sync();
    log.warn("cut the zeros that a power cut left at the end of Redis's file; agents will send what is missing", {
      file: path,
      cutBytes: size - keptBytes,
      copy,
    });
  } finally {
    await file.close();
  }
}

/** The position after the last byte that is not zero. */
async function endOfData(file: FileHandle, size: number): Promise<number> {
  const buffer = Buffer.alloc(READ_BYTES);
  for (let end = size; end > 0; end -= READ_BYTES) {
    const start = Math.max(0, end - READ_BYTES);
    const { bytesRead } = await file.read(buffer, 0, end - start, start);
    const last = buffer.subarray(0, bytesRead).findLastIndex((byte) => byte !== 0);
    if (last >= 0) return start + last + 1;
  }
  return 0;
}

async function keepCopy(path: string, copy: string): Promise<void> {
  try {
    await copyFile(path, copy, constants.COPYFILE_FICLONE);
    const file = await open(copy, 'r+');
    await file.sync().finally(() => file.close());
  } catch (error) {
    throw new PoolstatError(
      'precondition',
      `${path} ends in zeros, and no copy can be kept before they are cut (${errnoOf(error) ?? messageOf(error)}); make room for ${copy} and start again`,
    );
  }
}
