import { setImmediate as yieldTurn } from 'node:timers/promises';
import type { Context, Task } from '../core/context.js';
import type { CompactionInput, CompactionRules } from '../model/compact.js';
import type { CompactedWrite } from '../store/compacted.js';
import { type Shard, shardsOf } from '../store/key-layout.js';
import { settleEndings } from './endings.js';
import { compactWithinLabelBound } from './label-values.js';
import { compactionRules } from './rules.js';
import { COMPACT_AFTER_MS, COMPACT_BATCH_REPORTS } from './schedule.js';

const NODES_PER_WRITE = 8;

/** Turns committed reports into the ledger and compacted history. Each write is all or nothing, so a kill costs nothing. */
export function compactTask(context: Context): Task {
  const { store } = context;
  return {
    name: 'compaction',
    // Whoever looks first does the work, so aggregators must not keep in step with each other or with the due times.
    intervalMs: 490 + 20 * Math.random(),
    async run(signal) {
      for (let busy = true; busy && !signal.aborted && !context.clock.isInDoubt();) {
        busy = false;
        for (const pool of (await store.pools.all()).values()) {
          const results = await Promise.all(shardsOf(pool).map((shard) => compactShard(context, shard, signal)));
          busy ||= results.includes(true);
        }
      }
    },
  };
}

/** Says whether it did anything. The lease only saves wasted work: the cursors keep two aggregators right. */
async function compactShard(context: Context, shard: Shard, signal: AbortSignal): Promise<boolean> {
  const { store, now } = context;
  if ((await store.compacted.due(shard, now(), 1)).length === 0) return false;
  let progressed = false;
  await store.leases.withLease({ work: 'compaction', shard }, async (lease) => {
    while (lease.hasTime() && !signal.aborted) {
      const nodes = await store.compacted.due(shard, now(), NODES_PER_WRITE);
      if (nodes.length === 0) return;
      const inputs = await store.compacted.inputs(shard, nodes, { limit: COMPACT_BATCH_REPORTS });
      const rules = await compactionRules(context, shard.pool);
      if (!(await store.compacted.write(shard, compactEach(context, shard, inputs, rules)))) return;
      progressed = true;
    }
  });
  return progressed;
}

/** One node a turn of the event loop. Each is encoded before the next begins, so that its work is collected young. */
async function* compactEach(
  context: Context,
  shard: Shard,
  inputs: CompactionInput[],
  rules: CompactionRules,
): AsyncGenerator<CompactedWrite> {
  const { now } = context;
  for (let input; (input = inputs.shift()); await yieldTurn()) {
    const waiting = input.total - input.reports.length;
    const dueMs = waiting >= COMPACT_BATCH_REPORTS ? now() : now() + COMPACT_AFTER_MS;
    const compaction = await compactWithinLabelBound(context, input, rules);
    if (await settleEndings(context, shard, compaction))
      yield { compaction, dueMs: input.total > 0 ? dueMs : undefined };
  }
}
