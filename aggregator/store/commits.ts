import { floorTo, MINUTE_MS } from '../../common/units.js';
import { type DeviceHolding, DeviceHoldings, IngestState } from '../../proto/generated/poolstat/store/v1/store.js';
import type { Placement } from '../../proto/generated/poolstat/v1/cards.js';
import type { Event } from '../../proto/generated/poolstat/v1/events.js';
import type { PlacementChanges } from '../model/cards/placement.js';
import type { StoredReport } from '../model/stored-report.js';
import { Tallies } from '../model/tally.js';
import { refuseWhileRestoring } from './backup-keys.js';
import { encodePerReport } from './buffer-writer.js';
import { decodePlacements, placementsKey, writePlacements } from './cards.js';
import { dueTogetherMs } from './compacted.js';
import { writeEvents } from './events.js';
import type { Shard } from './key-layout.js';
import type { RedisClient } from './redis.js';
import { readAtOnce } from './redis-reads.js';
import { outdateRoster } from './rosters.js';
import type { Argument } from './script-arguments.js';
import { addTallies } from './tallies.js';
import { Transaction } from './transaction.js';
import { viewFields, type ViewUpdate, writeViews } from './views.js';

export interface Cursor {
  sequence: number;
  /** When it last moved, so that it can expire. */
  movedMs: number;
  /** The end of the epoch's first report, if that was counted. */
  firstMs?: number;
}

export function parseCursor(text: string): Cursor {
  const [sequence = 0, movedMs = 0, firstMs] = text.split(' ').map(Number);
  return { sequence, movedMs, firstMs };
}

function formatCursor({ sequence, movedMs, firstMs }: Cursor): string {
  return `${sequence} ${movedMs}${firstMs === undefined ? '' : ` ${firstMs}`}`;
}

/** Where a node stands in one pool. */
export interface IngestPosition {
  cursors: Map<string, Cursor>;
  state: IngestState;
  holdings: DeviceHolding[];
  placements: Placement[];
  viewMs: number;
  /** The pool's slots before this are gone, so older reports cannot be counted. */
  slotFloorMs: number;
}

/** What one commit writes for one node. */
export interface NodeCommit {
  node: string;
  /** The stream's token as the store must hold it, and what replaces it. */
  expectedToken: string;
  nextToken: string;
  view: ViewUpdate | undefined;
  /** Absent when only the view is refreshed. */
  history:
    | {
        cursors: Map<string, Cursor>;
        state: IngestState;
        /** Only when they have changed. */
        holdings?: DeviceHolding[];
        placements?: PlacementChanges;
        reports: StoredReport[];
        slots: Tallies;
        /** To store and announce, in order. */
        events: Event[];
        /** The latest version of each fault's event that has changed, announced or not. */
        faultEvents: Map<string, Event>;
        /** Entries for the index of running allocations. */
        indexEntries: string[];
        /** The end of the latest report that changes which allocations the node runs, or their names. */
        rosterChangedMs?: number;
        compactAtMs: number;
      }
    | undefined;
}

export type CommitOutcome =
  | { outcome: 'stored' }
  /** A backup is copying the shard. */
  | { outcome: 'frozen' }
  /** Nothing was written, because of these. */
  | { outcome: 'mismatch'; commits: NodeCommit[] };

/** The write path of reports. */
export class CommitStore {
  constructor(private readonly redis: RedisClient) {}

  /** Makes `token` the only one that may commit for the node, then reads where the node stands. */
  async open(shard: Shard, node: string, token: string, nowMs: number): Promise<IngestPosition> {
    await new Transaction()
      .write('HSET', shard.nodeKey('node', node), 'token', token, 'opened', nowMs)
      .write('ZADD', shard.key('seen'), 'NX', 0, node)
      .run(this.redis, 'proceed');
    const [position] = await Promise.all([this.position(shard, node), refuseWhileRestoring(this.redis)]);
    return position;
  }

  async position(shard: Shard, node: string): Promise<IngestPosition> {
    const replies = await readAtOnce(this.redis, [
      ['hkeys', shard.nodeKey('cursors', node)],
      ['hvals', shard.nodeKey('cursors', node)],
      ['hmget', shard.nodeKey('node', node), 'state', 'holdings'],
      ['zscore', shard.key('seen'), node],
      ['get', shard.key('slot-floor')],
      ['hvals', placementsKey(shard, node)],
    ]);
    const [epochs, cursors, [state, holdings], seen, floor, placements] = replies as [
      Buffer[],
      Buffer[],
      (Buffer | null)[],
      unknown,
      unknown,
      Buffer[],
    ];
    const entries = epochs.map((epoch, at): [string, Cursor] => [epoch.toString(), parseCursor(String(cursors[at]))]);
    return {
      cursors: new Map(entries),
      state: IngestState.decode(state ?? Buffer.alloc(0)),
      holdings: DeviceHoldings.decode(holdings ?? Buffer.alloc(0)).holdings,
      placements: decodePlacements(placements),
      viewMs: Number(seen),
      slotFloorMs: Number(floor),
    };
  }

  async forgetCursors(shard: Shard, node: string, epochs: string[]): Promise<void> {
    await new Transaction().writeEach('HDEL', shard.nodeKey('cursors', node), epochs).run(this.redis, 'proceed');
  }

  /** One script call, all or nothing. If it rejects, the outcome is unknown unless Redis said that it is full. */
  async commit(shard: Shard, commits: NodeCommit[]): Promise<CommitOutcome> {
    const transaction = new Transaction();
    const slots = new Tallies();
    const due: Argument[] = [];
    const views: [string, ViewUpdate][] = [];
    for (const { node, expectedToken, nextToken, view, history } of commits) {
      const nodeKey = shard.nodeKey('node', node);
      transaction.expectField(nodeKey, 'token', expectedToken, expectedToken);
      const fields: Argument[] = ['token', nextToken];
      if (view) {
        fields.push(...viewFields(view));
        views.push([node, view]);
      }
      if (history) fields.push('state', encodePerReport(IngestState, history.state));
      if (history?.holdings) fields.push('holdings', encodePerReport(DeviceHoldings, { holdings: history.holdings }));
      transaction.write('HSET', nodeKey, ...fields);
      if (!history) continue;

      const [cursors, reports]: [Argument[], Argument[]] = [[], []];
      for (const [epoch, cursor] of history.cursors) cursors.push(epoch, formatCursor(cursor));
      for (const { toMs, member } of history.reports) reports.push(toMs, member);
      const entries = history.indexEntries.flatMap((entry) => [0, entry]);
      transaction
        .writeEach('HSET', shard.nodeKey('cursors', node), cursors)
        .writeEach('ZADD', shard.nodeKey('reports', node), reports)
        .writeEach('ZADD', shard.key('running-index'), entries);
      const { events, faultEvents, rosterChangedMs } = history;
      if (rosterChangedMs !== undefined) outdateRoster(transaction, shard, node, rosterChangedMs);
      if (events.length + faultEvents.size > 0) {
        const stored = new Map([...events.map((event) => [event.id, event] as const), ...faultEvents]);
        writeEvents(transaction, shard, { stored, announced: events });
      }
      if (history.placements) writePlacements(transaction, shard, history.placements);
      slots.addAll(history.slots);
      if (reports.length > 0) due.push(dueTogetherMs(shard, history.compactAtMs), node);
    }
    writeViews(transaction, shard, views);
    if (due.length > 0) transaction.write('ZADD', shard.key('due'), 'LT', ...due);
    addTallies(transaction, shard.key('slots'), slots);
    const minutes = new Set([...slots.byTime.keys()].map((slotMs) => floorTo(slotMs, MINUTE_MS)));
    // A mark's version is a token that no other commit has, so that clearing it cannot hide a later change.
    const marks = [...minutes].flatMap((minuteMs) => [minuteMs, commits[0]!.nextToken]);
    transaction.writeEach('HSET', shard.key('dirty'), marks);

    const viewsOnly = commits.every(({ history }) => !history);
    if (!viewsOnly) transaction.expectAbsent(shard.key('frozen'), 'not-frozen');
    const oldestSlotMs = [...slots.byTime.keys()].reduce((a, b) => Math.min(a, b), Number.MAX_SAFE_INTEGER);
    transaction.expectAtMost(shard.key('slot-floor'), oldestSlotMs, 'slots-kept');

    const failed = await transaction.run(this.redis, viewsOnly ? 'proceed' : 'refuse');
    if (failed.length === 0) return { outcome: 'stored' };
    if (failed.includes('not-frozen')) return { outcome: 'frozen' };
    const mismatched = commits.filter((commit) =>
      failed.includes('slots-kept')
        ? commit.history?.slots.byTime.has(oldestSlotMs)
        : failed.includes(commit.expectedToken),
    );
    return { outcome: 'mismatch', commits: mismatched };
  }
}
