import type { BackupEntry } from '../../proto/generated/poolstat/v1/backup.js';
import { type BackupPart, backupParts } from './backup-read.js';
import { beginRestore, finishRestore, restoreEntries } from './backup-write.js';
import type { PoolStore } from './pools.js';
import type { RedisClient } from './redis.js';

/** Copies the whole store out, and back in. */
export class BackupStore {
  constructor(
    private readonly redis: RedisClient,
    private readonly pools: PoolStore,
  ) {}

  parts(): Promise<BackupPart[]> {
    return backupParts(this.redis, this.pools);
  }

  beginRestore(replace: boolean): Promise<string> {
    return beginRestore(this.redis, replace);
  }

  restoreEntries(restoreId: string, position: number, entries: BackupEntry[]): Promise<void> {
    return restoreEntries(this.redis, restoreId, position, entries);
  }

  finishRestore(restoreId: string, chunks: number): Promise<void> {
    return finishRestore(this.redis, restoreId, chunks);
  }
}
