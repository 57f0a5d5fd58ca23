import type { Context } from '../../core/context.js';
import { type Derivation, derive } from '../../model/compact.js';
import { shardOf } from '../../store/keys.js';
import type { PoolRecord } from '../../store/pools.js';

/** A node's stored state with the reports not yet derived taken in, as far as `untilMs`. */
export async function deriveNode(
  { store }: Context,
  pool: PoolRecord,
  node: string,
  parts: 'ledger' | 'history',
  untilMs?: number,
): Promise<Derivation> {
  const [tail] = await store.derived.tails(shardOf(pool, node), [node], { untilMs });
  return derive(tail!, await store.policies.history(pool.name), parts);
}
