import { DAY_MS, floorTo, HOUR_MS, MINUTE_MS } from '../../common/units.js';
import { IngestState } from '../../proto/generated/poolstat/store/v1/store.js';
import type { Event } from '../../proto/generated/poolstat/v1/events.js';
import { encode } from '../../proto/rpc.js';
import { indexEntries } from '../model/allocation-index.js';
import { BUCKET_KINDS } from '../model/buckets/bucket.js';
import type { CompactedState } from '../model/compact.js';
import { TIERS } from '../model/history/tiers.js';
import type { AllocationLedger } from '../model/ledger/allocation-ledger.js';
import { pack, unpack } from '../model/packing.js';
import { rewindBlock, rewindState, type Span } from '../model/rewind.js';
import { Tallies } from '../model/tally.js';
import { bucketsKey, PERIODS_SECONDS } from './buckets.js';
import { parseCursor } from './commits.js';
import { finishedIndexEntries, unpackFinished } from './compacted.js';
import { type EventScope, type EventStore, removeEvent, rewriteEvent } from './events.js';
import { type Shard, type Sharded, shardsOf } from './key-layout.js';
import type { RedisClient } from './redis.js';
import { addTallies, unpackTally } from './tallies.js';
import { Transaction } from './transaction.js';

/** What a pool has stored for the time after some moment. */
export interface PoolAhead {
  /** Its first and last times. */
  fromMs: number;
  untilMs: number;
  /** About how much of the time between has reports. */
  hours: number;
  /** Whether the ledger has taken any of it in. */
  isCompacted: boolean;
}

/** In place of a stream's token. No stream has it, so every open one starts over from what the store now says. */
const REWOUND = 'rewound';

const scoresOf = (reply: string[] | [string, string][]): number[] =>
  reply.flat().flatMap((item, at) => (at % 2 === 1 ? Number(item) : []));

/** Finds what a clock that was ahead has left in the store, and takes it out. `cutMs` is the latest that a right date can be. */
export class FutureStore {
  constructor(
    private readonly redis: RedisClient,
    private readonly events: EventStore,
  ) {}

  async newestReportMs(pools: Sharded[]): Promise<number | undefined> {
    const newest = await Promise.all(pools.flatMap(shardsOf).map((shard) => this.lastScore(shard.key('seen'))));
    return newest.reduce((a, b) => Math.max(a, b), 0) || undefined;
  }

  async inspect(pool: Sharded, cutMs: number): Promise<PoolAhead | undefined> {
    const shards = shardsOf(pool);
    const ends = shards.flatMap((shard) => [this.lastScore(shard.key('seen')), this.lastScore(shard.key('slots'))]);
    const untilMs = Math.max(...(await Promise.all(ends)));
    if (untilMs <= cutMs) return undefined;
    const hours = await this.scoresAfter(bucketsKey(pool.name, 'monitor', 3600), cutMs, -1);
    const ahead = { fromMs: Infinity, untilMs, hours: hours.length, isCompacted: false };
    for (const shard of shards) {
      for (const key of ['seen', 'slots'] as const) {
        ahead.fromMs = Math.min(ahead.fromMs, ...(await this.scoresAfter(shard.key(key), cutMs, 1)));
      }
      // Where the slots have expired only the hours are known, and the one before the first may be in use up to its end.
      if (hours[0] !== undefined && Number(await this.redis.get(shard.key('slot-floor'))) > cutMs) {
        ahead.fromMs = Math.min(ahead.fromMs, hours[0] - HOUR_MS);
      }
      ahead.isCompacted ||= (await this.nodesAhead(shard, cutMs)).some(({ throughMs }) => throughMs > cutMs);
    }
    return ahead;
  }

  /** Each shard changes at once or not at all. False if one could not just now. */
  async remove(pool: Sharded, nowMs: number, cutMs: number): Promise<boolean> {
    const buckets = new Transaction();
    for (const kind of BUCKET_KINDS) {
      for (const period of PERIODS_SECONDS) dropAfter(buckets, bucketsKey(pool.name, kind, period), cutMs);
    }
    await buckets.run(this.redis, 'proceed');
    const removed = await Promise.all(shardsOf(pool).map((shard) => this.removeFromShard(shard, nowMs, cutMs)));
    return removed.every(Boolean);
  }

  /** What an admin did or a check found is true whenever it happened, so it is kept and moved to now. */
  async redateGlobalEvents(nowMs: number, cutMs: number): Promise<void> {
    const transaction = new Transaction();
    for (const event of await this.eventsAhead('global', cutMs)) {
      rewriteEvent(transaction, 'global', noLaterThan(event, nowMs));
    }
    await transaction.run(this.redis, 'proceed');
  }

  /** Brings back a floor that trimming has left in the future, where it refuses every report. */
  async lowerSlotFloor(shard: Shard, floorMs: number): Promise<boolean> {
    const stored = await this.redis.get(shard.key('slot-floor'));
    if (stored === null || Number(stored) <= floorMs) return false;
    const transaction = new Transaction()
      .expectValue(shard.key('slot-floor'), stored)
      .expectAbsent(shard.key('frozen'))
      .write('SET', shard.key('slot-floor'), floorMs);
    return (await transaction.run(this.redis, 'proceed')).length === 0;
  }

  private async removeFromShard(shard: Shard, nowMs: number, cutMs: number): Promise<boolean> {
    const transaction = new Transaction().expectAbsent(shard.key('frozen'));
    // The guards of these come first in time, so they also cover what is read below.
    const nodes = await this.nodesAhead(shard, cutMs);
    const events = await this.eventsAhead(shard, cutMs);
    for (const event of events) {
      if (event.category === 'gap' || event.startMs > cutMs) removeEvent(transaction, shard, event);
      else rewriteEvent(transaction, shard, noLaterThan(event, nowMs));
    }
    const finished = (await this.membersAfter(shard.key('finished'), cutMs)).map(unpackFinished);
    dropAfter(transaction, shard.key('finished'), cutMs);
    transaction.writeEach('ZREM', shard.key('finished-index'), finished.flatMap(finishedIndexEntries));

    for (const one of nodes) {
      const gaps = events
        .filter(({ node, kind }) => node === one.node && GAP_KINDS.includes(kind))
        .map(({ startMs, endMs = startMs }): Span => ({ fromMs: startMs, toMs: endMs }));
      const lastMs = lastRightReportMs(one.state, gaps, cutMs);
      await this.rewindIngest(transaction, shard, one, lastMs, cutMs);
      if (one.throughMs <= cutMs) continue;
      const own = finished.filter(({ node }) => node === one.node);
      await this.rewindCompacted(transaction, shard, one.node, lastMs, { finished: own, gaps });
    }

    const today = new Tallies();
    for (const { timeMs, rows } of (await this.membersAfter(shard.key('ledger-fine'), cutMs)).map(unpackTally)) {
      if (floorTo(timeMs, DAY_MS) > cutMs) continue;
      for (const name in rows) today.add(floorTo(timeMs, DAY_MS), name, rows[name]!.map(negated));
    }
    addTallies(transaction, shard.key('ledger-daily'), today);
    for (const key of ['ledger-fine', 'ledger-daily', 'slots'] as const) dropAfter(transaction, shard.key(key), cutMs);
    const marks = (await this.redis.hkeys(shard.key('dirty'))).filter((minuteMs) => Number(minuteMs) > cutMs);
    transaction.writeEach('HDEL', shard.key('dirty'), marks);
    // The longer buckets that the cut lies in are folded again.
    transaction.write('HSET', shard.key('dirty'), floorTo(cutMs, MINUTE_MS), REWOUND);
    return (await transaction.run(this.redis, 'proceed')).length === 0;
  }

  /** An epoch whose every report is removed loses its cursor, so that its agent sends it again at its true time. */
  private async rewindIngest(
    transaction: Transaction,
    shard: Shard,
    { node, token, state, throughMs }: NodeAhead,
    lastMs: number,
    cutMs: number,
  ): Promise<void> {
    const key = shard.nodeKey('node', node);
    for (const [epoch, text] of Object.entries(await this.redis.hgetall(shard.nodeKey('cursors', node)))) {
      const { sequence, firstMs = 0 } = parseCursor(text);
      if (firstMs <= cutMs) continue;
      transaction.write('HDEL', shard.nodeKey('cursors', node), epoch);
      if (state.delivery) state.delivery.accepted = Math.max(0, state.delivery.accepted - sequence);
    }
    const openFaults = state.openFaults.filter(({ startMs }) => startMs <= cutMs);
    const rewound = { ...state, lastToMs: lastMs, openFaults };
    transaction
      .expectField(key, 'token', token)
      .expectField(key, 'derived-through', throughMs ? `${throughMs}` : '')
      .write('HSET', key, 'token', REWOUND, 'state', encode(IngestState, rewound), 'opened', cutMs)
      .write('HDEL', key, 'latest')
      .write('HDEL', shard.key('summaries'), node)
      .write('ZADD', shard.key('seen'), rewound.lastToMs, node)
      .write('ZADD', shard.key('due'), 'LT', cutMs, node);
    dropAfter(transaction, shard.nodeKey('reports', node), cutMs);
  }

  private async rewindCompacted(
    transaction: Transaction,
    shard: Shard,
    node: string,
    lastMs: number,
    { finished, gaps }: { finished: AllocationLedger[]; gaps: Span[] },
  ): Promise<void> {
    const key = shard.nodeKey('node', node);
    const [straddling] = await this.redis.zrangebyscoreBuffer(
      shard.nodeKey('blocks', node),
      `(${lastMs}`,
      '+inf',
      'LIMIT',
      0,
      1,
    );
    dropAfter(transaction, shard.nodeKey('blocks', node), lastMs);
    const block = straddling && rewindBlock(straddling, lastMs);
    if (block) transaction.write('ZADD', shard.nodeKey('blocks', node), lastMs, block);

    const chunks: Buffer[][] = [];
    for (const tier of TIERS) {
      // The point that `lastMs` lies in is opened again, so its chunk goes too.
      const beforeMs = floorTo(lastMs - 1, tier.stepMs) - 1;
      chunks.push(await this.membersAfter(shard.nodeKey(tier.key, node), beforeMs));
      dropAfter(transaction, shard.nodeKey(tier.key, node), beforeMs);
    }

    const state = unpack<CompactedState>((await this.redis.hgetBuffer(key, 'derived'))!);
    const rewound = rewindState({ state, finished, chunks, gaps }, lastMs);
    const entriesOf = ({ running }: CompactedState): string[] =>
      running.flatMap(({ terms, id }) => indexEntries(terms, { node, endMs: 0, id }));
    const listed = entriesOf(rewound).flatMap((entry) => [0, entry]);
    transaction
      .writeEach('ZREM', shard.key('running-index'), entriesOf(state))
      .writeEach('ZADD', shard.key('running-index'), listed)
      .write('HSET', key, 'derived', pack(rewound), 'derived-through', lastMs || '');
  }

  private async nodesAhead(shard: Shard, cutMs: number): Promise<NodeAhead[]> {
    const seen = (await this.redis.zrange(shard.key('seen'), '0', '-1', 'WITHSCORES')).flat();
    const read = async (node: string): Promise<NodeAhead> => {
      const fields = await this.redis.hmgetBuffer(shard.nodeKey('node', node), 'token', 'state', 'derived-through');
      const [token, state, through] = fields.map((field) => field ?? Buffer.alloc(0)) as [Buffer, Buffer, Buffer];
      return { node, token: token.toString(), state: IngestState.decode(state), throughMs: Number(through.toString()) };
    };
    const nodes = await Promise.all(seen.filter((_, at) => at % 2 === 0).map(read));
    return nodes.filter(({ state }, at) => Math.max(state.lastToMs, Number(seen[2 * at + 1])) > cutMs);
  }

  private eventsAhead(scope: EventScope, cutMs: number): Promise<Event[]> {
    return this.events.since([scope], cutMs, ({ startMs, endMs = startMs }) => endMs > cutMs);
  }

  private membersAfter(key: string, timeMs: number): Promise<Buffer[]> {
    return this.redis.zrangebyscoreBuffer(key, `(${timeMs}`, '+inf');
  }

  private async scoresAfter(key: string, timeMs: number, limit: number): Promise<number[]> {
    return scoresOf(await this.redis.zrangebyscore(key, `(${timeMs}`, '+inf', 'WITHSCORES', 'LIMIT', 0, limit));
  }

  private async lastScore(key: string): Promise<number> {
    return scoresOf(await this.redis.zrange(key, '-1', '-1', 'WITHSCORES'))[0] ?? 0;
  }
}

interface NodeAhead {
  node: string;
  token: string;
  state: IngestState;
  /** How far its reports are compacted. */
  throughMs: number;
}

const GAP_KINDS = ['reports-lost', 'not-sampled'];

/** The end of a node's last rightly dated report; 0 if it has none. */
function lastRightReportMs({ lastToMs }: IngestState, gaps: Span[], cutMs: number): number {
  // Only its live view is misdated.
  if (lastToMs <= cutMs) return lastToMs;
  // A gap leads from that report to the first other one.
  return gaps.find(({ fromMs }) => fromMs <= cutMs)?.fromMs ?? 0;
}

const negated = (amount: number): number => 0 - amount;

function dropAfter(transaction: Transaction, key: string, timeMs: number): void {
  transaction.write('ZREMRANGEBYSCORE', key, `(${timeMs}`, '+inf');
}

function noLaterThan(event: Event, timeMs: number): Event {
  const { startMs, endMs } = event;
  return { ...event, startMs: Math.min(startMs, timeMs), endMs: endMs && Math.min(endMs, timeMs) };
}
