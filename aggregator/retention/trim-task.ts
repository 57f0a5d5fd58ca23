import { DAY_MS, floorTo, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { settleEndings } from '../compaction/endings.js';
import { compactionRules } from '../compaction/rules.js';
import type { Context, Task } from '../core/context.js';
import { compact, type Compaction } from '../model/compact.js';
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
        const { timeZone } = await store.billingSite.get();
        await store.events.trim('global', cutoffs.eventsMs);
        for (const pool of (await store.pools.all()).values()) {
          await store.retention.trimBuckets(pool.name, cutoffs);
          await store.policies.trim(pool.name, cutoffs.poolMinuteMs);
          for (const shard of shardsOf(pool)) {
            signal.throwIfAborted();
            const ledgerFineMs = Math.min(cutoffs.ledgerFineMs, await firstUnsettledDayMs(context, shard));
            if (!(await store.ledgerMarks.markExpiring(shard, timeZone, ledgerFineMs))) continue;
            await store.retention.trimShard(shard, await store.compacted.nodes(shard), { ...cutoffs, ledgerFineMs });
            await store.events.trim(shard, cutoffs.eventsMs);
            await store.cards.trim(shard, cutoffs.cardsMs);
            await clearAbsentNodes(context, shard, cutoffs);
          }
        }
        trimmedMs = nowMs;
      });
    },
  };
}

/** The first day that waiting reports can add to. Its steps stay, since a day is read from all of them or from none. */
async function firstUnsettledDayMs({ store, settings }: Context, shard: Shard): Promise<number> {
  const oldestMs = await store.compacted.oldestWaitingMs(shard);
  return oldestMs === Infinity ? Infinity : floorTo(oldestMs - HOUR_MS - settings.lateHorizonMs, DAY_MS);
}

/**
 * Once a node has been gone for longer than a report can be late, its allocations and faults end where they were last
 * seen. Once its history has expired too, it is forgotten.
 */
async function clearAbsentNodes(context: Context, shard: Shard, cutoffs: Cutoffs): Promise<void> {
  const { store, clock } = context;
  const stateOf = async (node: string): Promise<Compaction> => {
    const [input] = await store.compacted.inputs(shard, [node], { limit: 0 });
    return compact(input!, await compactionRules(context, shard.pool), 'all');
  };
  for (const { node, token, settled } of await store.retention.absentNodes(shard, cutoffs.slotsMs)) {
    if (settled) continue;
    const compaction = await stateOf(node);
    compaction.ledger.finishWhere(() => true);
    if (!(await settleEndings(context, shard, compaction))) continue;
    await store.compacted.write(
      shard,
      [{ compaction, dueMs: undefined }],
      await store.retention.settlement(shard, node, token),
    );
  }
  for (const { node } of await store.retention.absentNodes(shard, Math.min(cutoffs.slotsMs, cutoffs.hourlyMs))) {
    const { capacity, addSilence } = await stateOf(node);
    addSilence(clock.agoMs(0));
    capacity.close();
    if (!(await store.retention.forgetNode(shard, node, capacity.closed))) continue;
    await store.directory.update(node, (record) =>
      record && record.pool !== shard.pool
        ? { ...record, formerPools: record.formerPools.filter((pool) => pool !== shard.pool) }
        : undefined,
    );
  }
}
