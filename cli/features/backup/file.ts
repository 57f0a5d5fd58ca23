import { createHash } from 'node:crypto';
import { rmSync, statSync } from 'node:fs';
import { type FileHandle, open, rename } from 'node:fs/promises';
import { dirname } from 'node:path';
import { errnoOf, PoolstatError } from '../../../common/errors.js';
import { MIB } from '../../../common/units.js';

/**
 * A backup file is: the magic line, the version, frames, a length of 0, then the SHA-256 of all that comes before.
 * A frame is a length and that many bytes. Numbers take four bytes and are big-endian.
 */
const MAGIC = Buffer.from('poolstat backup\n');
const FILE_FORMAT = 1;
const CHECKSUM_BYTES = 32;
const MAX_FRAME_BYTES = 64 * MIB;

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** The file appears under its name only once it is whole and on disk. Resolves with its size. */
export async function writeBackupFile(path: string, frames: AsyncIterable<Uint8Array>): Promise<number> {
  const partial = `${path}.${process.pid}.partial`;
  const discard = (): void => rmSync(partial, { force: true });
  let file: FileHandle | undefined;
  try {
    if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) {
      throw new PoolstatError('precondition', `${path} is there already, and is not a plain file`);
    }
    const output = (file = await open(partial, 'w', 0o600));
    process.once('exit', discard);
    const hash = createHash('sha256');
    const put = (...parts: Uint8Array[]): Promise<void> => {
      const bytes = Buffer.concat(parts);
      hash.update(bytes);
      return output.appendFile(bytes);
    };
    await put(MAGIC, uint32(FILE_FORMAT));
    for await (const frame of frames) await put(uint32(frame.length), frame);
    await put(uint32(0));
    await file.appendFile(hash.digest());
    await file.sync();
    await rename(partial, path);
    const folder = await open(dirname(path));
    await folder.sync().finally(() => folder.close());
    return (await file.stat()).size;
  } catch (error) {
    if (file) discard();
    throw explained(error, `cannot write ${path}`);
  } finally {
    process.off('exit', discard);
    await file?.close();
  }
}

/** The frames, each with how much of the file has been read. The checksum is verified after the last. */
export async function* readBackupFile(path: string): AsyncGenerator<{ frame: Buffer; fractionRead: number }> {
  const damaged = (how: string): PoolstatError =>
    new PoolstatError('precondition', `${path} is damaged (${how}); use another backup`);
  let file: FileHandle | undefined;
  try {
    const input = (file = await open(path));
    const { size } = await file.stat();
    const hash = createHash('sha256');
    let position = 0;
    const take = async (length: number): Promise<Buffer> => {
      if (length > MAX_FRAME_BYTES || position + length > size) throw damaged('it is cut short, or a length is wrong');
      const { buffer } = await input.read(Buffer.alloc(length), 0, length, position);
      position += length;
      hash.update(buffer);
      return buffer;
    };
    if (size < MAGIC.length || !MAGIC.equals(await take(MAGIC.length))) {
      throw new PoolstatError('precondition', `${path} is not a Poolstat backup`);
    }
    const format = (await take(4)).readUInt32BE();
    if (format > FILE_FORMAT) {
      throw new PoolstatError(
        'precondition',
        `${path} has format ${format}, and this command reads up to ${FILE_FORMAT}; upgrade Poolstat`,
      );
    }
    for (let length; (length = (await take(4)).readUInt32BE()) > 0;) {
      yield { frame: await take(length), fractionRead: position / size };
    }
    const checksum = hash.copy().digest();
    if (!checksum.equals(await take(CHECKSUM_BYTES))) throw damaged('its checksum is wrong');
    if (position < size) throw damaged('there is more after its end');
  } catch (error) {
    throw explained(error, `cannot read ${path}`);
  } finally {
    await file?.close();
  }
}

function explained(error: unknown, what: string): unknown {
  const errno = error instanceof PoolstatError ? undefined : errnoOf(error);
  return errno ? new PoolstatError('precondition', `${what} (${errno})`) : error;
}
