import { randomBytes } from 'node:crypto';
import { globalKey } from './key-layout.js';
import type { RedisClient } from './redis.js';
import type { Transaction } from './transaction.js';

const API_KEYS = 'api-keys';
const KEYS_BY_NODE = 'api-keys:by-node';
const JOIN_TOKENS = 'join-tokens';

/** Global keys of which a restore keeps the store's own: it must not lock out its admin, nor undo a revocation. */
export function isCredential(name: string): boolean {
  return /^(api-keys|join-tokens)(:|$)/.test(name);
}

/** Adds the writes that bring in the backup's API keys and join tokens, where the store has none of the same id. */
export async function mergeCredentials(
  redis: RedisClient,
  stagedPrefix: string,
  transaction: Transaction,
): Promise<void> {
  for (const name of [API_KEYS, JOIN_TOKENS]) {
    for (const [id, record] of Object.entries(await redis.hgetall(stagedPrefix + name))) {
      transaction.write('HSETNX', globalKey(name), id, record);
    }
    transaction.write('SET', globalKey(`${name}:revision`), randomBytes(8).toString('hex'));
  }
  const ownIds = new Set(await redis.hkeys(globalKey(API_KEYS)));
  const ownByNode = new Map(Object.entries(await redis.hgetall(globalKey(KEYS_BY_NODE))));
  for (const [node, listed] of Object.entries(await redis.hgetall(stagedPrefix + KEYS_BY_NODE))) {
    const ids = [...(ownByNode.get(node)?.split(' ') ?? []), ...listed.split(' ').filter((id) => !ownIds.has(id))];
    if (ids.length > 0) transaction.write('HSET', globalKey(KEYS_BY_NODE), node, ids.join(' '));
  }
}

/** Whether `mergeCredentials` deals with it. Any other credential is copied if the store lacks it. */
export function isMerged(name: string): boolean {
  return [API_KEYS, KEYS_BY_NODE, JOIN_TOKENS].includes(name);
}
