import { type FaultCount, IngestState, NodeCells } from '../../proto/generated/poolstat/store/v1/store.js';
import type { DeviceCell } from '../../proto/generated/poolstat/v1/devices.js';
import { DeliveryCounts, Node } from '../../proto/generated/poolstat/v1/nodes.js';
import { Facts, Sample } from '../../proto/generated/poolstat/v1/report.js';
import { type Codec, decode, encode } from '../../proto/rpc.js';
import { type StoredReport, unpackStoredReport } from '../model/stored-report.js';
import { encodePerReport } from './buffer-writer.js';
import { byShard, type Shard, type Sharded, shardsOf } from './key-layout.js';
import { type RedisClient, repliesOf } from './redis.js';
import type { Argument } from './script-arguments.js';
import type { Transaction } from './transaction.js';

/** A node's newest report, with its totals worked out so that listing nodes decodes no reports. */
export interface ViewUpdate {
  report: StoredReport;
  summary: Node;
  cells: DeviceCell[];
  /** Only when they have changed. */
  facts: Facts | undefined;
}

export interface View {
  toMs: number;
  sample: Sample;
  facts: Facts;
  delivery: DeliveryCounts;
  faultCounts: FaultCount[];
}

/** One value that decodes as a `Node` or as `NodeCells`, so that a reader pays only for the part that it needs. */
export function packSummary(summary: Node, cells: DeviceCell[]): Buffer {
  return encodePerReport(
    { encode: (node, writer) => NodeCells.encode({ problemCount: 0, cells }, Node.encode(node, writer)) },
    summary,
  );
}

/** Adds the shard's share of some nodes' updates to a transaction. */
export function writeViews(transaction: Transaction, shard: Shard, views: [node: string, ViewUpdate][]): void {
  const [summaries, seen]: [Argument[], Argument[]] = [[], []];
  for (const [node, { summary, cells, report }] of views) {
    summaries.push(node, packSummary(summary, cells));
    seen.push(report.toMs, node);
  }
  transaction.writeEach('HSET', shard.key('summaries'), summaries).writeEach('ZADD', shard.key('seen'), seen);
}

/** The rest of an update, for the node's own hash. */
export function viewFields({ report, facts }: ViewUpdate): Argument[] {
  return ['latest', report.member, ...(facts ? ['facts', encode(Facts, facts)] : [])];
}

/** The current state of nodes. A node that has never reported has none. */
export class ViewStore {
  constructor(private readonly redis: RedisClient) {}

  summaries(pool: Sharded, nodes: string[]): Promise<Map<string, Node>> {
    return this.summariesAs(Node, pool, nodes);
  }

  cells(pool: Sharded, nodes: string[]): Promise<Map<string, NodeCells>> {
    return this.summariesAs(NodeCells, pool, nodes);
  }

  async views(pool: Sharded, nodes: string[]): Promise<Map<string, View>> {
    const found = new Map<string, View>();
    await Promise.all(
      byShard(pool, nodes).map(async ([shard, names]) => {
        const pipeline = this.redis.pipeline();
        for (const name of names) pipeline.hmgetBuffer(shard.nodeKey('node', name), 'latest', 'facts', 'state');
        (repliesOf(await pipeline.exec()) as (Buffer | null)[][]).forEach(([latest, facts, state], at) => {
          if (!latest || !facts) return;
          const { toMs, sample = Sample.create() } = unpackStoredReport(latest);
          const { delivery = DeliveryCounts.create(), faultCounts } = decode(IngestState, state ?? Buffer.alloc(0));
          found.set(names[at]!, { toMs, sample, facts: decode(Facts, facts), delivery, faultCounts });
        });
      }),
    );
    return found;
  }

  /** How many nodes the pool holds anything of. */
  async nodeCount(pool: Sharded): Promise<number> {
    const counts = await Promise.all(shardsOf(pool).map((shard) => this.redis.zcard(shard.key('seen'))));
    return counts.reduce((a, b) => a + b, 0);
  }

  /** When each node last reported, for those that have not since `beforeMs`; 0 for never. */
  async silentSince(pool: Sharded, beforeMs: number): Promise<Map<string, number>> {
    const silent = new Map<string, number>();
    await Promise.all(
      shardsOf(pool).map(async (shard) => {
        const flat = (await this.redis.zrangebyscore(shard.key('seen'), '-inf', beforeMs, 'WITHSCORES')).flat();
        for (let at = 0; at < flat.length; at += 2) silent.set(flat[at]!, Number(flat[at + 1]));
      }),
    );
    return silent;
  }

  private async summariesAs<Part>(codec: Codec<Part>, pool: Sharded, nodes: string[]): Promise<Map<string, Part>> {
    const found = new Map<string, Part>();
    await Promise.all(
      byShard(pool, nodes).map(async ([shard, names]) => {
        const replies = await this.redis.hmgetBuffer(shard.key('summaries'), ...names);
        replies.forEach((bytes, at) => bytes && found.set(names[at]!, decode(codec, bytes)));
      }),
    );
    return found;
  }
}
