import { MINUTE_MS } from '../../common/units.js';
import type { Bucket, BucketKind } from '../model/buckets/bucket.js';
import { Tallies, type Tally } from '../model/tally.js';
import { poolKey, type Shard, type Sharded, shardsOf } from './key-layout.js';
import type { Lease } from './leases.js';
import type { RedisClient } from './redis.js';
import { packTally, unpackTally } from './tallies.js';
import { Transaction } from './transaction.js';

export const PERIODS_SECONDS = [60, 300, 900, 3600] as const;
export type PeriodSeconds = (typeof PERIODS_SECONDS)[number];

/** A minute of one shard whose slots have changed since they were folded. */
export interface DirtyMark {
  shard: Shard;
  minuteMs: number;
  version: string;
}

export function bucketsKey(pool: string, kind: BucketKind, period: PeriodSeconds): string {
  return poolKey(pool, `${kind}:${period}`);
}

/** A pool's slots, which its shards add to, and the buckets that they are folded into. */
export class BucketStore {
  constructor(private readonly redis: RedisClient) {}

  async dirtyMarks(pool: Sharded): Promise<DirtyMark[]> {
    const ofShard = async (shard: Shard): Promise<DirtyMark[]> =>
      Object.entries(await this.redis.hgetall(shard.key('dirty'))).map(([minute, version]) => ({
        shard,
        minuteMs: Number(minute),
        version,
      }));
    return (await Promise.all(shardsOf(pool).map(ofShard))).flat();
  }

  /** Clears the marks whose version is unchanged. */
  async clearMarks(marks: DirtyMark[]): Promise<void> {
    const clear = async (ofShard: DirtyMark[]): Promise<void> => {
      const transaction = new Transaction();
      for (const { shard, minuteMs, version } of ofShard) {
        transaction.expectField(shard.key('dirty'), `${minuteMs}`, version, `${minuteMs}`);
        transaction.write('HDEL', shard.key('dirty'), minuteMs);
      }
      const failed = await transaction.run(this.redis, 'proceed');
      if (failed.length > 0) await clear(ofShard.filter(({ minuteMs }) => !failed.includes(`${minuteMs}`)));
    };
    const indexes = new Set(marks.map(({ shard }) => shard.index));
    await Promise.all([...indexes].map((index) => clear(marks.filter(({ shard }) => shard.index === index))));
  }

  /** The sums of all shards for the slots that start in [fromMs, toMs). Undefined if some have been trimmed. */
  async slots(pool: Sharded, fromMs: number, toMs: number): Promise<Tallies | undefined> {
    const slots = new Tallies();
    const complete = await Promise.all(
      shardsOf(pool).map(async (shard) => {
        const [members, floor] = await Promise.all([
          this.redis.zrangebyscoreBuffer(shard.key('slots'), fromMs, `(${toMs}`),
          this.redis.get(shard.key('slot-floor')),
        ]);
        for (const { timeMs, rows } of members.map(unpackTally)) {
          for (const name in rows) slots.add(timeMs, name, rows[name]!);
        }
        return Number(floor) <= fromMs;
      }),
    );
    return complete.every(Boolean) ? slots : undefined;
  }

  /** The buckets that start in [fromMs, toMs), oldest first. */
  async read(pool: string, kind: BucketKind, period: PeriodSeconds, fromMs: number, toMs: number): Promise<Bucket[]> {
    const members = await this.redis.zrangebyscoreBuffer(bucketsKey(pool, kind, period), fromMs, `(${toMs}`);
    return members.map(unpackTally);
  }

  /** Replaces buckets; an empty one is removed. False if the lease has been lost, and nothing was written. */
  async write(
    pool: string,
    lease: Lease,
    buckets: { kind: BucketKind; period: PeriodSeconds; timeMs: number; tally: Tally }[],
  ): Promise<boolean> {
    const transaction = lease.fence(new Transaction());
    for (const { kind, period, timeMs, tally } of buckets) {
      const key = bucketsKey(pool, kind, period);
      if (tally.size > 0) transaction.replaceByScore(key, timeMs, packTally(timeMs, tally));
      else transaction.write('ZREMRANGEBYSCORE', key, timeMs, timeMs);
    }
    return (await transaction.run(this.redis, 'proceed')).length === 0;
  }

  /**
   * Shards and buckets fail over apart, so either may have lost writes that the other kept. When the servers are not
   * those that the pool was last folded on, this marks every retained minute dirty.
   */
  async refoldIfMoved(pool: Sharded, servers: string): Promise<void> {
    const key = poolKey(pool.name, 'folded-on');
    if ((await this.redis.get(key)) === servers) return;
    for (const shard of shardsOf(pool)) {
      const ends = await Promise.all(['0', '-1'].map((at) => this.redis.zrangeBuffer(shard.key('slots'), at, at)));
      const [firstMs, lastMs] = ends.flat().map((member) => unpackTally(member).timeMs);
      if (firstMs === undefined || lastMs === undefined) continue;
      const marks: (string | number)[] = [];
      for (let ms = firstMs - (firstMs % MINUTE_MS); ms <= lastMs; ms += MINUTE_MS) marks.push(ms, servers);
      await new Transaction().writeEach('HSET', shard.key('dirty'), marks).run(this.redis, 'proceed');
    }
    await new Transaction().write('SET', key, servers).run(this.redis, 'proceed');
  }
}
