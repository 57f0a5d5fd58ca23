import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { PoolstatError } from '../../common/errors.js';
import { SECOND_MS } from '../../common/units.js';
import type { BackupEntry } from '../../proto/generated/poolstat/v1/backup.js';
import { GLOBAL_PREFIX, isTransient, listKeys, refuseWhileRestoring, scopeOf, SCRATCH_PREFIX } from './backup-keys.js';
import { KEY_PREFIX, type Shard, shardsOf } from './key-layout.js';
import type { PoolStore } from './pools.js';
import type { RedisClient } from './redis.js';
import { Transaction } from './transaction.js';

/** Renewed as the copy advances, so a backup that stalls or dies holds up a shard for this long at most. */
const HOLD_MS = 30 * SECOND_MS;
const RENEW_EVERY_MS = SECOND_MS;
const PAGE_ITEMS = 256;
const KEYS_AT_ONCE = 32;

/** Copies one hash tag. It yields undefined while it waits for its turn. */
export type BackupPart = () => AsyncGenerator<BackupEntry | undefined>;

/**
 * The parts of a backup, in the order that they must be copied: buckets before the slots that they are folded from,
 * and the directory after the shards, so that it knows all their nodes.
 */
export async function backupParts(redis: RedisClient, pools: PoolStore): Promise<BackupPart[]> {
  await refuseWhileRestoring(redis);
  const shards = [...(await pools.all()).values()].flatMap(shardsOf);
  const others = new Map<string, string[]>();
  for (const key of await listKeys(redis)) {
    const scope = scopeOf(key);
    // A shard of a pool made since then is left out whole, and its agents send it again.
    if (scope === GLOBAL_PREFIX || /:\d+\}:$/.test(scope) || isTransient(key)) continue;
    if (!others.has(scope)) others.set(scope, []);
    others.get(scope)!.push(key);
  }
  return [
    ...[...others.values()].map((keys) => () => readKeys(redis, keys)),
    ...shards.map((shard) => () => readShard(redis, shard)),
    async function* () {
      yield* readGlobal(redis);
      await refuseWhileRestoring(redis);
    },
  ];
}

/** Commits, compaction and trimming wait while the shard is frozen, so its cursors and sums agree. */
async function* readShard(redis: RedisClient, shard: Shard): AsyncGenerator<BackupEntry | undefined> {
  const key = shard.key('frozen');
  const token = randomBytes(8).toString('hex');
  const ifHeldBy = (holder: string, transaction: Transaction): Promise<boolean> => {
    transaction.expectValue(key, holder);
    return transaction.run(redis, 'proceed').then((failed) => failed.length === 0);
  };
  const freeze = (holder: string): Promise<boolean> =>
    ifHeldBy(holder, new Transaction().write('SET', key, token, 'PX', HOLD_MS));
  while (!(await freeze(''))) {
    yield undefined;
    await sleep(250);
  }
  try {
    const keys = (await listKeys(redis, shard.prefix)).filter((name) => !isTransient(name));
    yield* whileHeld(readKeys(redis, keys), () => freeze(token));
  } finally {
    await ifHeldBy(token, new Transaction().write('DEL', key));
  }
}

/** Nothing stops writes to global keys, so they are duplicated inside Redis at one instant and read from there. */
async function* readGlobal(redis: RedisClient): AsyncGenerator<BackupEntry> {
  const prefix = `${SCRATCH_PREFIX}${randomBytes(8).toString('hex')}:`;
  const keys = (await listKeys(redis, GLOBAL_PREFIX)).filter((key) => !isTransient(key));
  const copies = keys.map((key) => prefix + key.slice(GLOBAL_PREFIX.length));
  const ttls = await Promise.all(keys.map((key) => redis.pttl(key)));
  const originals = new Map(copies.map((copy, at) => [copy, { key: keys[at]!, ttlMs: ttls[at]! }]));
  const onEach = (transaction: Transaction, command: string, ...args: number[]): Promise<string[]> => {
    for (const copy of [prefix, ...copies]) transaction.write(command, copy, ...args);
    return transaction.run(redis, 'proceed');
  };
  const duplicate = new Transaction().write('SET', prefix, 'held');
  keys.forEach((key, at) => duplicate.write('COPY', key, copies[at]!));
  await onEach(duplicate, 'PEXPIRE', HOLD_MS);
  const renew = async (): Promise<boolean> => {
    const transaction = new Transaction();
    transaction.expectValue(prefix, 'held');
    return (await onEach(transaction, 'PEXPIRE', HOLD_MS)).length === 0;
  };
  try {
    for await (const entry of whileHeld(readKeys(redis, copies), renew)) {
      const { key, ttlMs } = originals.get(KEY_PREFIX + entry.key)!;
      yield { ...entry, key: key.slice(KEY_PREFIX.length), ttlMs: Math.max(0, ttlMs) };
    }
  } finally {
    await onEach(new Transaction(), 'UNLINK');
  }
}

/** Passes entries on while renewing a hold. The last renewal proves that it was never lost. */
async function* whileHeld(
  entries: AsyncIterable<BackupEntry>,
  renew: () => Promise<boolean>,
): AsyncGenerator<BackupEntry> {
  let renewedMs = performance.now();
  const check = async (): Promise<void> => {
    renewedMs = performance.now();
    if (await renew()) return;
    throw new PoolstatError(
      'unavailable',
      `the backup lost its hold on the store: it stalled for ${HOLD_MS / SECOND_MS} s, Redis failed over or a restore began; run it again`,
    );
  };
  for await (const entry of entries) {
    if (performance.now() - renewedMs > RENEW_EVERY_MS) await check();
    yield entry;
  }
  await check();
}

async function* readKeys(redis: RedisClient, keys: string[]): AsyncGenerator<BackupEntry> {
  for (let at = 0; at < keys.length; at += KEYS_AT_ONCE) {
    const described = await Promise.all(
      keys.slice(at, at + KEYS_AT_ONCE).map((key) => Promise.all([redis.type(key), redis.pttl(key)])),
    );
    for (const [offset, [type, ttlMs]] of described.entries()) {
      const key = keys[at + offset]!;
      let continued = false;
      for await (const items of readItems(redis, key, type)) {
        yield { key: key.slice(KEY_PREFIX.length), type, items, continued, ttlMs: Math.max(0, ttlMs) };
        continued = true;
      }
    }
  }
}

/** A key's contents, one element at a time, as the arguments that would add it. */
async function* readItems(redis: RedisClient, key: string, type: string): AsyncGenerator<Buffer[]> {
  if (type === 'string') {
    const value = await redis.getBuffer(key);
    if (value) yield [value];
  } else if (type === 'hash' || type === 'zset' || type === 'set') {
    const width = type === 'set' ? 1 : 2;
    let cursor = '0';
    do {
      const reply = await redis.callBuffer(`${type[0]}scan`, key, cursor, 'COUNT', PAGE_ITEMS);
      const [next, items] = reply as [Buffer, Buffer[]];
      for (let at = 0; at < items.length; at += width) {
        yield type === 'zset' ? [items[at + 1]!, items[at]!] : items.slice(at, at + width);
      }
      cursor = next.toString();
    } while (cursor !== '0');
  } else if (type === 'list') {
    for (const item of await redis.lrangeBuffer(key, 0, -1)) yield [item];
  } else if (type === 'stream') {
    for (let from = '-'; ;) {
      const entries = await redis.xrangeBuffer(key, from, '+', 'COUNT', PAGE_ITEMS);
      for (const [id, fields] of entries) yield [id, ...fields];
      if (entries.length < PAGE_ITEMS) return;
      from = `(${entries.at(-1)![0].toString()}`;
    }
  } else if (type !== 'none') {
    throw new PoolstatError('precondition', `${key} is a ${type}, which Poolstat does not write; remove it`);
  }
}
