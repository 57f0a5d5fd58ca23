import { createHash } from 'node:crypto';
import { PoolstatError } from '../../common/errors.js';
import { refuseWhileRestoring, RESTORING_KEY } from './backup-keys.js';
import { Records } from './records.js';
import type { RedisClient } from './redis.js';
import type { Transaction } from './transaction.js';

export const DEFAULT_POOL = 'default';
const DEFAULT_PROJECT = 'default';
const MAX_POOLS = 1000;

export interface PoolRecord {
  name: string;
  uuid: string;
  project: string;
  description: string;
  createdMs: number;
  /** Fixed for good: with another count, nodes would not find their cursors. */
  shards: number;
  /** A deleted pool keeps its record, so that its data still expires and its name comes back with the same shards. */
  deleted: boolean;
}

/** A version 8 UUID made from the name, so that it survives anything that happens to the store. */
function uuidOf(name: string): string {
  const hex = createHash('sha256').update(`poolstat pool ${name}`).digest('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-a${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

export class PoolStore extends Records<PoolRecord> {
  constructor(
    private readonly client: RedisClient,
    private readonly defaultShards: number,
  ) {
    super(client, 'pools');
  }

  /** Those that are not deleted. */
  async live(): Promise<PoolRecord[]> {
    return [...(await this.all()).values()].filter(({ deleted }) => !deleted);
  }

  /** Guards a write that rests on what the pools hold now. A restore hides them all, and their findings have not ended. */
  async unchangedGuard(): Promise<(transaction: Transaction) => Transaction> {
    const { guard } = await this.snapshot();
    return (transaction) => {
      guard(transaction, 'same-pools');
      return transaction.expectAbsent(RESTORING_KEY);
    };
  }

  /** The pool of that name, made or brought back if need be. */
  ensure(name: string, nowMs: number, shards: number = this.defaultShards): Promise<PoolRecord> {
    return this.update(name, async (current, transaction) => {
      if (current) return { ...current, deleted: false };
      // A store that is being restored has no pools, so every agent comes this way.
      await refuseWhileRestoring(this.client);
      transaction.expectAbsent(RESTORING_KEY);
      if ((await this.all()).size >= MAX_POOLS) {
        throw new PoolstatError('limit', `cannot create pool ${name}: a store holds at most ${MAX_POOLS} pools`);
      }
      const uuid = uuidOf(name);
      return { name, uuid, project: DEFAULT_PROJECT, description: '', createdMs: nowMs, shards, deleted: false };
    });
  }
}
