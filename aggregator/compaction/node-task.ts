import { setImmediate as yieldTurn } from 'node:timers/promises';
import type { Context, Task } from '../core/context.js';
import { derive, type Tail } from '../model/compact.js';
import type { Policy } from '../model/policy.js';
import type { DerivedWrite } from '../store/derived.js';
import { type Shard, shardsOf } from '../store/keys.js';
import { DERIVE_AFTER_MS, DERIVE_BATCH_REPORTS } from './schedule.js';

const NODES_PER_WRITE = 8;

/** Turns committed reports into the ledger and compacted history. Each write is all or nothing, so a kill costs nothing. */
export function deriveTask(context: Context): Task {
  const { store } = context;
  return {
    name: 'derive',
    intervalMs: 500,
    async run(signal) {
      for (let busy = true; busy && !signal.aborted;) {
        busy = false;
        for (const pool of (await store.pools.all()).values()) {
          const results = await Promise.all(shardsOf(pool).map((shard) => deriveShard(context, shard, signal)));
          busy ||= results.includes(true);
        }
      }
    },
  };
}

/** Says whether it did anything. The lease only saves wasted work: the cursors keep two aggregators right. */
async function deriveShard({ store, now }: Context, shard: Shard, signal: AbortSignal): Promise<boolean> {
  if ((await store.derived.due(shard, now(), 1)).length === 0) return false;
  let progressed = false;
  await store.leases.withLease({ work: 'derive', shard }, async (lease) => {
    while (lease.hasTime() && !signal.aborted) {
      const nodes = await store.derived.due(shard, now(), NODES_PER_WRITE);
      if (nodes.length === 0) return;
      const tails = await store.derived.tails(shard, nodes, { limit: DERIVE_BATCH_REPORTS });
      const policies = await store.policies.history(shard.pool);
      if (!(await store.derived.write(shard, deriveEach(tails, policies, now)))) return;
      progressed = true;
    }
  });
  return progressed;
}

/** One node a turn of the event loop. Each is encoded before the next begins, so that its work is collected young. */
async function* deriveEach(
  tails: Tail[],
  policies: readonly Policy[],
  now: () => number,
): AsyncGenerator<DerivedWrite> {
  for (let tail; (tail = tails.shift()); await yieldTurn()) {
    const waiting = tail.total - tail.reports.length;
    const dueMs = waiting >= DERIVE_BATCH_REPORTS ? now() : now() + DERIVE_AFTER_MS;
    yield { derivation: derive(tail, policies, 'all'), dueMs: tail.total > 0 ? dueMs : undefined };
  }
}
