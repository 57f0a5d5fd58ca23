import { promisify } from 'node:util';
import { deflate, inflate } from 'node:zlib';
import { invalid, messageOf } from '../../../common/errors.js';
import { KIB, MIB } from '../../../common/units.js';
import { BackupChunk, type BackupEntry } from '../../../proto/generated/poolstat/v1/backup.js';
import { encode } from '../../../proto/rpc.js';

export const CHUNK_FORMAT = 1;

/** Small enough that writing one does not hold up Redis. */
const CHUNK_BYTES = 512 * KIB;
const MAX_INFLATED_BYTES = 64 * MIB;
const ITEM_OVERHEAD_BYTES = 8;

/** Gathers entries into chunks, joining the elements of a key. */
export class ChunkBuilder {
  private entries: BackupEntry[] = [];
  private bytes = 0;

  get isFull(): boolean {
    return this.bytes >= CHUNK_BYTES;
  }

  add(entry: BackupEntry): void {
    const last = this.entries.at(-1);
    if (entry.continued && last && entry.type !== 'stream') last.items.push(...entry.items);
    else {
      this.entries.push(entry);
      this.bytes += entry.key.length;
    }
    for (const item of entry.items) this.bytes += item.length + ITEM_OVERHEAD_BYTES;
  }

  /** Empty if nothing has been added. */
  async take(): Promise<Uint8Array> {
    const { entries } = this;
    [this.entries, this.bytes] = [[], 0];
    return entries.length === 0 ? new Uint8Array() : promisify(deflate)(encode(BackupChunk, { entries }), { level: 1 });
  }
}

export async function openChunk(chunk: Uint8Array): Promise<BackupEntry[]> {
  try {
    return BackupChunk.decode(await promisify(inflate)(chunk, { maxOutputLength: MAX_INFLATED_BYTES })).entries;
  } catch (error) {
    throw invalid(`a chunk of the backup is damaged (${messageOf(error)})`);
  }
}
