import { DAY_MS, floorTo, SECOND_MS } from '../../common/units.js';
import { Facts } from '../../proto/generated/poolstat/v1/report.js';
import { encode } from '../../proto/rpc.js';
import type { Compaction, CompactionInput } from '../model/compact.js';
import { encodeBlock } from '../model/history/block.js';
import { TIERS } from '../model/history/tiers.js';
import type { Span } from '../model/ledger/day-parts.js';
import { pack } from '../model/packing.js';
import { Tallies } from '../model/tally.js';
import { writeRecords } from './allocation-records.js';
import { writeRuns } from './capacity.js';
import type { Shard } from './key-layout.js';
import { writePieces } from './pieces.js';
import type { RedisClient } from './redis.js';
import { type Read, readAtOnce } from './redis-reads.js';
import { writeRoster } from './rosters.js';
import type { Argument } from './script-arguments.js';
import { addTallies } from './tallies.js';
import { Transaction } from './transaction.js';

export interface CompactedWrite {
  compaction: Compaction;
  /** When to look at the node again; undefined if it has no reports left. */
  dueMs: number | undefined;
}

/** The members of one of the ledger's sorted sets with scores in [fromMs, toMs). */
export interface LedgerRead extends Span {
  key: 'ledger-fine' | 'ledger-daily' | 'ledger-hours' | 'ledger-midnights' | 'ledger-marked';
}

interface Snapshot {
  /** For each read. */
  members: Buffer[][];
  inputs: CompactionInput[];
}

interface InputOptions {
  limit?: number;
  /** The first report after it is read too, since it says what was held before it. */
  untilMs?: number;
  /** The totals of the ledger seldom need more than the facts, and the state is most of the bytes. */
  withoutState?: boolean;
}

const DUE_TOGETHER_MS = 10 * SECOND_MS;
/** The golden section, which spreads any number of shards evenly. */
const SHARD_DELAY_MS = Math.round(0.382 * DUE_TOGETHER_MS);

/** Rounds down, so that several of a shard's nodes share one lease, one read and one write. Shards take turns. */
export function dueTogetherMs(shard: Shard, dueMs: number): number {
  const delayMs = (shard.index * SHARD_DELAY_MS) % DUE_TOGETHER_MS;
  return floorTo(dueMs - delayMs, DUE_TOGETHER_MS) + delayMs;
}

const bound = (timeMs: number): string => (timeMs === Infinity ? '+inf' : `${timeMs}`);

/** The ledger and compacted history. */
export class CompactedStore {
  constructor(private readonly redis: RedisClient) {}

  due(shard: Shard, nowMs: number, limit: number): Promise<string[]> {
    return this.redis.zrangebyscore(shard.key('due'), '-inf', nowMs, 'LIMIT', 0, limit);
  }

  /** The end of the oldest report that waits to be compacted; Infinity if none does. */
  async oldestWaitingMs(shard: Shard): Promise<number> {
    const nodes = await this.due(shard, Number.MAX_SAFE_INTEGER, -1);
    const firsts = await Promise.all(
      nodes.map((node) => this.redis.zrangeBuffer(shard.nodeKey('reports', node), '0', '0', 'WITHSCORES')),
    );
    return firsts.reduce((oldestMs, first) => Math.min(oldestMs, Number(first.flat()[1] ?? Infinity)), Infinity);
  }

  /** Every node that the shard holds anything of. */
  nodes(shard: Shard): Promise<string[]> {
    return this.redis.zrange(shard.key('seen'), '0', '-1');
  }

  async inputs(shard: Shard, nodes: string[], options: InputOptions = {}): Promise<CompactionInput[]> {
    return (await this.snapshot(shard, nodes, options, [])).inputs;
  }

  /** The ledger's stored sums and the reports not yet in them, at one instant, so that none is in both or neither. */
  async ledger(shard: Shard, reads: LedgerRead[], untilMs: number, withoutState: boolean): Promise<Snapshot> {
    return this.snapshot(shard, await this.nodes(shard), { untilMs, withoutState }, reads);
  }

  /** False if nothing was written: another aggregator got there first, or a backup is copying the shard. */
  async write(
    shard: Shard,
    writes: CompactedWrite[] | AsyncIterable<CompactedWrite>,
    transaction: Transaction = new Transaction(),
  ): Promise<boolean> {
    const fine = new Tallies();
    const daily = new Tallies();
    transaction.expectAbsent(shard.key('frozen'));
    for await (const { compaction, dueMs } of writes) {
      const { node, fromMs, throughMs, ledger } = compaction;
      transaction.expectField(shard.nodeKey('node', node), 'derived-through', fromMs ? `${fromMs}` : '');
      if (dueMs === undefined) {
        transaction.expectAbsent(shard.nodeKey('reports', node));
        transaction.write('ZREM', shard.key('due'), node);
      } else {
        transaction.write('ZADD', shard.key('due'), dueTogetherMs(shard, dueMs), node);
        transaction.write('ZREMRANGEBYSCORE', shard.nodeKey('reports', node), '-inf', throughMs);
      }
      if (throughMs > fromMs || ledger.finished.length > 0) writeCompaction(transaction, shard, compaction);
      fine.addAll(ledger.totals);
    }
    for (const [stepMs, tally] of fine.byTime) {
      for (const [name, sums] of tally) daily.add(floorTo(stepMs, DAY_MS), name, sums);
    }
    addTallies(transaction, shard.key('ledger-fine'), fine);
    addTallies(transaction, shard.key('ledger-daily'), daily);
    // It frees more memory than it takes.
    return (await transaction.run(this.redis, 'proceed')).length === 0;
  }

  /** The members of one of a node's sorted sets that can hold anything of [sinceMs, untilMs]. Each is scored by its end. */
  async history(
    shard: Shard,
    node: string,
    set: 'blocks' | 'tier-5m' | 'tier-1h',
    sinceMs: number,
    untilMs: number,
  ): Promise<Buffer[]> {
    const key = shard.nodeKey(set, node);
    const replies = await readAtOnce(this.redis, [
      ['zrangebyscore', key, sinceMs, `(${untilMs}`],
      ['zrangebyscore', key, untilMs, '+inf', 'LIMIT', 0, 1],
    ]);
    return (replies as Buffer[][]).flat();
  }

  private async snapshot(
    shard: Shard,
    nodes: string[],
    { limit = -1, untilMs = Infinity, withoutState }: InputOptions,
    ledgerReads: LedgerRead[],
  ): Promise<Snapshot> {
    if (nodes.length + ledgerReads.length === 0) return { members: [], inputs: [] };
    const fields = ['derived-through', 'derived-facts', 'derived-capacity', ...(withoutState ? [] : ['derived'])];
    const reads = nodes.flatMap((node): Read[] => [
      ['hmget', shard.nodeKey('node', node), ...fields],
      ['zrangebyscore', shard.nodeKey('reports', node), '-inf', bound(untilMs), 'LIMIT', 0, limit],
      ['zrangebyscore', shard.nodeKey('reports', node), `(${bound(untilMs)}`, '+inf', 'LIMIT', 0, 1],
      ['zcard', shard.nodeKey('reports', node)],
    ]);
    for (const { key, fromMs, toMs } of ledgerReads)
      reads.push(['zrangebyscore', shard.key(key), fromMs, `(${bound(toMs)}`]);
    const replies = await readAtOnce(this.redis, reads);
    const inputs = nodes.map((node, at): CompactionInput => {
      const [values, reports, next, total] = replies.slice(4 * at, 4 * at + 4) as [
        (Buffer | null)[],
        Buffer[],
        Buffer[],
        number,
      ];
      const [through, facts, capacity, state] = values.map((value) => value ?? undefined);
      const throughMs = Number(through?.toString() ?? 0);
      return { node, throughMs, facts, capacity, state, reports: reports.concat(next), total };
    });
    return { inputs, members: replies.slice(4 * nodes.length) as Buffer[][] };
  }
}

function writeCompaction(transaction: Transaction, shard: Shard, compaction: Compaction): void {
  const { node, throughMs, history, ledger, facts } = compaction;
  const fields: Argument[] = ['derived-through', throughMs, 'derived', pack(compaction.state())];
  fields.push('derived-capacity', pack(compaction.capacityState()));
  if (facts) fields.push('derived-facts', encode(Facts, facts));
  transaction.write('HSET', shard.nodeKey('node', node), ...fields);

  const blocks = history.blocks.flatMap((block) => [block.spans.at(-1)!.toMs, encodeBlock(block)]);
  transaction.writeEach('ZADD', shard.nodeKey('blocks', node), blocks);
  TIERS.forEach(({ key }, tier) => {
    const chunks = history.chunks[tier]!.flatMap(({ lastPointMs, bytes }) => [lastPointMs, bytes]);
    transaction.writeEach('ZADD', shard.nodeKey(key, node), chunks);
  });

  writeRecords(transaction, shard, node, ledger);
  writeRoster(transaction, shard, node, throughMs, ledger.running);
  writePieces(transaction, shard, compaction.filed);
  writeRuns(transaction, shard, compaction.capacity.closed);
}
