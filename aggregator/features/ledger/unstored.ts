import { compactionRules } from '../../compaction/rules.js';
import type { Context } from '../../core/context.js';
import { compact, type Compaction, type CompactionInput } from '../../model/compact.js';
import type { Shard } from '../../store/key-layout.js';

/**
 * The totals and capacity of the reports that are not compacted yet, for a range that ends at `untilMs`. A node's state
 * is large, so it is read only if the node's reports lack names that the state may have. Undefined if such a node has
 * been compacted since `inputs` were read.
 */
export async function unstoredTotals(
  context: Context,
  shard: Shard,
  inputs: CompactionInput[],
  untilMs: number,
): Promise<Compaction[] | undefined> {
  const rules = await compactionRules(context, shard.pool);
  const compactions: Compaction[] = [];
  for (const input of inputs) {
    let compaction = compact(input.throughMs < untilMs ? input : { ...input, reports: [] }, rules, 'totals');
    if (compaction.ledger.hasOpenedNameless && !input.state && input.throughMs > 0) {
      const [stored] = await context.store.compacted.inputs(shard, [input.node], { limit: 0 });
      if (stored!.throughMs !== input.throughMs) return undefined;
      compaction = compact({ ...input, state: stored!.state }, rules, 'totals');
    }
    compactions.push(compaction);
    await context.giveWay();
  }
  return compactions;
}
