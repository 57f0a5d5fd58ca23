import { createHash } from 'node:crypto';
import { globalKey } from './key-layout.js';
import type { RedisClient } from './redis.js';
import { Transaction } from './transaction.js';

/** The nonces of signed requests. They lie in one hash for each span of time, which expires whole. */
export class NonceStore {
  constructor(private readonly redis: RedisClient) {}

  /** True the first time that a key uses a nonce, on any aggregator, and false for at least `keepMs` after. */
  async claim(keyId: string, nonce: string, nowMs: number, keepMs: number): Promise<boolean> {
    const field = createHash('sha256').update(`${keyId} ${nonce}`).digest('base64url').slice(0, 22);
    const spanKey = (offset: number): string => globalKey(`nonces:${Math.floor(nowMs / keepMs) + offset}`);
    const transaction = new Transaction().write('HSET', spanKey(0), field, 1).write('PEXPIRE', spanKey(0), 2 * keepMs);
    // Another aggregator's clock may be in the next span already.
    for (const offset of [-1, 0, 1]) transaction.expectField(spanKey(offset), field, '');
    return (await transaction.run(this.redis, 'proceed')).length === 0;
  }
}
