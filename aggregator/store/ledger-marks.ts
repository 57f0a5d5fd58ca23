import { createHash } from 'node:crypto';
import { setImmediate as yieldTurn } from 'node:timers/promises';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { DAY_MS, floorTo, HOUR_MS } from '../../common/units.js';
import { DayParts } from '../model/ledger/day-parts.js';
import { LEDGER_STEP_MS } from '../model/ledger/ledger-sums.js';
import { pack, unpack } from '../model/packing.js';
import { addRows, type Tally } from '../model/tally.js';
import { readRows, type RowNames, type TallyRow } from '../model/tally-rows.js';
import type { Shard } from './key-layout.js';
import type { RedisClient } from './redis.js';
import { readAtOnce } from './redis-reads.js';
import { timeOfTally, unpackTally } from './tallies.js';
import { Transaction } from './transaction.js';

/*
 * A mark is the ledger's total from the start of a UTC day up to a time, so any part of a day is the difference of two.
 * They are made from the day's steps, for each hour and for the billing zone's midnight, and the midnight's outlives them.
 */

/** As a tally, with its rows deflated. */
function packMark(timeMs: number, tally: Tally): Buffer {
  return pack([timeMs, deflateRawSync(pack(Object.fromEntries(tally)))]);
}

export function unpackMark(member: Buffer, names: RowNames): TallyRow[] {
  return readRows(inflateRawSync(unpack<[number, Uint8Array]>(member)[1]), names);
}

/** Says which state of a day its marks were made from. Any change to its steps changes its total. */
export function stampOf(dayMs: number, daily: Buffer): string {
  return `${dayMs} ${createHash('sha1').update(daily).digest('base64')}`;
}

/** A stored stamp is followed by the billing zone. */
export function withoutZone(stamp: Buffer): string {
  return stamp.toString().split(' ', 2).join(' ');
}

export class LedgerMarkStore {
  constructor(private readonly redis: RedisClient) {}

  /**
   * The days in [fromMs, toMs) that have steps and no marks for the zone. From `changingFromMs` on, so are those that
   * have changed since they were marked.
   */
  async *unmarked(
    shard: Shard,
    timeZone: string,
    range: { fromMs: number; toMs: number; changingFromMs: number },
  ): AsyncGenerator<number> {
    const stamps = await this.redis.zrangebyscore(shard.key('ledger-marked'), range.fromMs, `(${range.toMs}`);
    const stampByDay = new Map(stamps.map((stamp) => [parseInt(stamp), stamp]));
    for (let dayMs = range.fromMs; ; dayMs += DAY_MS) {
      while (dayMs < range.changingFromMs && stampByDay.get(dayMs)?.endsWith(` ${timeZone}`)) dayMs += DAY_MS;
      const [step] = await this.redis.zrangebyscoreBuffer(
        shard.key('ledger-fine'),
        dayMs,
        `(${range.toMs}`,
        'LIMIT',
        0,
        1,
      );
      if (!step) return;
      dayMs = floorTo(timeOfTally(step), DAY_MS);
      const [daily] = await this.redis.zrangebyscoreBuffer(shard.key('ledger-daily'), dayMs, dayMs);
      if (daily && stampByDay.get(dayMs) !== `${stampOf(dayMs, daily)} ${timeZone}`) yield dayMs;
    }
  }

  /** Keeps the billing midnights of the days whose steps are about to go. False if a backup is copying the shard. */
  async markExpiring(shard: Shard, timeZone: string, beforeMs: number): Promise<boolean> {
    for await (const dayMs of this.unmarked(shard, timeZone, { fromMs: 0, toMs: beforeMs, changingFromMs: 0 })) {
      if (!(await this.mark(shard, timeZone, dayMs, 'midnights'))) return false;
    }
    return true;
  }

  /** Marks one day. The hours only make answers quicker, so a full Redis may refuse them. */
  async mark(shard: Shard, timeZone: string, dayMs: number, what: 'all' | 'midnights'): Promise<boolean> {
    const midnightsMs = DayParts.of(timeZone).midnightsOn(dayMs);
    if (what === 'midnights' && midnightsMs.length === 0) return true;
    const inDay = [dayMs, `(${dayMs + DAY_MS}`];
    const [[daily], steps] = (await readAtOnce(this.redis, [
      ['zrangebyscore', shard.key('ledger-daily'), ...inDay],
      ['zrangebyscore', shard.key('ledger-fine'), ...inDay],
    ])) as [Buffer[], Buffer[]];
    if (!daily || steps.length === 0) return true;

    const transaction = new Transaction().expectAbsent(shard.key('frozen'));
    for (const key of ['ledger-hours', 'ledger-midnights', 'ledger-marked'] as const)
      transaction.write('ZREMRANGEBYSCORE', shard.key(key), ...inDay);
    const soFar: Tally = new Map();
    const stepAt = new Map(steps.map((step) => [timeOfTally(step), step]));
    for (let timeMs = dayMs; timeMs < dayMs + DAY_MS; timeMs += LEDGER_STEP_MS) {
      const put = (key: 'ledger-hours' | 'ledger-midnights'): unknown =>
        transaction.write('ZADD', shard.key(key), timeMs, packMark(timeMs, soFar));
      if (what === 'all' && timeMs % HOUR_MS === 0 && soFar.size > 0) put('ledger-hours');
      if (midnightsMs.includes(timeMs)) put('ledger-midnights');
      if (!stepAt.has(timeMs)) continue;
      addRows(soFar, unpackTally(stepAt.get(timeMs)!).rows);
      await yieldTurn();
    }
    if (what === 'all')
      transaction.write('ZADD', shard.key('ledger-marked'), dayMs, `${stampOf(dayMs, daily)} ${timeZone}`);
    return (await transaction.run(this.redis, what === 'all' ? 'refuse' : 'proceed')).length === 0;
  }
}
