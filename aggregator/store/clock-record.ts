import type { ClockRecord } from '../model/clock.js';
import { globalKey } from './key-layout.js';
import type { RedisClient } from './redis.js';
import { Transaction } from './transaction.js';

const KEY = globalKey('clock');

/** The time as an aggregator last knew it. Whichever wrote last is as good as any. */
export class ClockRecordStore {
  constructor(private readonly redis: RedisClient) {}

  async read(): Promise<ClockRecord | undefined> {
    const text = await this.redis.get(KEY);
    return text === null ? undefined : (JSON.parse(text) as ClockRecord);
  }

  async write(record: ClockRecord): Promise<void> {
    await new Transaction().write('SET', KEY, JSON.stringify(record)).run(this.redis, 'proceed');
  }
}
