import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { DAY_MS } from '../../common/units.js';
import type { RunChunk } from '../model/capacity/capacity-writer.js';
import { clipRun, type PackedRun, packRun, type Run, unpackRun } from '../model/capacity/runs.js';
import type { CapacityState } from '../model/compact.js';
import type { Span } from '../model/ledger/day-parts.js';
import { pack, unpack } from '../model/packing.js';
import type { Shard } from './key-layout.js';
import type { RedisClient } from './redis.js';
import { membersByScore } from './redis-reads.js';
import type { Transaction } from './transaction.js';

const keyOf = (shard: Shard, isGap: boolean): string => shard.key(isGap ? 'capacity-gaps' : 'capacity');

/** A chunk is scored by its end. */
export function writeRuns(transaction: Transaction, shard: Shard, chunks: RunChunk[]): void {
  for (const { node, isGap, runs } of chunks) {
    const member = deflateRawSync(pack([node, runs.map(packRun)]));
    transaction.write('ZADD', keyOf(shard, isGap), Math.max(...runs.map(({ toMs }) => toMs)), member);
  }
}

function unpackChunk(member: Buffer, isGap: boolean): RunChunk {
  const [node, runs] = unpack<[string, PackedRun[]]>(inflateRawSync(member));
  return { node, isGap, runs: runs.map(unpackRun) };
}

/** Takes out what each of some nodes has after a time of its own. */
export async function rewindRuns(
  redis: RedisClient,
  transaction: Transaction,
  shard: Shard,
  lastMsByNode: ReadonlyMap<string, number>,
): Promise<void> {
  const until = (runs: Run[], toMs: number): Run[] =>
    runs.filter(({ fromMs }) => fromMs < toMs).map((run) => clipRun(run, { fromMs: 0, toMs }));
  for (const [node, lastMs] of lastMsByNode) {
    const key = shard.nodeKey('node', node);
    const stored = await redis.hgetBuffer(key, 'derived-capacity');
    const { runs, throughMs = 0, heldOnlyUntilMs }: CapacityState = stored ? unpack(stored) : { runs: [] };
    const state: CapacityState = {
      runs: until(runs.map(unpackRun), lastMs).map(packRun),
      throughMs: Math.min(throughMs, lastMs),
      heldOnlyUntilMs: heldOnlyUntilMs && Math.min(heldOnlyUntilMs, lastMs),
    };
    transaction.write('HSET', key, 'derived-capacity', pack(state));
  }
  if (lastMsByNode.size === 0) return;
  for (const isGap of [false, true]) {
    for await (const members of membersByScore(redis, keyOf(shard, isGap), Math.min(...lastMsByNode.values()))) {
      for (const member of members) {
        const chunk = unpackChunk(member, isGap);
        const lastMs = lastMsByNode.get(chunk.node) ?? Infinity;
        if (chunk.runs.every(({ toMs }) => toMs <= lastMs)) continue;
        transaction.write('ZREM', keyOf(shard, isGap), member);
        const runs = until(chunk.runs, lastMs);
        if (runs.length > 0) writeRuns(transaction, shard, [{ ...chunk, runs }]);
      }
    }
  }
}

/** What became of every device's time. */
export class CapacityStore {
  constructor(private readonly redis: RedisClient) {}

  /** The stored chunks, of gaps or of measured time, that can hold anything of a span. */
  async *chunks(shard: Shard, isGap: boolean, { fromMs, toMs }: Span): AsyncGenerator<RunChunk[]> {
    for await (const members of membersByScore(this.redis, keyOf(shard, isGap), fromMs, toMs + DAY_MS))
      yield members.map((member) => unpackChunk(member, isGap));
  }
}
