import { setTimeout as sleep } from 'node:timers/promises';
import { PoolstatError } from '../../common/errors.js';
import type { Context } from '../core/context.js';
import type { CommitOutcome, NodeCommit } from '../store/commits.js';
import { isFullError } from '../store/errors.js';
import type { Shard } from '../store/key-layout.js';
import { countingRules } from './counting-rules.js';
import type { Lane } from './lane.js';

/** A write for each report costs over ten times as much as a batch. */
const BATCH_DELAY_MS = 200;
/** With this many nodes, a longer wait saves little, and keeps their reports until they need a full collection. */
const ENOUGH_NODES = 16;
/** Keeps one commit, and so one turn of the event loop, short. */
const BATCH_REPORTS = 256;
const BATCH_NODES = 256;
const RETRY_WHEN_BLOCKED_MS = 1000;
/** How often a queued agent hears from us: within its 30 s of patience, and less often in a long queue, which it slows. */
const REASSURE_MS = { least: 2000, perLane: 10, most: 10_000 };

/** Commits the reports of one shard: one script call at a time, taking its streams in turn. */
export class Committer {
  private readonly waiting = new Set<Lane>();
  private timer: NodeJS.Timeout | undefined;
  private running = false;

  constructor(
    private readonly context: Context,
    private readonly shard: Shard,
  ) {}

  /** `urgent` skips the wait for more: for a backlog, which is a batch already, and for a goodbye. */
  enqueue(lane: Lane, urgent: boolean): void {
    const isDue = this.waiting.add(lane).size >= ENOUGH_NODES || urgent;
    if (this.running || (this.timer && !isDue)) return;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.drain(), isDue ? 0 : BATCH_DELAY_MS);
  }

  private async drain(): Promise<void> {
    this.timer = undefined;
    this.running = true;
    const lanes: Lane[] = [];
    let reports = 0;
    for (const lane of this.waiting) {
      // Past the cap only live views are taken, so that a long queue of backlogs cannot make nodes look late.
      const withHistory = reports < BATCH_REPORTS && lanes.length < BATCH_NODES;
      if (lane.open && !withHistory && !lane.hasLive) continue;
      if (withHistory || !lane.open) this.waiting.delete(lane);
      if (!lane.open) continue;
      lanes.push(lane);
      if (withHistory) reports += lane.reserveBatches();
    }
    try {
      await this.commit(lanes);
    } catch (error) {
      // The outcome is unknown. Each agent's next welcome puts it right.
      for (const lane of lanes) lane.fail(error);
    }
    this.running = false;
    const everyMs = Math.min(REASSURE_MS.most, Math.max(REASSURE_MS.least, this.waiting.size * REASSURE_MS.perLane));
    const sinceMs = performance.now() - everyMs;
    for (const lane of this.waiting) lane.reassure(sinceMs);
    const [next] = this.waiting;
    if (next)
      this.enqueue(
        next,
        [...this.waiting].some((lane) => lane.isUrgent),
      );
  }

  private async commit(lanes: Lane[]): Promise<void> {
    const rules = await countingRules(this.context, this.shard.pool);
    let pending = new Map<NodeCommit, Lane>();
    for (const lane of lanes) {
      try {
        pending.set(lane.prepare(rules), lane);
      } catch (error) {
        // One node's trouble must not end the streams of its whole shard.
        lane.fail(error);
      }
    }

    while (pending.size > 0) {
      const result = await this.attempt([...pending.keys()]);
      if (result.outcome === 'stored') return pending.forEach((lane) => lane.stored());
      if (result.outcome === 'mismatch') {
        for (const commit of result.commits) pending.get(commit)!.fail(mismatch(commit.node));
      } else {
        await this.keepAlive([...new Set([...pending.values(), ...this.waiting])], pending);
        await sleep(RETRY_WHEN_BLOCKED_MS, undefined, { ref: false });
      }
      pending = new Map([...pending].filter(([, lane]) => lane.open));
    }
  }

  private async attempt(commits: NodeCommit[]): Promise<CommitOutcome> {
    try {
      return await this.context.store.commits.commit(this.shard, commits);
    } catch (error) {
      if (isFullError(error)) return { outcome: 'frozen' };
      throw error;
    }
  }

  /** While history cannot be written, the views still are, and the agents are told to wait. */
  private async keepAlive(lanes: Lane[], pending: Map<NodeCommit, Lane>): Promise<void> {
    const rules = await countingRules(this.context, this.shard.pool);
    const blocked = new Map([...pending].map(([commit, lane]) => [lane, commit]));
    let views = lanes.flatMap((lane) => (lane.open ? (lane.prepareViewOnly(rules, blocked.get(lane)) ?? []) : []));
    while (views.length > 0) {
      const result = await this.context.store.commits.commit(this.shard, views);
      if (result.outcome !== 'mismatch') break;
      views = views.filter((view) => !result.commits.includes(view));
    }
    for (const lane of lanes) lane.stillWaiting();
  }
}

function mismatch(node: string): PoolstatError {
  return new PoolstatError(
    'conflict',
    `the store's cursor for ${node} has moved under this stream; starting over from it`,
  );
}
