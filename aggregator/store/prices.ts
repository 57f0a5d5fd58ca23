import type { StoredPrice } from '../model/prices.js';
import { Records } from './records.js';
import type { RedisClient } from './redis.js';

const LIST = 'list';

/** One list for all pools, changed as a whole. */
export class PriceStore {
  private readonly records: Records<StoredPrice[]>;

  constructor(redis: RedisClient) {
    this.records = new Records(redis, 'prices');
  }

  async list(): Promise<StoredPrice[]> {
    return (await this.records.get(LIST)) ?? [];
  }

  update(change: (prices: StoredPrice[]) => StoredPrice[]): Promise<StoredPrice[]> {
    return this.records.update(LIST, (prices = []) => change(prices));
  }
}
