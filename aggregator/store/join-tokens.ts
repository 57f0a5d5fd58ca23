import { globalKey } from './key-layout.js';
import { Records } from './records.js';
import type { RedisClient } from './redis.js';
import type { Transaction } from './transaction.js';

export interface JoinTokenRecord {
  id: string;
  secretHash: string;
  pool: string;
  node?: string;
  uses: number;
  expiresMs: number;
  createdBy: string;
}

/** A counter beside the record, so that hundreds of hosts can spend one token at once without retrying. */
const spentKey = (id: string): string => globalKey(`join-tokens:spent:${id}`);

/** Join tokens by id. */
export class JoinTokenStore extends Records<JoinTokenRecord> {
  constructor(private readonly client: RedisClient) {
    super(client, 'join-tokens');
  }

  async usesLeft({ id, uses }: JoinTokenRecord): Promise<number> {
    return uses - Number(await this.client.get(spentKey(id)));
  }

  /** Makes the transaction spend one use, and fail if there is none. */
  spend(transaction: Transaction, token: JoinTokenRecord): void {
    transaction.expectField(globalKey('join-tokens'), token.id, JSON.stringify(token));
    transaction.expectAtMost(spentKey(token.id), token.uses - 1);
    transaction.write('INCR', spentKey(token.id));
  }

  async remove(id: string): Promise<void> {
    await this.update(id, (_known, transaction) => void transaction.write('DEL', spentKey(id)));
  }
}
