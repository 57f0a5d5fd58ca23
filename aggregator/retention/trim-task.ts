import { MINUTE_MS } from '../../common/units.js';
import type { Context, Task } from '../core/context.js';
import { compact } from '../model/compact.js';
import { type Shard, shardsOf } from '../store/key-layout.js';
import type { Cutoffs } from '../store/retention.js';
import { cutoffsOf } from './cutoffs.js';

const TRIM_EVERY_MS = 5 * MINUTE_MS;

/** Drops what has outlived its retention. Harmless to repeat. */
export function trimTask(context: Context): Task {
  const { store, now } = context;
  let trimmedMs = -Infinity;
  return {
    name: 'trim',
    intervalMs: 1000,
    async run(signal) {
      const nowMs = now();
      if (Math.abs(nowMs - trimmedMs) < TRIM_EVERY_MS) return;
      const cutoffs = cutoffsOf(context);
      await store.leases.withLease({ work: 'trim' }, async () => {
        await store.events.trim('global', cutoffs.eventsMs);
        for (const pool of (await store.pools.all()).values()) {
          await store.retention.trimBuckets(pool.name, cutoffs);
          await store.policies.trim(pool.name, cutoffs.poolMinuteMs);
          for (const shard of shardsOf(pool)) {
            signal.throwIfAborted();
            await store.retention.trimShard(shard, await store.compacted.nodes(shard), cutoffs);
            await store.events.trim(shard, cutoffs.eventsMs);
            await clearAbsentNodes(context, shard, cutoffs);
          }
        }
        trimmedMs = nowMs;
      });
    },
  };
}

/**
 * Once a node has been gone for longer than a report can be late, its allocations and faults end where they were last
 * seen. Once its history has expired too, it is forgotten.
 */
async function clearAbsentNodes({ store }: Context, shard: Shard, cutoffs: Cutoffs): Promise<void> {
  for (const { node, token, settled } of await store.retention.absentNodes(shard, cutoffs.slotsMs)) {
    if (settled) continue;
    const [input] = await store.compacted.inputs(shard, [node], { limit: 0 });
    const compaction = compact(input!, [], 'all');
    compaction.ledger.finishBefore(Infinity);
    await store.compacted.write(
      shard,
      [{ compaction, dueMs: undefined }],
      await store.retention.settlement(shard, node, token),
    );
  }
  for (const { node } of await store.retention.absentNodes(shard, Math.min(cutoffs.slotsMs, cutoffs.hourlyMs))) {
    if (!(await store.retention.forgetNode(shard, node))) continue;
    await store.directory.update(node, (record) =>
      record && record.pool !== shard.pool
        ? { ...record, formerPools: record.formerPools.filter((pool) => pool !== shard.pool) }
        : undefined,
    );
  }
}
